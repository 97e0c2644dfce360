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
    return float(
        np.mean(
            [
                (1 + np.sign(np.subtract.outer(np.asarray(a), np.asarray(b))).mean()) / 2
                for a, b in samples
            ]
        )
    )


def p_value(samples: Samples) -> float:
    """The two-sided permutation test of `chance_of_beating`, shuffling within each task.

    On one task it is the Mann-Whitney test. It assumes nothing about the scores' distribution.
    """
    by_luck = np.zeros(_PERMUTATIONS)
    for task, (first, second) in enumerate(samples):
        ranks = np.sort(stats.rankdata(np.concatenate([first, second])))
        by_luck += _shuffled_chances(tuple(ranks), np.size(first), task) / len(samples)
    as_far = np.abs(by_luck - 0.5) >= abs(chance_of_beating(samples) - 0.5) - 1e-12
    return float((1 + as_far.sum()) / (1 + _PERMUTATIONS))


def could_be_clear(samples: Samples) -> bool:
    """Whether any scores at all, in these numbers, would pass the test."""
    orders = math.prod(math.comb(np.size(a) + np.size(b), np.size(a)) for a, b in samples)
    return 2 / orders <= ERROR_RATE


@lru_cache(256)
def _shuffled_chances(ranks: tuple[float, ...], count: int, seed: int) -> np.ndarray:
    rows = np.tile(np.array(ranks, np.float32), (_PERMUTATIONS, 1))
    sums = np.random.default_rng(seed).permuted(rows, axis=1)[:, :count].sum(axis=1, dtype=float)
    chances: np.ndarray = (sums - count * (count + 1) / 2) / (count * (len(ranks) - count))
    return chances
