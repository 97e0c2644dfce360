"""The strategies on standard test functions, beside pycma, SciPy and Nevergrad.

Every search starts at the origin with a sigma of 2. Each cell is a median over problems.
"""

import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from benchmarks import harness
from benchmarks.minimize.testfunctions import FUNCTIONS, SIGMA, TARGET, problem

STRATEGIES = ["cma-es", "heuristic-es", "simple-es", "ars", "openai-es"]
PEERS = ["differential_evolution", "nevergrad_default"]
DIMENSIONS = [2, 10, 40]
MOST_EVALUATIONS = 100_000


def ours(algo, name, dimensions, seeds, budget):
    import genegate

    settings = {"sigma": SIGMA, "budget": budget, "target": TARGET}
    found = [
        genegate.minimize(
            problem(name, dimensions, seed), np.zeros(dimensions), algo, seed=seed, **settings
        )
        for seed in range(1, seeds + 1)
    ]
    return {"values": [each.fun for each in found], "evaluations": [each.nfev for each in found]}


def median(contender, measure, name, dimensions, seeds, budget):
    job = "minimize.functions.ours" if contender in STRATEGIES else "minimize.peer_searches.search"
    result = harness.run(
        job, algo=contender, name=name, dimensions=dimensions, seeds=seeds, budget=budget
    )
    return statistics.median(result[measure])


def evaluations_row(name, dimensions):
    seeds = {2: 31, 10: 31, 40: 3}[dimensions]
    counts = [
        median(contender, "evaluations", name, dimensions, seeds, MOST_EVALUATIONS)
        for contender in ("cma-es", "pycma")
    ]
    cells = [f"{count:,.0f}" if count < MOST_EVALUATIONS else "not reached" for count in counts]
    ratio = f"{counts[0] / counts[1]:.2f}" if max(counts) < MOST_EVALUATIONS else ""
    return [name, dimensions, *cells, ratio]


def values_row(name, dimensions):
    budget = 100 * dimensions + 1000
    values = [median(each, "values", name, dimensions, 3, budget) for each in STRATEGIES + PEERS]
    return [name, dimensions, *("0" if value <= TARGET else f"{value:.2g}" for value in values)]


if __name__ == "__main__":
    cells = list(zip(*product(FUNCTIONS, DIMENSIONS), strict=True))
    with ThreadPoolExecutor(2) as threads:
        header = ["Function", "n", "`cma-es`", "pycma", "Ratio"]
        harness.table(header, threads.map(evaluations_row, *cells))
        header = ["Function", "n", *(f"`{algo}`" for algo in STRATEGIES), "SciPy DE", "Nevergrad"]
        harness.table(header, threads.map(values_row, *cells))
