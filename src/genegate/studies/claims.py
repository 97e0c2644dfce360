"""Judging a paper's claim by a 95% interval: held, did not hold, or too close to tell."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from genegate.reporting.progress import number

HELD, FAILED, UNCLEAR = "held", "did not hold", "too close to tell"
Scores = Sequence[float]


class Gain(NamedTuple):
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, first: Scores, second: Scores) -> "Gain":
        """The first's mean less the second's, with Welch's interval."""
        if min(len(first), len(second)) < 2:
            known = len(first) and len(second)
            return cls(
                float(np.mean(first) - np.mean(second)) if known else math.nan, -math.inf, math.inf
            )
        mean = float(np.mean(first) - np.mean(second))
        errors = np.array([np.var(scores, ddof=1) / len(scores) for scores in (first, second)])
        if not errors.any():
            return cls(mean, mean, mean)
        freedom = errors.sum() ** 2 / (errors**2 / [len(first) - 1, len(second) - 1]).sum()
        margin = float(stats.t.ppf(0.975, freedom) * math.sqrt(errors.sum()))
        return cls(mean, mean - margin, mean + margin)

    def above(self, or_equal: bool = False) -> str:
        """The verdict on the claim that the gain is positive."""
        if self.low > 0 or (or_equal and self.low == 0):
            return HELD
        return FAILED if self.high <= 0 else UNCLEAR

    def below(self, or_equal: bool = False) -> str:
        return Gain(-self.mean, -self.high, -self.low).above(or_equal)

    def __str__(self) -> str:
        if math.isinf(self.low):
            return f"{number(self.mean)} (too few seeds)"
        return f"{number(self.mean)} ({number(self.low)} to {number(self.high)})"


def mean_and_range(scores: Scores) -> str:
    if len(scores) < 2:
        return number(scores[0] if scores else None)
    return f"{number(np.mean(scores))} ({number(min(scores))} to {number(max(scores))})"
