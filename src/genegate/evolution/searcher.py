"""A method behind ask and tell, in the points of its domain."""

from collections.abc import Callable

import numpy as np

from genegate.evolution.archive import Archive, Method, Results
from genegate.evolution.domains import Domain
from genegate.evolution.repeats import reserve_of, with_repeats

Begin = Callable[[Archive], Method[None]]  # makes a method that never ends


class Searcher:
    """If it is `noisy` and `measures`, the end of its budget goes to repeats of its result."""

    def __init__(
        self, domain: Domain, begin: Begin, budget: int, noisy: bool, measures: bool = True
    ) -> None:
        self._measures = noisy and measures
        self.archive = Archive(domain, budget, noisy)
        self._domain, self._begin = domain, begin
        self._method: Method[None] | None = None
        self._results: Results | None = None

    def ask(self) -> np.ndarray:
        """The next batch of points [rows, variables]."""
        if self._method is None or self._results is None:
            self.archive.reserved = reserve_of(self.archive.budget) if self._measures else 0
            method = self._begin(self.archive)
            self._method = with_repeats(self.archive, method) if self._measures else method
            self._positions = next(self._method)
        else:
            self._positions = self._method.send(self._results)
        return self._domain.points(self._positions)

    def tell(self, values: np.ndarray, constraints: np.ndarray) -> None:
        """A value for each point, which is NaN for a failure, and constraints [rows, any]."""
        self._results = self.archive.add(self._positions, values, constraints)

    def adopt(self, points: np.ndarray, estimating: bool) -> None:
        """Take these points in place of those asked for. The method then begins again."""
        self._positions, self._method = self._domain.positions(points), None
        self.archive.estimating = estimating
        if estimating:
            self.archive.finalists = [self._positions[-1]]

    def wind_down(self) -> None:
        """Cut the budget to what a noisy search needs to measure its result."""
        archive = self.archive
        repeats = max(reserve_of(archive.evaluations), 2)
        archive.budget = min(archive.budget, archive.evaluations + repeats)
        archive.reserved = archive.budget - archive.evaluations

    @property
    def recommended(self) -> np.ndarray:
        """The point that it takes for the best so far."""
        archive = self.archive
        position = archive.finalists[0] if archive.finalists else archive.best.position
        point: np.ndarray = self._domain.points(position[None])[0]
        return point

    def random_point(self, seed: int) -> np.ndarray:
        box = self.archive.domain.box(self.archive.best.position)
        low, high = (np.nan_to_num(end) / 2 for end in box)
        position = 2 * np.random.default_rng(seed).uniform(low, high)
        point: np.ndarray = self._domain.points(position[None])[0]
        return point
