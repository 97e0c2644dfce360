"""The verdict's statistics, against SciPy, worked examples and simulated scores."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from genegate.reporting import statistics
from genegate.reporting.verdict import rank

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "solved or stuck": lambda rng, n: rng.choice([100.0, 500.0], n),
}


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert statistics.interquartile_mean([1000, 1, 2, 3, 4, 7, -50, 8]) == (2 + 3 + 4 + 7) / 4
    assert statistics.interquartile_mean([1, 2, 9]) == 4


def test_the_chance_of_beating_counts_pairs_and_weighs_tasks_equally():
    first = [3, 5], [1, 3, 9]  # wins 1 + 1/2 + 0 + 1 + 1 + 0 of 6
    assert statistics.chance_of_beating([first]) == pytest.approx(3.5 / 6)
    assert statistics.chance_of_beating([first, ([0], [1])]) == pytest.approx(3.5 / 12)


@pytest.mark.parametrize("sizes", [(3, 3), (5, 5), (4, 7), (10, 10), (1, 6), (30, 40)])
def test_the_p_value_is_scipys_exact_one(sizes):
    rng = np.random.default_rng(sizes)
    first, second = rng.normal(1, 1, sizes[0]), rng.normal(0, 1, sizes[1])
    exact = stats.mannwhitneyu(first, second, method="exact").pvalue
    assert statistics.p_value([(first, second)]) == pytest.approx(exact)


def test_tasks_add_their_evidence():
    # Each sweep of 3 against 3 is one order in 20, and either side could have made both.
    sweep = [4, 5, 6], [1, 2, 3]
    assert statistics.p_value([sweep, sweep]) == pytest.approx(2 / 400)


@pytest.mark.parametrize(
    "samples",
    [
        [([5, 5, 5, 1], [5, 1, 1, 0, 1])],
        [([3, 4, -np.inf], [-np.inf, -np.inf, 1, 2])],
        [([2, 3], [1, 2, 0]), ([7, 5, 5], [5, 1, 6]), ([1], [0, 2])],
    ],
)
def test_the_p_value_counts_every_order_with_ties_failures_and_unequal_tasks(samples):
    def splits(scores, count):
        for drawn in map(list, combinations(range(len(scores)), count)):
            yield np.take(scores, drawn), np.delete(scores, drawn)

    orders = product(*(splits(a + b, len(a)) for a, b in samples))
    distances = np.array([abs(statistics.chance_of_beating(order) - 0.5) for order in orders])
    as_far = distances >= abs(statistics.chance_of_beating(samples) - 0.5) - 1e-12
    assert statistics.p_value(samples) == pytest.approx(as_far.mean())


def test_too_many_orders_to_count_are_sampled():
    first, second = np.random.default_rng(0).normal([[0.2], [0]], 1, (2, 80))
    theirs = stats.mannwhitneyu(first, second).pvalue
    assert statistics.p_value([(first, second)]) == pytest.approx(theirs, abs=0.01)


def test_the_interval_is_scipys_bootstrap_widened_for_few_scores():
    scores = np.random.default_rng(0).normal(size=200)
    theirs = stats.bootstrap(
        (scores,), lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=0
    )
    assert statistics.bootstrap_interval(scores) == pytest.approx(
        tuple(theirs.confidence_interval), abs=0.01
    )
    assert statistics.bootstrap_interval(scores[:4]) is None


@pytest.mark.parametrize("seeds", [5, 10])
def test_the_interval_covers_the_truth(seeds):
    rng = np.random.default_rng(seeds)
    intervals = [statistics.bootstrap_interval(rng.normal(size=seeds)) for _ in range(300)]
    assert np.mean([low < 0 < high for low, high in intervals]) >= 0.91


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("seeds", "names"), [(3, "ab"), (5, "ab"), (10, "ab"), (5, "abc")])
def test_an_algorithm_rarely_beats_itself(shape, seeds, names):
    rng = np.random.default_rng(0)
    trials = ([{name: SHAPES[shape](rng, seeds) for name in names}] for _ in range(1000))
    assert np.mean([rank(scores)[0] is not None for scores in trials]) <= statistics.ERROR_RATE


@pytest.mark.parametrize(
    ("scores", "summary"),
    [
        ({"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]}, "b wins."),
        (
            {"a": [1, 2, 3], "b": [5, 6, 7]},
            "No clear difference between b and a: too few seeds to tell.",
        ),
        ({"a": [5] * 9, "b": [5] * 9}, "No clear difference between a and b."),
        (
            {"a": [5, 6, 7, 9], "b": [0] * 4, "c": [4, 5, 8, 6]},
            "No clear difference between a and c.",
        ),
        (
            {"a": [0, 9, 9, 9], "b": [5, 6, 7, 8], "c": [1, 2, 3, 4]},  # b clearly beats c
            "No clear difference between a and any of b, c.",
        ),
        (
            # b has the best average chance, and a clearly beats it.
            {"a": [0] * 10 + [9] * 30, "b": [5] * 40, "c": [2] * 40, "d": [1] * 40, "e": [1] * 40},
            "a wins.",
        ),
    ],
)
def test_the_summary(scores, summary):
    assert rank([scores])[1] == summary
