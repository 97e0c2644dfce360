"""A user's own `Strategy`, wherever an algorithm's name can stand."""

from pathlib import Path

import numpy as np
import pytest
from tiny_envs import Echo

import genegate
from genegate.reporting.groups import tasks_of
from genegate.runs.records import runs_under


class CrossEntropy(genegate.Strategy):
    def ask(self):
        noise = self.rng.normal(size=(self.population, len(self.centre)))
        self.candidates = self.centre + self.sigma * noise
        return self.candidates

    def tell(self, losses):
        self.centre = self.candidates[np.argsort(losses)[: self.population // 4]].mean(axis=0)
        self.sigma *= 0.95


class Unseeded(CrossEntropy):
    def ask(self):
        self.rng = np.random.default_rng()
        return super().ask()


def test_it_trains_and_resumes_exactly():
    whole = genegate.train(Echo, CrossEntropy, steps=6000, workers=2)
    assert whole.score == 10
    genegate.train(Echo, CrossEntropy, steps=2000, workers=1, out="run")
    with pytest.raises(genegate.InputError, match="strategy_class is Python code"):
        genegate.resume("run", Echo, 6000)
    resumed = genegate.resume("run", Echo, 6000, strategy_class=CrossEntropy, workers=1)
    np.testing.assert_array_equal(*(run.policy.parameters.weights for run in (whole, resumed)))


def test_one_that_does_not_repeat_itself_is_not_resumed():
    genegate.train(Echo, Unseeded, steps=500, workers=1, out="run")
    with pytest.raises(genegate.InputError, match="Unseeded does not repeat its past"):
        genegate.resume("run", Echo, 1000, strategy_class=Unseeded, workers=1)


def test_it_minimises_and_goes_on_exactly():
    def search(**settings):
        def bowl(x):
            return float(np.sum((x - 1) ** 2))

        return genegate.minimize(bowl, [0, 0], algo=CrossEntropy, sigma=0.5, workers=1, **settings)

    whole = search(budget=960, population=16)
    np.testing.assert_allclose(whole.x, [1, 1], atol=0.05)
    search(budget=320, population=16, out="run")
    np.testing.assert_array_equal(search(budget=960, population=16, out="run").x, whole.x)


def test_it_is_compared_under_its_own_name():
    result = genegate.compare(Echo, [CrossEntropy, "ars"], seeds=2, steps=200, workers=1, out="c")
    assert not result.failures
    assert "CrossEntropy" in str(result)
    alone = genegate.train(Echo, CrossEntropy, steps=200, seed=1, workers=1)
    assert result.runs[[run["seed"] for run in result.runs].index(1)]["score"] == alone.score


def test_a_run_that_goes_on_with_another_schedule_is_not_pooled(caplog):
    def steady(loss, progress):
        return 1

    def shrinking(loss, progress):
        return 0.01**progress

    quick = {"steps": 100, "workers": 1}
    for seed in range(3):
        out = f"runs/{seed}"
        genegate.train(Echo, "heuristic-es", schedule=steady, seed=seed, out=out, **quick)
    for seed in range(2):
        genegate.resume(f"runs/{seed}", Echo, 2000, schedule=steady)
    assert "changed" not in caplog.text
    for _ in range(2):
        genegate.resume("runs/2", Echo, 2000, schedule=shrinking)
    assert caplog.text.count("schedule or strategy has changed") == 1
    (task,) = tasks_of(runs_under(Path("runs")))
    assert [len(entry.runs) for entry in task.entries] == [2, 1]

    genegate.train(Echo, "heuristic-es", schedule="h3", out="text", **quick)
    genegate.resume("text", Echo, schedule="h3")
    with pytest.raises(genegate.InputError, match="schedule is h3, and cannot change"):
        genegate.resume("text", Echo, 2000, schedule="h1")
