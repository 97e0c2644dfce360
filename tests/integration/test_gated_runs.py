"""Runs with genetic gates."""

from pathlib import Path

import numpy as np
import pytest
from tiny_envs import Aim, Counter, Echo

import genegate
from genegate.runs.records import runs_under


def records_of(env, algo, **settings):
    records = []
    run = genegate.train(env, algo, workers=1, progress=records.append, **settings)
    return run, records


@pytest.mark.parametrize(("algo", "actors"), [("g2ppo", 8), ("g2ac", 8), ("g2ac", 1)])
def test_a_short_run_has_several_generations_and_saves_its_elite(algo, actors):
    settings = {"actors": actors, "horizon": 32, "open_probability": 0.5, "margin": 0}
    _, records = records_of(Aim, algo, steps=10_000, output_search=False, out="run", **settings)
    last, (record,) = records[-1], runs_under(Path("run"))
    assert last["generation"] > 4
    assert last["elite_changes"] > 0
    assert last["population_mean"] < last["population_top"] < 0
    elite, *others = record.genes()
    np.testing.assert_array_equal(genegate.load("run").parameters.gate, elite)
    assert (others != elite).any()


def test_an_environment_that_never_ends_stalls_nothing(caplog):
    run, records = records_of(lambda: Counter(ending=None), "g2ac", steps=20_000, eval_episodes=1)
    assert records[-1]["generation"] > 3
    assert run.evaluation.lengths == [100_000]
    assert "had not ended" in caplog.text


@pytest.mark.parametrize(("ablation", "learns"), [("none", True), ("separated", False)])
def test_only_the_separated_ablation_pauses_learning_in_the_ga_phase(ablation, learns):
    _, (elite_phase, ga_phase) = records_of(
        Echo, "g2ppo", steps=4096, horizon=256, elite_steps=256, ablation=ablation
    )
    assert (elite_phase["value_loss"] != ga_phase["value_loss"]) == learns
