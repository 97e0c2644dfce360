"""`auto` finds in few calls what each of its methods is there for, and resumes from anywhere."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import table
from objectives import bowl, mixed

import genegate
from genegate import Choice, InputError, Int, minimize
from genegate.evolution.auto.gaussian_process import GaussianProcess
from genegate.evolution.auto.surrogate import Quadratic

MIXED = {"n": Int(1, 30), "kind": Choice(["a", "b", "c"]), "x": (-2, 2)}


def rosenbrock(x):
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def rastrigin(x):
    return float(((x - 1.3) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1.3))).sum())


class Killed(BaseException):
    pass


def logged(f, calls, dies_at=None):
    """The same function to a fingerprint, whichever list it fills and wherever it dies."""
    Path("dies.json").write_text(json.dumps(dies_at))

    def call(*vector, **named):
        if len(calls) == json.loads(Path("dies.json").read_text()):
            raise Killed
        calls.append([*np.ravel(vector), *named.values()])
        return f(*vector, **named)

    return call


@pytest.mark.parametrize(
    ("f", "size", "budget", "reached"),
    [
        pytest.param(rosenbrock, 4, 300, 1e-8, id="a curved valley"),
        pytest.param(lambda x: np.float32(rosenbrock(x)) + 1, 3, 300, 1.001, id="single precision"),
        pytest.param(lambda x: np.abs(np.cumsum(x - 1)).max(), 4, 500, 1e-3, id="kinks"),
        pytest.param(rastrigin, 4, 700, 1e-6, id="separable, with many minima"),
        pytest.param(lambda x: np.floor(3 * np.abs(np.cumsum(x - 1))).sum(), 3, 90, 0, id="steps"),
        pytest.param(bowl, 40, 90, 1e-12, id="two calls for each variable"),
    ],
)
def test_few_calls_are_enough(f, size, budget, reached):
    assert minimize(f, np.zeros(size), bounds=(-5, 5), budget=budget, target=reached).success


def test_noise_that_nobody_declared_does_not_hold_it():
    rng = np.random.default_rng(0)
    found = minimize(lambda x: bowl(np.cumsum(x)) + 0.1 * rng.normal(), np.zeros(3), budget=500)
    assert bowl(np.cumsum(found.x)) < 0.5


def test_whole_numbers_and_options_take_few_calls_and_none_twice():
    calls = []
    found = minimize(logged(mixed, calls), MIXED, budget=60)
    assert found.x == {"n": 21, "kind": "c", "x": pytest.approx(1.05, abs=1e-4)}
    assert len({*map(tuple, calls)}) == 60


def test_a_space_smaller_than_the_budget_is_exhausted_first():
    calls, space = [], {"a": Int(0, 2), "b": Choice([0, 1])}
    assert minimize(logged(lambda a, b: a + b, calls), space, budget=20).nfev == 20
    assert len({*map(tuple, calls[:10])}) == 6


@pytest.mark.parametrize(("f", "x0"), [(rosenbrock, np.zeros(3)), (mixed, MIXED)])
def test_scaling_the_function_changes_no_call_and_shifting_it_no_result(f, x0):
    def search(shift, scale):
        calls = []
        changed = logged(lambda *vector, **named: shift + scale * f(*vector, **named), calls)
        x = minimize(changed, x0, budget=50 if f is mixed else 250).x
        return calls, x if f is mixed else x.tolist()

    calls, x = search(0, 1)
    assert search(0, 2.0**-80)[0] == search(0, 2.0**80)[0] == calls
    assert search(1000, 1)[1] == pytest.approx(x, abs=1e-3)


def test_workers_change_nothing_and_population_widens_the_batches():
    search = partial(minimize, mixed, MIXED, budget=32)
    assert search(workers=2) == search()
    assert search(population=16).nit < search().nit / 2


@pytest.mark.parametrize(("f", "x0"), [(rosenbrock, np.zeros(3)), (mixed, MIXED)])
def test_a_killed_search_goes_on_as_it_would_have(f, x0):
    whole, calls = [], []
    minimize(logged(f, whole), x0, budget=45)
    for dies_at in (5, 30):
        with pytest.raises(Killed):
            minimize(logged(f, calls, dies_at), x0, budget=45, out="out")
    minimize(logged(f, calls), x0, budget=45, out="out")
    assert calls == whole


def test_with_another_budget_it_plans_afresh_and_loses_no_call():
    calls = []
    search = partial(minimize, logged(mixed, calls), MIXED, out="out")
    first = search(budget=15)
    generations = table("out/generations.csv")
    assert search(budget=50).fun < first.fun
    assert search(budget=50) == search(budget=20)
    assert len(calls) == len(table("out/evaluations.csv")) == 50
    scores = [
        [row["score"] for row in rows] for rows in (generations, table("out/generations.csv"))
    ]
    assert {*scores[0]} <= {*scores[1]}


def test_a_gap_in_the_record_is_filled_even_off_the_path():
    search = partial(minimize, mixed, MIXED, out="out")
    search(budget=15)
    record = Path("out/.evaluations.jsonl")
    lines = record.read_text().splitlines(True)
    record.write_text("".join(lines[:12] + lines[13:]))
    search(budget=40)
    assert sorted(int(row["evaluation"]) for row in table("out/evaluations.csv")) == [*range(40)]


def test_a_folder_of_the_earlier_default_goes_on_with_it():
    search = partial(minimize, bowl, [0, 0])
    search("cma-es", budget=20, out="out")
    assert search(budget=40, out="out").fun == search("cma-es", budget=40).fun
    search("ars", budget=20, out="other")
    with pytest.raises(InputError, match="whose algo differs"):
        search(budget=40, out="other")


@pytest.mark.parametrize("algo", ["auto", "cma-es"])
def test_ask_and_tell_asks_what_minimize_would(algo):
    calls, asked = [], []
    found = minimize(logged(mixed, calls), MIXED, algo, start={"n": 3}, budget=24)
    search = genegate.strategy(algo, MIXED, start={"n": 3}, budget=24)
    while search.evaluations < 40:  # past its budget too
        asked += [[*each.values()] for each in search.ask()]
        search.tell([mixed(**each) for each in search.ask()])
    assert asked[:24] == calls
    assert mixed(**search.centre) <= found.fun


def test_ask_and_tell_keeps_to_bounds_and_constraints():
    search = genegate.strategy("auto", [0, 0], bounds=(-1, 2), budget=40)
    with pytest.raises(InputError, match="call ask"):
        search.tell([0])
    while search.evaluations < 40:
        rows = search.ask()
        assert ((rows >= -1) & (rows <= 2)).all()
        search.tell([bowl(x) for x in rows], constraints=rows[:, 0] - 1)
    assert search.centre == pytest.approx([1, 2])
    with pytest.raises(InputError, match="0 constraints for each candidate, and 1 before"):
        search.tell([bowl(x) for x in search.ask()])
    with pytest.raises(InputError, match="auto needs a budget"):
        genegate.strategy("auto", [0, 0])


def test_the_surrogate_finds_a_quadratics_minimum():
    rows, lowest = np.random.default_rng(0).normal(size=(20, 3)), np.array([1, -2, 0.5])
    losses = (np.cumsum(rows - lowest, axis=1) ** 2).sum(axis=1)
    assert Quadratic(rows, losses, crossed=True).minimum() == pytest.approx(lowest)


def test_the_model_learns_the_noise_and_which_variable_matters():
    rng = np.random.default_rng(0)
    inputs, model = rng.random((120, 2)), GaussianProcess(np.arange(2), noisy=True)
    model.fit(inputs, np.sin(9 * inputs[:, :1]) + 0.1 * rng.normal(size=(120, 1)), 120)
    assert model.noise == pytest.approx(0.1, rel=0.25)
    (beside, _), (along, _) = (model.predict(np.array([x])) for x in ([0.5, 1.3], [1.3, 0.5]))
    assert abs(beside - np.sin(4.5)) < 0.3 < abs(along - np.sin(11.7))


def test_a_start_that_fails_is_left_for_one_that_works():
    found = minimize(lambda x: rosenbrock(x) if x[0] > 0.1 else np.nan, np.zeros(3), target=1e-8)
    assert found.nfev < 300
