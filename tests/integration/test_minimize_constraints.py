"""Constraints, `start`, `args` and noise."""

import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import table
from objectives import bowl, plank

import genegate
from genegate import Choice, InputError, Int, Log, minimize

PLANK = {"material": Choice(["steel", "oak"]), "width": Choice([64, 256]), "depth": (0, 3)}


def in_the_disc(x):
    return (x**2).sum(axis=-1) - 2


def noisy_bowl(seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: bowl(x) + rng.normal()


@pytest.mark.parametrize(
    ("algo", "budget", "error"), [("auto", 50, 1e-5), ("cma-es", 600, 0.02), ("ars", 600, 0.5)]
)
def test_the_result_is_the_best_feasible_point(algo, budget, error):
    found = minimize(bowl, [-2, 3], algo, constraints=[in_the_disc], budget=budget, out="out")
    assert (found.feasible, found.success, found.constraints) == (
        True,
        True,
        (in_the_disc(found.x),),
    )
    assert found.x == pytest.approx([1, 1], abs=error)  # the disc's nearest point to (3, 3)
    rows = table("out/evaluations.csv")
    assert found.fun == min(float(row["value"]) for row in rows if row["feasible"] == "True")
    assert found.fun > min(float(row["value"]) for row in rows)


def test_a_list_of_constraints_their_scale_and_vectorising_change_nothing():
    search = partial(minimize, x0=[0, 0], budget=40)
    apart = search(bowl, constraints=[in_the_disc, lambda x: x[0] - 0.5])
    assert apart.x == pytest.approx([0.5, 1.75**0.5])
    together = search(bowl, constraints=lambda x: [2**40 * in_the_disc(x), x[0] - 0.5])
    by_rows = search(
        lambda rows: [bowl(x) for x in rows],
        constraints=lambda rows: np.column_stack([in_the_disc(rows), rows[:, 0] - 0.5]),
        vectorized=True,
    )
    assert apart.x.tolist() == together.x.tolist() == by_rows.x.tolist()


def test_it_says_when_no_point_was_feasible_and_an_infeasible_value_is_no_target():
    found = minimize(
        bowl, [3, 3], constraints=lambda x: 1 + x @ x, budget=30, target=100, out="out"
    )
    assert (found.feasible, found.success, found.nfev) == (False, False, 30)
    assert "found no feasible point" in found.message
    assert found.constraints == (1 + found.x @ found.x,) < (1.5,)
    assert "found no feasible point" in genegate.report("out").read_text("utf-8")


def test_a_constraint_that_fails_fails_its_call():
    def needs_positive(x):
        return 1 / float(x[0] >= 0) - 5 if x[1] > -0.1 else np.nan

    found = minimize(bowl, [0, 0], constraints=needs_positive, budget=40, algo="ars", out="out")
    failures = {row["failure"][:44] for row in table("out/evaluations.csv")}
    assert failures == {
        "",
        "a constraint returned nan",
        "the constraint needs_positive raised ZeroDiv",
    }
    assert found.feasible


def test_constraints_resume_from_the_record_or_the_table_and_cannot_change():
    search = partial(minimize, bowl, [0, 0], "ars", constraints=in_the_disc)
    search(budget=20, out="out")
    assert search(budget=40, out="out").fun == search(budget=40).fun
    Path("out/.evaluations.jsonl").unlink()
    assert search(budget=60, out="out").fun == search(budget=60).fun
    with pytest.raises(InputError, match="whose constraints differs"):
        search(budget=60, out="out", constraints=[])
    search(budget=5, out="lambda", constraints=lambda x: x[0])
    with pytest.raises(InputError, match="a constraint"):
        search(budget=5, out="lambda", constraints=lambda x: x[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constraints": lambda x: x[0] < 1}, "for a <= b return a - b"),
        ({"constraints": lambda x: None}, "must return a number, or a list of them"),
        ({"constraints": lambda x: [-1] * (1 + bool(x.any()))}, "must always give as many"),
        ({"constraints": lambda x, y: 0}, "constraint <lambda> cannot be called with one vector"),
        ({"constraints": {"type": "ineq", "fun": bowl}}, "opposite of SciPy's"),
        ({"args": (1,)}, "cannot be called with one vector and args"),
        ({"start": {"x": 1}}, "a vector starts at x0"),
        ({"x0": PLANK, "start": {"dept": 1}}, "did you mean 'depth'"),
        ({"x0": PLANK, "start": {"depth": 4}}, "depth cannot start at 4"),
        ({"x0": PLANK, "start": {"material": "elm"}}, "material cannot start at 'elm'"),
        ({"x0": {"n": Int(1, 3)}, "start": {"n": 1.5}}, "n cannot start at 1.5"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"f": bowl, "x0": [0, 0], "budget": 20, **arguments})


@pytest.mark.parametrize("algo", ["auto", "cma-es", "ars"])
def test_the_first_call_is_at_the_start(algo):
    space = {"rate": Log(1e-6, 1), "n": Int(1, 9), "wood": Choice([None, "oak"]), "x": (0, 4)}
    start = {"rate": 1e-5, "n": 9, "wood": "oak"}
    found = minimize(lambda **_: 0, space, algo, start=start, budget=1)
    assert found.x == start | {"rate": pytest.approx(1e-5), "x": 2}


@pytest.mark.parametrize(
    ("f", "x0"),
    [
        (lambda x, a, b: (x[0] - a + b) ** 2, [0]),
        (lambda x, a, b: (x - a + b) ** 2, {"x": (0, 9)}),
        (lambda a, b, x: (x - a + b) ** 2, {"x": (0, 9)}),
        (lambda *given, x: (x - given[0] + given[1]) ** 2, {"x": (0, 9)}),
    ],
)
def test_args_reach_the_function_and_the_constraints_and_belong_to_the_folder(f, x0):
    search = partial(minimize, f, x0, "cma-es", budget=150, out="out")
    same = [lambda *vector, **named: -1.0]
    assert np.ravel(
        [*search(args=(5, 2)).x.values()] if "x" in x0 else search(args=(5, 2)).x
    ) == pytest.approx(3, abs=0.01)
    with pytest.raises(InputError, match="another function"):
        search(args=(5, 1))
    assert minimize(f, x0, args=(5, 2), constraints=[f, *same], budget=1).constraints[0] > 2


def test_args_pass_over_a_keyword_that_is_already_bound():
    def cost(x, weight=1, data=0):
        return weight * (x - data) ** 2 + weight

    found = minimize(partial(cost, weight=2), {"x": (-9, 9)}, args=(5,), budget=30)
    assert (found.x["x"], found.fun) == pytest.approx((5, 2), abs=0.01)


def test_constraints_noise_and_a_start_on_the_command_line(cli):
    words = ["minimize", "objectives:plank", "--constraint", "objectives:plank_is_thick"]
    words += [f"--param={p}" for p in ("material=steel,oak", "width=64,256", "depth=0:3")]
    status, out, _ = cli(*words, "--start", "material=oak", "--start", "depth=1", "--budget", 1)
    assert status == 1
    assert "no feasible point.\nNearest to feasible: 2.0, with constraints of [0.5]" in out
    found = json.loads(cli(*words, "--noisy", "--budget", 40, "--json")[1])
    assert (found["x"]["material"], found["feasible"]) == ("oak", True)
    assert found["interval"] == [plank(**found["x"])] * 2


@pytest.mark.parametrize("algo", ["auto", "cma-es"])
def test_a_noisy_result_is_the_mean_of_calls_that_chose_nothing(algo):
    found = minimize(noisy_bowl(), [0, 0], algo, bounds=(-5, 5), noisy=True, budget=80, out="out")
    rows = table("out/evaluations.csv")
    repeats = [float(row["value"]) for row in rows if row["repeat"] == "True"]
    assert len(rows) == 80
    assert [row["repeat"] for row in rows[-len(repeats) :]] == ["True"] * len(repeats)
    assert {(float(row["x0"]), float(row["x1"])) for row in rows[-len(repeats) :]} == {(*found.x,)}
    assert found.fun == pytest.approx(np.mean(repeats))
    assert found.interval[0] < bowl(found.x) < found.interval[1]
    assert bowl(found.x) < bowl(np.zeros(2)) / 10


def test_the_interval_holds_the_truth_as_often_as_it_says():
    found = [
        minimize(noisy_bowl(s), [3, 3], "ars", noisy=True, budget=30, seed=s) for s in range(200)
    ]
    assert abs(np.mean([each.fun - bowl(each.x) for each in found])) < 0.1
    assert 180 <= sum(each.interval[0] < bowl(each.x) < each.interval[1] for each in found) < 200


@pytest.mark.parametrize("algo", ["auto", "ars"])
def test_a_noisy_search_can_be_repeated_and_given_more(algo):
    search = partial(minimize, noisy_bowl(), [0, 0], algo, noisy=True, out="out")
    first = search(budget=30)
    assert search(budget=30).interval == first.interval
    longer = search(budget=32)  # too little to search with, so it measures the same point
    assert (longer.x.tolist(), longer.nfev) == (first.x.tolist(), 32)
    assert longer.interval != first.interval
    more = search(budget=70)
    assert search(budget=70).interval == more.interval
    assert more.x.tolist() != first.x.tolist()
    assert len(table("out/evaluations.csv")) == 70


def test_with_noise_no_lucky_draw_reaches_a_target_and_a_time_limit_leaves_time_to_measure():
    found = minimize(noisy_bowl(), [3, 3], "ars", noisy=True, budget=200, target=-1)
    assert (found.success, found.nfev) == (False, 200)

    def slow(x):
        time.sleep(0.002)
        return bowl(x)

    found = minimize(slow, [0, 0], "ars", noisy=True, time_limit=1)
    assert "ran out of time" in found.message
    assert found.interval is not None
