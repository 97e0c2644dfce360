"""What a search has seen, which all its methods share.

A method is a generator. It yields positions [rows, axes], and is sent their `Results`. So methods
chain with `yield from`, and none of them knows who makes the calls, or when the search ends.
"""

import math
from collections import deque
from collections.abc import Generator
from typing import NamedTuple, TypeVar

import numpy as np

from genegate.evolution.domains import Domain

_MOST_KEPT, _MOST_VALUES_KEPT = 1000, 2**20
_CALLS_TO_SETTLE_UNITS = 50


class Sample(NamedTuple):
    """One evaluation."""

    position: np.ndarray
    value: float  # infinite for a failed call
    constraints: np.ndarray
    violation: float  # 0 where it is feasible

    @property
    def standing(self) -> tuple[float, float]:
        """Lower is better: any feasible point beats any other (Deb's rules)."""
        return self.violation, self.value


class Results(NamedTuple):
    """A batch of evaluations. All but the position is infinite for a failed call."""

    positions: np.ndarray
    values: np.ndarray
    constraints: np.ndarray  # [rows, constraints]
    violations: np.ndarray

    def row(self, index: int) -> Sample:
        value, violation = float(self.values[index]), float(self.violations[index])
        return Sample(self.positions[index].copy(), value, self.constraints[index], violation)

    def order(self) -> np.ndarray:
        """The rows' indices, best first."""
        return np.lexsort((self.values, self.violations))


Returned = TypeVar("Returned")
Method = Generator[np.ndarray, Results, Returned]


class Archive:
    def __init__(self, domain: Domain, budget: int, noisy: bool) -> None:
        self.domain, self.budget, self.noisy = domain, budget, noisy
        self.evaluations = 0
        self.best = Sample(domain.start, math.inf, np.empty(0), math.inf)
        self.sigma = 1.0  # for the record: the present steps' size, as a multiple of the first
        # For a noisy search.
        self.finalists: list[np.ndarray] = []  # what its method believes best, likeliest first
        self.reserved = 0  # calls at the end of the budget that are not for searching
        self.estimating = False  # whether calls are now repeats that measure the result
        self._units = np.empty(0)  # each constraint's size
        self._lowest, self._highest = math.inf, -math.inf
        self._batches: deque[Results] = deque()
        self._kept, self._room = 0, min(_MOST_KEPT, _MOST_VALUES_KEPT // len(domain.start))

    @property
    def remaining(self) -> int:
        return self.budget - self.reserved - self.evaluations

    def add(self, positions: np.ndarray, values: np.ndarray, constraints: np.ndarray) -> Results:
        """A value that is not finite is a failure. If all are, `constraints` may lack columns."""
        worked = np.isfinite(values)
        if constraints.shape[1] or len(self._units):
            results = self._with_constraints(positions, values, constraints, worked)
            at = results.order()[0]
        elif worked.all():  # the usual, quickly
            results = Results(positions, values, constraints, np.zeros(len(values)))
            at = values.argmin()
        else:
            violations = np.where(worked, 0, np.inf)
            results = Results(positions, np.where(worked, values, np.inf), constraints, violations)
            at = results.values.argmin()
        if (results.violations[at], results.values[at]) < self.best.standing:
            self.best = results.row(at)
        self.evaluations += len(values)
        self._batches.append(results)
        self._kept += len(values)
        while len(self._batches) > 1 and self._kept - len(self._batches[0].values) >= self._room:
            self._kept -= len(self._batches.popleft().values)
        return results

    def recent(self) -> Results:
        """The latest thousand evaluations or so, as one batch."""
        batches = [
            each._replace(constraints=self._widened(each.constraints)) for each in self._batches
        ]
        seen = Results(*map(np.concatenate, zip(*batches, strict=True)))
        violations = np.where(np.isinf(seen.values), np.inf, self.violations(seen.constraints))
        return seen._replace(violations=violations)

    def violations(self, constraints: np.ndarray) -> np.ndarray:
        """The sum of each row's excesses, in units that no constraint's scale affects."""
        sums: np.ndarray = (constraints.clip(0) / np.where(self._units, self._units, 1)).sum(
            axis=-1
        )
        return sums

    def losses(self, results: Results) -> np.ndarray:
        """For a method that knows no constraints. An infeasible point ranks after all others."""
        if self._lowest == math.inf:
            return results.values
        spread = self._highest - self._lowest or abs(self._highest) or 1.0
        with np.errstate(over="ignore"):  # an infinite loss ranks last too
            penalised = self._highest + spread * (1 + np.log1p(results.violations))
        return np.where(results.violations > 0, penalised, results.values)

    def _with_constraints(
        self, positions: np.ndarray, values: np.ndarray, constraints: np.ndarray, worked: np.ndarray
    ) -> Results:
        if not len(self._units):
            self._units = np.zeros(constraints.shape[1])
        constraints = self._widened(constraints)
        worked = worked & np.isfinite(constraints).all(axis=1)
        sizes = np.maximum(self._units, np.abs(constraints[worked]).max(axis=0, initial=0))
        is_settled = (self._units > 0) & (self.evaluations > _CALLS_TO_SETTLE_UNITS)
        self._units = np.where(is_settled, self._units, sizes)
        if 0 < self.best.violation < math.inf:
            self.best = self.best._replace(violation=float(self.violations(self.best.constraints)))
        self._lowest = float(values[worked].min(initial=self._lowest))
        self._highest = float(values[worked].max(initial=self._highest))
        values, constraints = (
            np.where(worked, values, np.inf),
            np.where(worked[:, None], constraints, np.inf),
        )
        return Results(positions, values, constraints, self.violations(constraints))

    def _widened(self, constraints: np.ndarray) -> np.ndarray:
        """With columns, which a batch lacks if all its calls failed."""
        if constraints.shape[1]:
            return constraints
        return np.full((len(constraints), len(self._units)), np.inf)
