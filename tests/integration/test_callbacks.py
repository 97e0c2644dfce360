"""Watching a run: the user's callbacks, and the progress that is shown beside them."""

import sys

import numpy as np
import pytest
from helpers import table
from project_envs import Dial, Wall

import genegate
from genegate.algorithms.registry import needing_fewer_steps
from genegate.envs.sources import env_source

SMALL = {"algo": "ars", "steps": 9000, "workers": 1}


def test_true_stops_a_run_which_is_saved_scored_and_can_go_on():
    events = []
    callbacks = [lambda event: np.int64(event.steps) > 4000, events.append, lambda _: "truthy"]
    run = genegate.train(Dial, out="run", callbacks=callbacks, **SMALL)
    rows = table("run/metrics.csv")
    assert [(e.steps, e.metrics["score"]) for e in events] == [
        (int(row["steps"]), float(row["score"])) for row in rows
    ]
    assert (run.stopped_by, run.steps, len(events)) == ("callback", events[-1].steps, 2)
    first, last = (genegate.evaluate(event.policy, Dial).mean for event in events)
    assert first != last == run.score == genegate.evaluate("run", Dial).mean
    resumed = genegate.resume("run", Dial, callbacks=[events.append])
    assert (resumed.stopped_by, events[-1].steps) == ("steps", resumed.steps)
    assert resumed.evaluation == genegate.train(Dial, out="whole", **SMALL).evaluation


def test_a_run_that_a_callback_stopped_is_not_ranked():
    genegate.train(Dial, out="runs/a", name="cut", callbacks=[lambda _: True], **SMALL)
    genegate.train(Dial, out="runs/b", **SMALL)
    assert "No verdict: a callback stopped runs of cut" in genegate.report("runs").read_text(
        "utf-8"
    )


def test_a_callback_can_evaluate_and_print_beside_the_live_view(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    callbacks = [lambda event: print(genegate.evaluate(event.policy, Dial).mean)]
    run = genegate.train(Dial, progress=True, callbacks=callbacks, **SMALL)
    out, err = capsys.readouterr()
    assert float(out.split()[-1]) == run.score
    assert all(shown in err for shown in ("█", "(best ", "is_success"))


@pytest.mark.parametrize("callbacks", [print, ["print"]])
def test_what_is_no_list_of_functions_is_refused(callbacks):
    with pytest.raises(genegate.InputError, match="callbacks must be a list of functions"):
        genegate.train(Dial, callbacks=callbacks)


@pytest.mark.parametrize(("delay", "steps", "lines"), [(0.002, 800, 1), (0, 10**9, 0)])
def test_a_slow_simulator_gets_one_line_of_advice(capsys, delay, steps, lines):
    settings = SMALL | {"steps": steps, "time_limit": 1.5}
    genegate.train(Dial, env_kwargs={"delay": delay}, progress=True, **settings)
    assert capsys.readouterr().err.count("g2sac usually needs several times fewer steps") == lines


@pytest.mark.parametrize(
    ("algo", "env", "advised"),
    [("ppo", Wall, "g2dqn"), ("sac", Dial, None), ("g2dqn", Wall, None)],
)
def test_the_advice_follows_the_actions_and_the_algorithm(algo, env, advised):
    assert needing_fewer_steps(algo, env_source(env).probe()) == advised
