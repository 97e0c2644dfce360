"""`minimize` on COCO's BBOB suite, beside restarted SLSQP and pycma. Needs `coco-experiment`.

    python -m benchmarks.minimize.bbob [METHOD...]

Each search starts at a random point of [-4, 4]^n. It scores the share of 51 targets, from 100 to
1e-8 above the optimum, that it reaches. `auto` was tuned on instances from 101.
"""

import sys
import warnings
from contextlib import suppress

import cocoex
import numpy as np

from benchmarks.saved import Saved

TARGETS = np.logspace(2, -8, 51)
CALLS_PER_DIMENSION = (20, 100, 1000)
DIMENSIONS, FUNCTIONS, INSTANCES = (5, 10, 20), range(1, 25), range(1, 6)


class Finished(BaseException):
    """Stops a search at its budget, or at the last target."""


def slsqp(f, starts, budget, seed):
    from scipy import optimize

    while True:
        start = starts()
        options = {"ftol": 1e-11, "maxiter": budget}
        optimize.minimize(f, start, method="SLSQP", bounds=[(-5, 5)] * len(start), options=options)


def pycma(f, starts, budget, seed):
    import cma

    cma.fmin2(f, starts, 2, {"seed": seed, "verbose": -9}, restarts=20)


def auto(f, starts, budget, seed):
    import genegate

    genegate.minimize(f, starts(), bounds=(-5, 5), budget=budget, seed=seed)


def gaps(method, dimensions, function, instance, budget):
    """How far above the optimum each call was."""
    problem = cocoex.BareProblem("bbob", function, dimensions, instance)
    optimum, seen = problem.best_value(), []
    seed = 10_000 * instance + 100 * function + dimensions
    rng = np.random.default_rng(seed)

    def f(x):
        value = problem(x)
        seen.append(value - optimum)
        if len(seen) == budget or seen[-1] <= TARGETS[-1]:
            raise Finished
        return value

    with suppress(Finished), warnings.catch_warnings(action="ignore"):
        globals()[method](f, lambda: rng.uniform(-4, 4, dimensions), budget, seed)
    return seen


def targets_reached(method, dimensions, function, instance):
    budgets = [calls * dimensions for calls in CALLS_PER_DIMENSION]
    if method == "auto":  # it plans for its budget, where the others only stop at it
        runs = [gaps(method, dimensions, function, instance, budget) for budget in budgets]
    else:
        longest = gaps(method, dimensions, function, instance, budgets[-1])
        runs = [longest[:budget] for budget in budgets]
    return [np.count_nonzero(min(run) <= TARGETS) for run in runs]


if __name__ == "__main__":
    budgets = [f"{calls}n" for calls in CALLS_PER_DIMENSION]
    saved = Saved(
        __file__, "bbob.csv", ["method", "dimensions", "function", "instance", *budgets], 4
    )
    print("n", "method", *budgets, sep="\t")
    for n in DIMENSIONS:
        for method in sys.argv[1:] or ["auto", "slsqp", "pycma"]:
            rows = [
                saved.row(targets_reached, method, n, f, i) for f in FUNCTIONS for i in INSTANCES
            ]
            shares = np.mean(rows, axis=0) / len(TARGETS)
            print(n, method, *(f"{share:.3f}" for share in shares), sep="\t", flush=True)
