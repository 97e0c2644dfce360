"""Statistics for a few runs whose scores are far from normal. Each takes one score a seed."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

ERROR_RATE = 0.05
FEWEST_FOR_AN_INTERVAL = 5
_RESAMPLES = 10_000
_PERMUTATIONS = 20_000
# Past either, counting every order would take longer than a report should.
_MOST_SCORES_TO_COUNT = 100  # on one task
_MOST_SUMS_TO_COUNT = 50_000

Samples = Sequence[tuple[ArrayLike, ArrayLike]]  # for each task, two algorithms' scores


def interquartile_mean(scores: ArrayLike) -> float:
    """The mean, without the lowest and the highest quarter of the scores, rounded down."""
    return float(stats.trim_mean(scores, 0.25))


def bootstrap_interval(scores: ArrayLike) -> tuple[float, float] | None:
    """A 95% interval for the interquartile mean, or None if there are too few scores.

    Plain percentiles are too narrow on small samples, so they are widened as Student's t is.
    """
    scores = np.sort(scores)
    count = len(scores)
    if count < FEWEST_FOR_AN_INTERVAL:
        return None
    resamples = np.random.default_rng(0).choice(scores, (_RESAMPLES, count))
    tail = stats.norm.cdf(math.sqrt(count / (count - 1)) * stats.t.ppf(ERROR_RATE / 2, count - 1))
    low, high = np.quantile(stats.trim_mean(resamples, 0.25, axis=1), [tail, 1 - tail])
    return float(low), float(high)


def chance_of_beating(samples: Samples) -> float:
    """How often a run of the first scores above one of the second, ties counting a half."""
    return float(np.mean([_half_wins(a, b) / _most_half_wins(a, b) for a, b in samples]))


def p_value(samples: Samples) -> float:
    """The two-sided permutation test of `chance_of_beating`, shuffling within each task.

    On one task it is the Mann-Whitney test. It assumes nothing about the scores' distribution.
    It is exact, ties included, unless there are so many runs that orders must be sampled.
    """
    # Every task's chance is a whole number of parts, if a certain win has this many.
    parts = math.lcm(*(_most_half_wins(a, b) for a, b in samples))
    most_scores = max(np.size(a) + np.size(b) for a, b in samples)
    if most_scores > _MOST_SCORES_TO_COUNT or parts * len(samples) > _MOST_SUMS_TO_COUNT:
        return _sampled_p_value(samples)
    by_luck, observed = np.ones(1), 0
    for first, second in samples:
        weight = parts // _most_half_wins(first, second)
        own = np.zeros(parts + 1)
        own[::weight] = _half_wins_by_luck(_ranks(first, second), np.size(first))
        by_luck = np.convolve(by_luck, own)
        observed += weight * _half_wins(first, second)
    distances = np.abs(np.arange(len(by_luck)) - parts * len(samples) // 2)
    return float(by_luck[distances >= distances[observed]].sum() / by_luck.sum())


def could_be_clear(samples: Samples) -> bool:
    """Whether any scores at all, in these numbers, would pass the test."""
    orders = math.prod(math.comb(np.size(a) + np.size(b), np.size(a)) for a, b in samples)
    return 2 / orders <= ERROR_RATE


def _half_wins(first: ArrayLike, second: ArrayLike) -> int:
    """Over all pairs of runs: two for a win of the first, and one for a tie."""
    column = np.asarray(first)[:, None]
    return int(np.sum(column > np.asarray(second)) + np.sum(column >= np.asarray(second)))


def _most_half_wins(first: ArrayLike, second: ArrayLike) -> int:
    return 2 * np.size(first) * np.size(second)


def _ranks(first: ArrayLike, second: ArrayLike) -> tuple[float, ...]:
    return tuple(np.sort(stats.rankdata(np.concatenate([first, second]))))


@lru_cache(256)
def _half_wins_by_luck(ranks: tuple[float, ...], count: int) -> np.ndarray:
    """The probability of each number of half wins, for `count` runs drawn from these ranks.

    SciPy's exact Mann-Whitney test gives only a p-value, and does not allow for ties.
    """
    fewest, most = count * (count + 1), count * (2 * len(ranks) - count + 1)
    ways = np.zeros((count + 1, most + 1))  # by how many are drawn, and their doubled ranks' sum
    ways[0, 0] = 1
    for doubled in (round(2 * rank) for rank in ranks):
        ways[1:, doubled:] += ways[:-1, :-doubled]
    probabilities: np.ndarray = ways[count, fewest:] / ways[count].sum()
    return probabilities


def _sampled_p_value(samples: Samples) -> float:
    by_luck = np.zeros(_PERMUTATIONS)
    for task, (first, second) in enumerate(samples):
        by_luck += _shuffled_chances(_ranks(first, second), np.size(first), task) / len(samples)
    as_far = np.abs(by_luck - 0.5) >= abs(chance_of_beating(samples) - 0.5) - 1e-12
    return float((1 + as_far.sum()) / (1 + _PERMUTATIONS))


@lru_cache(256)
def _shuffled_chances(ranks: tuple[float, ...], count: int, seed: int) -> np.ndarray:
    rows = np.tile(np.array(ranks, np.float32), (_PERMUTATIONS, 1))
    sums = np.random.default_rng(seed).permuted(rows, axis=1)[:, :count].sum(axis=1, dtype=float)
    chances: np.ndarray = (sums - count * (count + 1) / 2) / (count * (len(ranks) - count))
    return chances
