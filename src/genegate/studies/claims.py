"""Judging a paper's claim by a 95% interval: held, did not hold, or too close to tell."""

import math
import warnings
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
        # SciPy warns of lost precision where every seed has the same score, as on a solved task.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
        return cls(float(np.mean(first) - np.mean(second)), float(low), float(high))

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
