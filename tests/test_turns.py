"""Evolution's turns beside a gradient learner."""

import numpy as np
import pytest
from genegate.learners.trend import Trend
from tiny_envs import Aim, Harvest

import genegate
from genegate.runs.records import runs_under

SHORT_SIGHTED = {"steps": 30_000, "horizon": 32, "gamma": 0.0, "workers": 1}


def trend_of(*means):
    trend = Trend(window=10)
    for mean in means:
        assert trend.record(10, [mean])
    return trend


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (3, -1000)])
@pytest.mark.parametrize(
    ("means", "stalled"),
    [
        ([0, 1, 2, 3, 4], False),
        ([0, 8, 9, 10, 10], True),
        ([5, 5, 5, 5], True),
        ([5, 4, 3, 2], True),
        ([5, 5, 5], False),  # too soon to say
    ],
)
def test_a_learner_has_stalled_if_its_later_half_brought_little(means, stalled, scale, offset):
    assert trend_of(*(scale * mean + offset for mean in means)).stalled() == stalled


def test_steady_gains_are_a_stall_when_evolution_is_far_ahead():
    assert trend_of(0, 1, 2, 3, 4).stalled(best=100)


def test_a_window_waits_for_an_episode():
    trend = Trend(window=10)
    assert not trend.record(30, [])
    assert trend.record(10, [1, 3])
    assert (trend.means, trend.episode_length) == ([2], 20)


@pytest.mark.parametrize("algo", ["g2ppo", "g2ac"])
def test_evolution_finds_what_the_discount_hides(algo):
    records = []
    assert genegate.train(Harvest, algo, progress=records.append, **SHORT_SIGHTED).score == 60
    assert records[-1]["evolved_score"] == 60
    assert genegate.train(Harvest, algo, output_search=False, **SHORT_SIGHTED).score < 45


def test_a_report_draws_the_evolved_policy_apart_and_still_finds_the_genes():
    (record,) = runs_under(genegate.train(Harvest, "g2ac", out="run", **SHORT_SIGHTED).path)
    assert record.columns["score"][-1] < record.columns["evolved_score"][-1] == 60
    assert "evolved policy, on the episodes that chose it" in genegate.report("run").read_text()
    assert record.genes().shape == (8, 64)


def test_every_step_of_evolution_is_charged_to_the_budget():
    played = []

    class Counted(Harvest):
        def step(self, wait):
            played.append(wait)
            return super().step(wait)

    def uncharged(**settings):
        played.clear()
        steps = genegate.train(Counted, "g2ac", **SHORT_SIGHTED, **settings).steps
        return len(played) - steps

    assert uncharged() == uncharged(output_search=False)


def test_evolution_gets_little_where_it_does_not_pay():
    records = []
    run = genegate.train(Aim, steps=60_000, horizon=64, workers=1, progress=records.append)
    assert 0 < records[-1]["evolution_steps"] < 0.1 * run.steps
    assert records[-1]["evolved_score"] is None


def test_a_run_resumes_exactly_from_any_point_of_a_turn(monkeypatch):
    class Stop(Exception):
        pass

    def stop(record):
        records.append(record)
        raise Stop

    monkeypatch.setattr("genegate.jobs.execution._SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("genegate.jobs.execution._SHARE_SPENT_SAVING", 1e9)
    monkeypatch.setattr("genegate.jobs.training_loop._STEPS_BETWEEN_ROWS", 1)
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
    resumed = genegate.resume("run", Harvest, workers=2)
    assert [record["steps"] for record in records] == stops
    assert resumed.steps == whole.steps
    np.testing.assert_array_equal(
        resumed.policy.parameters.weights, whole.policy.parameters.weights
    )
