"""`minimize`: its promises about budget, bounds, failures and resuming."""

import csv
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import objectives
import psutil
import pytest
from objectives import misbehaves, recipe, sphere

import genegate
from genegate.evolution.domains import Frame, domain_of

STRATEGIES = ["auto", "simple-es", "heuristic-es", "cma-es", "ars", "openai-es"]
RECIPE = {"rate": genegate.Log(1e-6, 1e-1), "stages": genegate.Int(1, 12), "temp": (250, 400)}


class Recorder:
    def __init__(self, f=sphere):
        self.f, self.points, self.values = f, [], []

    def __call__(self, x):
        self.points.append(x.copy())
        self.values.append(self.f(x))
        x[:] = np.nan  # a careless function must not harm the search
        return self.values[-1]


def table(folder="search"):
    return list(csv.DictReader(Path(folder, "evaluations.csv").read_text().splitlines()))


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize("seed", range(8))
def test_the_budget_is_exact_the_bounds_hold_and_the_result_was_seen(algo, seed):
    rng = np.random.default_rng(seed)
    size, budget = 1 + seed % 5, int(rng.integers(1, 400))
    x0 = rng.normal(size=size) * 10.0 ** rng.integers(-3, 4)
    low, high = x0 + np.array([[-1], [1]]) * rng.choice([0, 1e-6, 1, 1e6, np.inf], (2, size))
    f = Recorder()
    found = genegate.minimize(
        f, x0, algo, sigma=10.0 ** rng.integers(-2, 3), bounds=(low, high), budget=budget, seed=seed
    )
    assert found.nfev == len(f.points) == budget
    assert ((low <= f.points) & (f.points <= high)).all()
    np.testing.assert_allclose(f.points[0], x0, atol=1e-12)
    assert found.fun == min(f.values) == sphere(found.x)


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        *((algo, {}) for algo in STRATEGIES),
        ("heuristic-es", {"schedule": "h1+h2", "selection": "best"}),
    ],
)
@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (-1e6, 1), (0, 1e-30), (0, 1e30)])
@pytest.mark.parametrize("seed", range(2))
def test_shifting_or_scaling_the_objective_changes_nothing(algo, settings, shift, scale, seed):
    plain, changed = (
        genegate.minimize(f, np.zeros(6), algo, budget=400, seed=seed, **settings)
        for f in (sphere, lambda x: shift + scale * sphere(x))
    )
    np.testing.assert_allclose(changed.x, plain.x, atol=1e-4)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e6, 1), (0, 1e-30)])
def test_cma_es_converges_fully_in_any_units(shift, scale):
    found = genegate.minimize(lambda x: shift + scale * sphere(x), np.zeros(3), budget=1500)
    assert sphere(found.x) < 1e-9


@pytest.mark.parametrize("size", [1, 5])
def test_a_minimum_on_a_bound_is_reached(size):
    found = genegate.minimize(sphere, np.full(size, -1.0), bounds=(-2, 0.5), budget=2000)
    np.testing.assert_allclose(found.x, 0.5, atol=1e-9)


def test_a_minimum_many_sigmas_away_is_reached():
    assert genegate.minimize(sphere, [1e6, -1e6], sigma=0.1, target=1e-6).success


def test_the_fold_is_continuous_and_leaves_the_interior_alone():
    domain = domain_of([0.5], 0.25, (0, 1))
    steps = np.linspace(-40, 40, 8001)
    points = Frame(domain, domain.start, domain.sigma).positions(steps[:, None].copy())[:, 0]
    assert np.abs(np.diff(points)).max() <= 0.25 * 0.01 + 1e-12
    inside = np.abs(steps) < 1.7
    np.testing.assert_allclose(points[inside], 0.5 + 0.25 * steps[inside])


def test_restarts_escape_local_minima():
    def rastrigin(x):
        return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)

    found = genegate.minimize(
        rastrigin, [3, -3, 3], sigma=2, target=1e-8, budget=3e4, vectorized=True
    )
    assert found.success


@pytest.mark.parametrize("vectorized", [False, True])
def test_named_parameters(vectorized):
    f = np.vectorize(recipe) if vectorized else recipe
    found = genegate.minimize(f, RECIPE, budget=600, vectorized=vectorized)
    assert found.x == pytest.approx({"rate": 1e-3, "stages": 7, "temp": 300}, rel=0.01)
    assert type(found.x["stages"]) is int


@pytest.mark.parametrize("algo", ["cma-es", "heuristic-es"])
def test_workers_and_vectorising_change_nothing(algo):
    search = partial(genegate.minimize, x0=np.zeros(4), algo=algo, budget=101)
    plain, by_rows = search(sphere), partial(search, lambda rows: [sphere(x) for x in rows])
    for other in (search(sphere, workers=2), by_rows(vectorized=True, workers=2)):
        assert (other.x.tolist(), other.nfev) == (plain.x.tolist(), 101)


def test_a_target_stops_the_search_at_once():
    f = Recorder()
    found = genegate.minimize(f, [0, 0], target=0.01)
    assert found.success
    assert f.values[-1] == found.fun <= 0.01 < min(f.values[:-1])
    assert not genegate.minimize(sphere, [0, 0], target=-1, budget=20).success


@pytest.mark.parametrize("workers", [1, 2])
def test_a_time_limit_stops_the_search(workers):
    found = genegate.minimize(objectives.logged, [0, 0], time_limit=4, workers=workers)
    assert "ran out of time" in found.message
    assert 0 < found.nfev < 1000


@pytest.mark.parametrize(
    ("how", "settings", "cause"),
    [
        ("raise", {}, "ZeroDivisionError: =no mesh"),
        ("exit", {}, "SystemExit"),
        ("nan", {}, "returned nan"),
        ("-inf", {"workers": 2}, "returned -inf"),
        ("die", {"workers": 2}, "died (exit status 9)"),
        ("hang", {"timeout": 0.5}, "timeout of 0.5 s"),
    ],
)
def test_a_failed_call_is_counted_and_reported_and_the_search_goes_on(how, settings, cause):
    found = genegate.minimize(
        partial(misbehaves, how=how), [0.1, 0], budget=60, out="search", **settings
    )
    rows = table()
    assert found.nfev == len(rows) == 60
    assert 0 < found.failures == sum(float(row["x0"]) < 0 for row in rows)
    assert cause in found.message
    assert found.fun < 0.2
    assert all(row["failure"][:1] in ("", "t", "a") for row in rows)  # never a formula
    children = [int(path.stem) for path in Path().glob("*.child")]
    running = [psutil.Process(pid) for pid in children if psutil.pid_exists(pid)]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in running)


@pytest.mark.parametrize("algo", STRATEGIES)
def test_failures_rank_last(algo):
    f = Recorder(lambda x: x[0] if x[0] >= 0 else np.nan)
    found = genegate.minimize(f, [1], algo, sigma=0.2, budget=600)
    assert found.fun < 0.05
    assert np.min(f.points) > -3


@pytest.mark.parametrize("algo", STRATEGIES)
def test_if_every_call_fails_the_error_shows_the_first_cause(algo):
    with pytest.raises(genegate.RunError, match=r"all 300 .* KeyError: 'mesh'") as raised:
        genegate.minimize(lambda x: {}["mesh"], [0, 0], algo, budget=300)
    assert '{}["mesh"]' in raised.value.__notes__[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x0": []}, "x0 is empty"),
        ({"x0": {}}, "parameters are empty"),
        ({"x0": [0, np.inf]}, r"x0\[1\] is inf"),
        ({"x0": "abc"}, "x0 must be numbers"),
        ({"bounds": ([0, 2], [1, 1])}, "reversed at index 1"),
        ({"bounds": (1, 2)}, "outside its bounds"),
        ({"bounds": ([0, 0, 0], 1)}, "one number or 2"),
        ({"sigma": 0}, "sigma must be positive"),
        ({"x0": {"a": (2, 1)}}, "a cannot range.*reversed"),
        ({"x0": {"a": genegate.Log(0, 1)}}, "must be positive"),
        ({"x0": {"a": genegate.Int(0, 1.5)}}, "whole numbers"),
        ({"x0": {"=a": (0, 1)}}, "not a Python identifier"),
        ({"algo": "cmaes"}, "did you mean 'cma-es'"),
        ({"f": lambda x: None}, "must return a number, but returned None"),
        ({"f": lambda x: "1.5"}, r"returned '1.5' \(str\)"),
        ({"f": lambda x: x, "workers": 2}, "must return a number.*array"),
        ({"f": lambda x: 1j}, "complex"),
        ({"f": lambda rows: 1.0, "vectorized": True}, "numbers, one for each point"),
        ({"f": 5}, "must be a function"),
        ({"f": "objectives:sfere"}, "did you mean 'sphere'"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(genegate.InputError, match=message):
        genegate.minimize(**{"f": sphere, "x0": [0, 0], **arguments})


def test_a_search_prints_nothing_writes_nothing_and_imports_nothing_heavy():
    code = (
        "import sys, numpy as np, genegate\n"
        "before = repr(np.random.get_state())\n"
        f"for algo in {STRATEGIES}:\n"
        "    for f in (lambda x: (x**2).sum(), lambda x: 0, lambda x: x[0]):\n"
        "        genegate.minimize(f, [1], algo, budget=2000)\n"
        "        genegate.minimize(f, [1, 2, 3], algo, bounds=(0, 5), budget=1000)\n"
        "assert repr(np.random.get_state()) == before\n"
        "assert not {'jax', 'mujoco', 'matplotlib', 'gymnasium'} & set(sys.modules)\n"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(Path().iterdir())


def test_a_killed_search_resumes_without_repeating_a_finished_call(cli):
    words = ["minimize", f"{objectives.__file__}:logged", "--x0", "-1,2", "--budget", "200"]
    words += ["--workers", "2", "--out", "search", "--json"]
    process = subprocess.Popen([sys.executable, "-m", "genegate", *words])
    while not Path("calls.txt").exists() or len(table()) < 30:
        assert process.poll() is None
        time.sleep(0.05)
    assert "another process" in cli(*words)[2] or process.poll() is not None
    process.kill()
    process.wait()
    time.sleep(0.2)
    record = Path("search/.evaluations.jsonl")
    finished = record.read_text().count("\n")
    Path("calls.txt").write_text("")
    with Path("search/evaluations.csv").open("a") as rows, record.open("a") as lines:
        rows.write("199,0.0,0.0")  # both torn by the kill
        lines.write('{"evaluation":199,"value":0.0')
    resumed = json.loads(cli(*words)[1])
    assert len(Path("calls.txt").read_text().splitlines()) == 200 - finished
    assert sorted(int(row["evaluation"]) for row in table()) == list(range(200))
    assert resumed["x"] == genegate.minimize(sphere, [-1, 2], budget=200).x.tolist()


def test_a_finished_search_can_be_given_more_but_not_changed():
    f = Recorder()
    search = partial(genegate.minimize, f, [0, 0], out="search")
    assert search(budget=50).fun == search(budget=50).fun
    assert search(budget=80).nfev == len(f.points) == 80
    with pytest.raises(genegate.InputError, match="whose seed differs"):
        search(seed=1)
    with pytest.raises(genegate.InputError, match="already holds a run"):
        genegate.train("CartPole-v1", out="search")
    assert len(table()) == 80


def test_named_parameters_and_a_schedule_from_a_file_on_the_command_line(cli):
    Path("es.toml").write_text(
        'algo = "heuristic-es"\nbudget = 5\n[schedule]\nh3 = 0.5\nh1 = 0.1\n'
    )
    params = [
        "--param",
        "rate=1e-6:1e-1:log",
        "--param",
        "stages=1:12:int",
        "--param",
        "temp=250:400",
    ]
    status, out, err = cli(
        "minimize", "objectives:recipe", *params, "--config", "es.toml", "--budget", 300
    )
    expected = genegate.minimize(
        recipe, RECIPE, "heuristic-es", budget=300, schedule="0.5*h3+0.1*h1"
    )
    assert status == 0
    assert f"Lowest of 300 values: {expected.fun}" in out
    assert "stages = 7\n" in out
    assert "300 evaluations" in err


def test_the_command_line_survives_a_function_that_kills_its_process(cli):
    words = ["--x0", "0.1,0", "--bounds", "-5:5", "--sigma", 0.5, "--budget", 20, "--json"]
    assert json.loads(cli("minimize", "objectives:dies", *words)[1])["failures"] > 0
