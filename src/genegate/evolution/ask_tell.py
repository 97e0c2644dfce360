"""Ask and tell within bounds, over named parameters, or with `auto`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from genegate.errors import InputError
from genegate.evolution.domains import Domain
from genegate.evolution.searcher import Searcher
from genegate.evolution.strategy import Strategy, checked_losses


class DomainStrategy(Strategy):
    """Its candidates, and `centre`, are as a function takes them: vectors, or dicts.

    `centre` is the best feasible candidate so far or, with noise, the one that it believes best.
    """

    def __init__(self, domain: Domain, searcher: Searcher, rng: np.random.Generator) -> None:
        self._domain, self._searcher = domain, searcher
        self._was_asked = False
        self._constraint_count: int | None = None
        super().__init__(domain.start, 1.0, rng, 0)
        self._prepare()

    def ask(self) -> Any:
        """An array with a candidate in each row or, for named parameters, a list of dicts."""
        self._was_asked = True
        candidates = [self._domain.argument(point) for point in self._points]
        return candidates if isinstance(candidates[0], dict) else np.array(candidates)

    def tell(self, losses: ArrayLike, constraints: ArrayLike | None = None) -> None:
        """`constraints` has a number, or a row, for each candidate, and holds at 0 or less."""
        values = checked_losses(losses, self.population if self._was_asked else None)
        self._searcher.tell(values, self._checked_constraints(constraints, len(values)))
        self.generation += 1
        self.evaluations += len(values)
        self._was_asked = False
        self._prepare()

    def _prepare(self) -> None:
        """Now and not at `ask`, as a method learns from a batch only when it plans the next."""
        searcher = self._searcher
        if self.evaluations >= searcher.archive.budget:  # the caller may go on
            searcher.archive.budget = 2 * self.evaluations
        self._points = searcher.ask()
        self.centre = self._domain.argument(searcher.recommended)
        self.population, self.sigma = len(self._points), searcher.archive.sigma

    def _checked_constraints(self, given: ArrayLike | None, rows: int) -> np.ndarray:
        table = np.empty((rows, 0)) if given is None else np.array(given, ndmin=1)
        if table.dtype.kind not in "iuf" or table.ndim > 2 or len(table) != rows:
            raise InputError(
                f"constraints must be a number, or a row of them, for each of {rows} candidates"
            )
        table = table.astype(float).reshape(rows, table.size // rows)
        if self._constraint_count not in (None, table.shape[1]):
            raise InputError(
                f"tell was given {table.shape[1]} constraints for each candidate, "
                f"and {self._constraint_count} before"
            )
        self._constraint_count = table.shape[1]
        return table
