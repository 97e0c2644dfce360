"""`minimize` reads its problem as it was meant: bounds, choices, scales and failures."""

import csv
import json
import sys
from functools import partial, wraps
from pathlib import Path

import numpy as np
import pytest
from objectives import bowl, plank
from scipy.optimize import Bounds

import genegate
from genegate import Choice, InputError, minimize

STRATEGIES = ["auto", "simple-es", "heuristic-es", "cma-es", "ars", "openai-es"]
LARGEST = sys.float_info.max
PLANK = {
    "material": Choice(["steel", "=glass", "clay", "oak"]),
    "width": Choice([64, 256]),
    "depth": (0, 3),
}


def test_bounds_with_two_readings_are_refused_with_a_way_to_write_each():
    with pytest.raises(InputError) as raised:
        minimize(bowl, [0, 5], bounds=[(-5, 5), (0, 10)])
    assert "Bounds([-5.0, 5.0], [0.0, 10.0])" in str(raised.value)
    assert "Bounds([-5.0, 0.0], [5.0, 10.0])" in str(raised.value)


@pytest.mark.parametrize(
    ("x0", "bounds", "least"),
    [
        ([0, 5], Bounds([-5, 0], [5, 10]), [3, 3]),
        ([0, 5], Bounds([-5, 5], [0, 10]), [0, 5]),
        ([1, 1], [(-5, 2), (0, 10)], [2, 3]),
        ([0, 0], ([-5, -4], [1, 2]), [1, 2]),
        ([0, 1], [(0, 1), (1, 2)], [1, 2]),  # the readings agree
        ([0, 5], [(None, 1), (4, None)], [1, 4]),
        ([0], [(0, 1)], [1]),
        ([0, 0, 0], np.array([(0, 1), (0, 2), (0, 4)]), [1, 2, 3]),
    ],
)
def test_each_form_of_bounds(x0, bounds, least):
    assert minimize(bowl, x0, bounds=bounds, budget=400).x == pytest.approx(least, abs=1e-2)


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize(
    "bounds", [(-1e12, 1e12), (-1e20, 1e20), (0, LARGEST), (-LARGEST, LARGEST), (0, None)]
)
@pytest.mark.filterwarnings("error")
def test_wide_bounds_do_no_harm(algo, bounds):
    assert minimize(bowl, [0, 0], algo, bounds=bounds, budget=800, target=0.01).success


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize("unit", [1e6, 1e11])
def test_a_far_minimum_inside_wide_bounds_is_found(algo, unit):
    found = minimize(
        lambda x: bowl(x / unit), [0, 0], algo, bounds=(-1e12, 1e12), budget=2000, target=0.1
    )
    assert found.success


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize("wide", [(0, 1e20), (-LARGEST, LARGEST), genegate.Int(0, 10**12)])
def test_a_wide_named_range_does_no_harm(algo, wide):
    ranges = {"a": wide, "b": (0, 5)}
    assert minimize(lambda a, b: bowl(np.array([a, b])), ranges, algo, target=0.01).nfev < 800


@pytest.mark.parametrize("start", [{"x0": [0, 0], "sigma": 1e12}, {"x0": [1e12, 1e12]}])
def test_a_vast_sigma_costs_no_precision(start):
    assert minimize(bowl, **start, bounds=(-2e12, 2e12), budget=2000, target=1e-12).success


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize("size", [2, 10])
def test_a_search_closes_in_on_what_works(algo, size):
    def island(x):
        return ((x - 0.05) ** 2).sum() if x @ x < 0.3**2 else np.inf

    found = minimize(island, np.zeros(size), algo, bounds=(-5, 5), budget=800)
    assert found.fun < island(np.zeros(size)) / 5
    assert found.failures < 0.7 * 800


@pytest.mark.parametrize("algo", ["cma-es", "ars"])
def test_an_outage_does_not_shrink_the_search_to_nothing(algo):
    calls = iter(range(3000))
    found = minimize(
        lambda x: np.nan if 10 < next(calls) < 1000 else bowl(x), [0, 0], algo, target=0.01
    )
    assert found.success


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_masked_value_is_a_failure(vectorized):
    def f(x):
        return np.ma.masked_where(x[..., 0] < 0, 1 + (x**2).sum(axis=-1))[()]

    found = minimize(f, [0.1, 0], "ars", budget=50, vectorized=vectorized)
    assert found.failures > 0
    assert found.x[0] >= 0
    assert found.fun >= 1


@pytest.mark.parametrize(("size", "population"), [(1, 2), (2, 3), (300, 2), (300, None)])
def test_any_population_works_and_leaves_the_global_generator_alone(size, population):
    before = repr(np.random.get_state())  # noqa: NPY002
    found = minimize(bowl, np.zeros(size), sigma=0.05, population=population, budget=150)
    assert found.fun < 9 * size
    assert repr(np.random.get_state()) == before  # noqa: NPY002


def test_an_error_may_hold_a_surrogate():
    def f(x):
        if x[0] < 0:
            raise OSError("no file \udcff")
        return bowl(x)

    assert b"no file \\udcff" in minimize(f, [0], "ars", budget=20, out="search").message.encode()


@pytest.mark.parametrize("x0", [[0], {"x": (0, 1)}, {"x": (0, 1), "data": (0, 1), "y": (0, 1)}])
def test_a_function_that_cannot_take_the_arguments_is_an_error_at_once(x0):
    with pytest.raises(InputError, match=r"cannot be called with .*'(data|y)'"):
        minimize(lambda x, data: 0, x0, "ars")


def test_a_decorator_may_supply_an_argument_and_a_type_error_inside_is_a_failure():
    def f(x, data):
        return bowl(x) if x[0] >= 0 else len(data)

    assert minimize(wraps(f)(lambda x: f(x, 3)), [0], "ars", budget=20).failures > 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [64, 256], r"\(64, 256\) for the range.*Choice\(\[64, 256\]\)"),
        (lambda: ["a", "b", "c"], "or Choice"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice("oak"), "takes a list"),
        (lambda: Choice({1, 2}), "takes a list"),
    ],
)
def test_an_unclear_parameter_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        minimize(lambda n: 0, {"n": make()})


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize("vectorized", [False, True])
def test_the_best_options_are_chosen(algo, vectorized):
    f = np.vectorize(plank, otypes=[float]) if vectorized else plank
    found = minimize(f, PLANK, algo, budget=300, vectorized=vectorized)
    assert (found.x["material"], found.x["width"]) == ("oak", 256)
    assert found.fun < 1.01


def test_choices_resume_and_stay_text_in_the_table():
    search = partial(minimize, plank, PLANK, "ars")
    search(budget=30, out="search")
    assert search(budget=60, out="search") == search(budget=60)
    Path("search/.evaluations.jsonl").unlink()  # as when only the visible files are copied
    assert search(budget=70, out="search") == search(budget=70)
    rows = list(csv.DictReader(Path("search/evaluations.csv").read_text().splitlines()))
    assert {row["material"] for row in rows} == {"steel", "'=glass", "clay", "oak"}
    assert {row["width"] for row in rows} == {"64", "256"}


def test_options_may_be_any_objects_even_on_workers():
    options = [None, (1, 2), lambda: 0]
    search = partial(minimize, lambda g: float(not callable(g)), algo="ars", budget=20, out="s")
    assert search({"g": Choice(options)}, timeout=60).x["g"] is options[2]
    assert json.loads(Path("s/result.json").read_text())["x"] == {"g": "<lambda>"}
    with pytest.raises(InputError, match="another function"):
        search({"g": Choice([None, (1, 2), lambda: 1])})


def test_choices_on_the_command_line(cli):
    params = ["material=steel,clay,oak", "width=64,256", "depth=0:3"]
    words = ["minimize", "objectives:plank", "--algo", "ars", "--budget", 100, "--json"]
    x = json.loads(cli(*words, *(f"--param={param}" for param in params))[1])["x"]
    assert (x["material"], x["width"]) == ("oak", 256)
    assert "--param takes" in cli(*words, "--param", "depth=0,5:1,5")[2]


@pytest.mark.parametrize(
    ("function", "text", "least"),
    [
        ("bowl", "x0 = [0, 0]\nbounds = [[-5, -4], [1, 2]]", [1, 2]),
        ("bowl", 'x0 = [0, 5]\nbounds = "-5,0:5,10"', [3, 3]),
        ("recipe", "x0 = {rate = [1, 1], stages = [7, 7], temp = [250, 400]}", [1, 7, 300]),
    ],
)
def test_lists_in_a_settings_file(cli, function, text, least):
    Path("s.toml").write_text(f"budget = 300\n{text}")
    x = json.loads(cli("minimize", f"objectives:{function}", "--config", "s.toml", "--json")[1])[
        "x"
    ]
    assert (list(x.values()) if isinstance(x, dict) else x) == pytest.approx(least, abs=0.1)
