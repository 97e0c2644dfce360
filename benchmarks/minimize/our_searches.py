"""The cost of the strategies and of `minimize` themselves."""

import statistics
import time
import timeit
import tracemalloc
from functools import partial

import cma
import numpy as np

import genegate
from benchmarks.minimize.testfunctions import SIGMA, problem
from genegate.evolution.cmaes import BOLD_OPTIONS


def generation(algo, dimensions):
    start, losses = np.zeros(dimensions), np.random.default_rng(0).random
    if algo == "pycma":
        search = cma.CMAEvolutionStrategy(start, 1, {"popsize": 24, "verbose": -9})
    else:
        search = genegate.strategy(algo, start, budget=10**6, population=24)

    def one():
        points = search.ask()
        search.tell(*([points] if algo == "pycma" else []), losses(len(points)).tolist())

    count = max(5, 100_000 // dimensions)
    seconds = timeit.timeit(one, number=count) / count
    tracemalloc.start()
    one()
    return {"seconds": seconds, "bytes": tracemalloc.get_traced_memory()[1]}


def _ratio(first, second, repeats):
    times = ((timeit.timeit(each, number=1) for each in (first, second)) for _ in range(repeats))
    return {"ratio": statistics.median(a / b for a, b in times)}


def overhead(dimensions, same, budget=2000):
    f, start = problem("rosenbrock", dimensions, 0), np.zeros(dimensions)

    def theirs():
        options = {"seed": 1, "verbose": -9, "maxfevals": budget} | (BOLD_OPTIONS if same else {})
        cma.CMAEvolutionStrategy(start, SIGMA, options).optimize(f)

    ours = partial(genegate.minimize, f, start, "cma-es", sigma=SIGMA, budget=budget)
    return _ratio(ours, theirs, 11)


def parallel():
    def slow(x):
        until = time.process_time() + 0.05
        while time.process_time() < until:
            pass
        return x @ x

    def search(workers):
        return lambda: genegate.minimize(slow, np.ones(10), "cma-es", budget=300, workers=workers)

    return _ratio(search(2), search(1), 1)


def cheap(algo, budget):
    """Seconds for `budget` evaluations of a function that costs about a microsecond."""

    def f(x):
        return x @ x + noise()  # so that none converges

    noise, start, started = np.random.default_rng(0).random, np.ones(10), time.perf_counter()
    if algo == "pycma":
        cma.fmin2(f, start, SIGMA, {"seed": 1, "verbose": -9, "maxfevals": budget}, restarts=99)
    else:
        genegate.minimize(f, start, algo, sigma=SIGMA, budget=budget)
    return {"seconds": time.perf_counter() - started}
