"""Evolution's turns beside a gradient learner."""

import json

import numpy as np
import pytest
from tiny_envs import Aim, Harvest

import genegate
from genegate.learning.best import BestPolicy
from genegate.runs.records import runs_under
from genegate.settings.jobs import SCORING_SEED
from genegate.streams import scoring_seeds

SHORT_SIGHTED = {"steps": 30_000, "horizon": 32, "gamma": 0.0, "workers": 1}


@pytest.mark.parametrize(
    ("algo", "asked"), [("g2ppo", {}), ("g2ac", {}), ("ppo", {"output_search": True})]
)
def test_evolution_finds_what_the_discount_hides(algo, asked):
    records = []
    run = genegate.train(Harvest, algo, progress=records.append, **SHORT_SIGHTED, **asked)
    assert run.score == 60
    assert (run.policy.parameters.gate is None) == (algo == "ppo")
    assert records[-1]["evolved_score"] == 60
    assert genegate.train(Harvest, algo, output_search=False, **SHORT_SIGHTED).score < 45


def test_a_report_draws_the_evolved_policy_apart_and_still_finds_the_genes():
    (record,) = runs_under(genegate.train(Harvest, "g2ac", out="run", **SHORT_SIGHTED).path)
    assert record.columns["score"][record.columns["evolved_score"] == 60].min() < 45
    assert "evolved policy, on the episodes that chose it" in genegate.report("run").read_text()
    assert record.genes().shape == (8, 64)


def test_every_step_of_evolution_is_charged_to_the_budget():
    seeds = []

    class Counted(Harvest):
        def step(self, wait):
            seeds.append(self.np_random_seed)
            return super().step(wait)

    records = []
    run = genegate.train(Counted, "g2ac", progress=records.append, **SHORT_SIGHTED)
    assert records[-1]["evolution_steps"] > 1000
    unpaid = {0, 1, 2, *scoring_seeds(SCORING_SEED, 10)}  # trying the environment, and the score
    assert sum(seed not in unpaid for seed in seeds) == run.steps


def test_one_lucky_window_of_training_does_not_displace_the_evolved_policy():
    records = []

    class Windfall(Harvest):
        """Pays a fortune in one episode of training, once evolution has had its turn."""

        def step(self, wait):
            observation, reward, over, *rest = super().step(wait)
            last = records[-1] if records else {}
            if last.get("evolved_score") and last["phase"] != "evolution" and not paid:
                paid.append(reward := 1e6)
            return observation, reward, over, *rest

    paid = []
    settings = SHORT_SIGHTED | {"clip_rewards": True}
    run = genegate.train(Windfall, "g2ac", progress=records.append, **settings)
    assert paid
    assert run.score == records[-1]["evolved_score"] == 60


def test_a_held_policy_is_judged_on_new_episodes_at_each_turn(monkeypatch):
    challenge, held_on = BestPolicy.challenge, set()

    def watched(best, candidate, source, seeds, play):
        if best.source == "evolution":
            held_on.add(tuple(seeds))
        return challenge(best, candidate, source, seeds, play)

    monkeypatch.setattr(BestPolicy, "challenge", watched)
    genegate.train(Harvest, "g2ac", **SHORT_SIGHTED)
    assert len(held_on) > 1


def test_the_command_line_gives_a_plain_learner_the_search(cli):
    words = [f"--{name}={value}" for name, value in SHORT_SIGHTED.items()]
    words += ["--algo", "ppo", "--output-search", "true", "--out", "run", "--json"]
    assert json.loads(cli("train", "tiny_envs:Harvest", *words)[1])["score"] == 60
    assert json.loads(cli("resume", "run", "--total-steps", 31_000, "--json")[1])["score"] == 60
    assert "evolved policy" in genegate.report("run").read_text()


def test_evolution_gets_little_where_it_does_not_pay():
    records = []
    run = genegate.train(Aim, steps=60_000, horizon=64, workers=1, progress=records.append)
    # It comes near the learner here, so its turns are short but come again.
    assert 0 < records[-1]["evolution_steps"] < 0.2 * run.steps
    assert records[-1]["evolved_score"] is None


@pytest.mark.parametrize(("limit", "looks"), [(20, True), (50, False)])
def test_evolution_looks_before_any_stall_where_episodes_are_long(limit, looks, monkeypatch):
    monkeypatch.setattr("genegate.training.loop._STEPS_BETWEEN_ROWS", 1)
    phases = []

    def for_a_tenth(event):
        phases.append(event.metrics["phase"])
        return event.steps > 2800  # a stall takes four fortieths to show

    settings = SHORT_SIGHTED | {"env_kwargs": {"max_episode_steps": limit}}
    genegate.train(Harvest, "g2ac", callbacks=[for_a_tenth], **settings)
    assert ("evolution" in phases) == looks


def test_a_run_resumes_exactly_from_any_point_of_a_turn(monkeypatch):
    class Stop(Exception):
        pass

    def stop(record):
        records.append(record)
        raise Stop

    def timeless(row):
        return {name: value for name, value in row.items() if "second" not in name}

    monkeypatch.setattr("genegate.jobs.execution._SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("genegate.jobs.execution._SHARE_SPENT_SAVING", 1e9)
    monkeypatch.setattr("genegate.training.loop._STEPS_BETWEEN_ROWS", 1)
    settings, rows, records = SHORT_SIGHTED | {"steps": 10_000}, [], []
    whole = genegate.train(Harvest, "g2ac", progress=rows.append, **settings)
    turn = [row["steps"] for row in rows if row["phase"] == "evolution"]
    stops = [turn[1], turn[4], turn[9], rows[-2]["steps"]]

    def stop_at(steps):
        return lambda record: record["steps"] == steps and stop(record)

    with pytest.raises(Stop):
        genegate.train(Harvest, "g2ac", out="run", progress=stop_at(stops[0]), **settings)
    for steps in stops[1:]:
        with pytest.raises(Stop):
            genegate.resume("run", Harvest, progress=stop_at(steps))
    later = []
    resumed = genegate.resume("run", Harvest, workers=2, progress=later.append)
    assert [*map(timeless, records)] == [timeless(row) for row in rows if row["steps"] in stops]
    # The row that stopped it was not saved, so it is played again, and nothing before it.
    assert [*map(timeless, later)] == [*map(timeless, rows[-2:])]
    assert resumed.steps == whole.steps
    np.testing.assert_array_equal(
        resumed.policy.parameters.weights, whole.policy.parameters.weights
    )
