"""A verdict claims no more than its runs show."""

import json
from pathlib import Path

import pytest
from tiny_envs import Aim, Echo

import genegate
from genegate.reporting.groups import tasks_of
from genegate.reporting.verdict import verdicts_of
from genegate.runs.records import runs_under

FAILED = None


def write_runs(task, **entries):
    """Runs of 100 steps, whose training score is their final one."""
    for name, scores in entries.items():
        for seed, score in enumerate(scores):
            folder = Path("runs", task, name, str(seed))
            folder.mkdir(parents=True)
            config = f'algo = "{name}"\ntask = "{task}"\nseed = {seed}\nsteps = 100'
            (folder / "config.toml").write_text(config)
            result = {"failure": "it broke"} if score is FAILED else {"score": score, "steps": 100}
            (folder / "result.json").write_text(json.dumps(result))
            row = {"steps": 100, "seconds": 1, "score": score, "evolved_score": 1000}
            (folder / ".metrics.jsonl").write_text(f"{json.dumps(row)}\n")


def verdicts(target=None):
    return verdicts_of(tasks_of(runs_under(Path("runs"))), target)


def test_failed_seeds_rank_last():
    write_runs("t", fragile=[9] * 4 + [FAILED] * 6, steady=[1] * 10, once=[*range(2, 11), FAILED])
    (verdict,) = verdicts(target=1)
    once, steady, fragile = verdict.standings
    assert (once.iqm, once.low, steady.iqm, fragile.iqm) == (5.5, None, 1, None)
    assert (once.steps_to_target, fragile.steps_to_target) == (100, None)
    chances = {(pair.first, pair.second): pair.probability for pair in verdict.pairs}
    assert chances["steady", "fragile"] == pytest.approx(0.6)
    assert "Ranked last: 7 of 30 runs, which failed." in verdict.summary
    assert "(4 of 10)" in genegate.report("runs", target=1).read_text()


def test_five_against_five_gives_the_least_possible_p():
    write_runs("t", a=range(5, 10), b=range(5))
    assert verdicts()[0].pairs[0].p_value == pytest.approx(2 / 252)


def test_steps_to_a_score_go_by_the_training_score_alone():
    write_runs("t", a=[1])
    assert verdicts(target=2)[0].standings[0].reached_target == 0


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ({"a": [FAILED] * 5, "b": [1] * 5}, "a has no finished run on first"),
        ({"b": [1] * 5}, "the tasks have different entries"),
    ],
)
def test_the_last_tasks_winner_is_not_taken_for_that_of_all(first, reason):
    write_runs("first", **first)
    write_runs("second", a=range(5, 10), b=range(5))
    *_, second, overall = verdicts()
    assert (second.winner, overall.task, overall.winner) == ("a", "All tasks", None)
    assert reason in overall.summary


@pytest.mark.parametrize("stop", [{"time_limit": 1e-9}, {"target": -100}])
def test_runs_that_were_stopped_early_get_no_verdict(stop):
    for name, settings in {"whole": {}, "short": stop}.items():
        genegate.train(Aim, "ars", steps=800, workers=1, name=name, out=f"runs/{name}", **settings)
    result = json.loads(Path("runs/short/result.json").read_text())
    assert [result.pop("stopped_by")] == [*stop]
    Path("runs/short/result.json").write_text(json.dumps(result))  # as format 1 first had it
    (verdict,) = verdicts()
    assert (verdict.winner, verdict.pairs) == (None, [])
    assert verdict.summary.startswith("No verdict: a target or a time limit stopped runs of short")
    assert genegate.report("runs").read_text().count("short of its budget") == 1


def test_a_search_that_was_stopped_early_gets_no_verdict():
    for algo, stop in {"ars": {}, "cma-es": {"target": 4}}.items():
        genegate.minimize(sum, [1.0, 2.0], algo, budget=50, out=f"runs/{algo}", **stop)
    assert "stopped runs of cma-es early" in verdicts()[0].summary


def test_a_comparison_with_a_broken_task_has_no_winner():
    class Broken(Echo):
        def reset(self, *, seed=None, options=None):
            raise OSError("no licence")

    entries = {"good": "cma-es", "timid": {"algo": "ars", "sigma": 1e-9}}
    result = genegate.compare([Broken, Aim], entries, 4, steps=4800, workers=1)
    assert (result.verdicts[1].winner, result.winner) == ("good", None)


def test_a_study_judges_no_claim_on_the_runs_that_survived(monkeypatch):
    write_runs("t", PPO8=[1, 1.1, 1.2], G2PPO=[FAILED, FAILED, FAILED], Random=[0, 0.1, FAILED])
    tasks = tasks_of(runs_under(Path("runs")))
    monkeypatch.setattr("genegate.studies.trials.trained", lambda *_, **__: tasks)
    page = (genegate.reproduce("ablations", "out").path / "report.html").read_text()
    assert page.count("not judged: runs failed") == 2
    assert "0.05 (0 to 0.1), 1 failed" in page
