"""The ask/tell interface. Strategies minimise, and know only vectors and losses."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from genegate.errors import InputError
from genegate.evolution.populations import Population
from genegate.state import Stateful


class Strategy(Stateful, ABC):
    """Call `ask` and `tell` in turn."""

    centre: np.ndarray  # the current estimate of the minimum
    sigma: float  # the standard deviation of the latest candidates

    def __init__(self, budget: int | None) -> None:
        self.generation = 0
        self.evaluations = 0
        self._budget = budget
        self._asked: Population | None = None

    def ask(self) -> np.ndarray:
        """The next generation's candidates, one in each row."""
        return self.propose().vectors()

    def propose(self, progress: float | None = None) -> Population:
        """`ask`, in the form that is sent to workers.

        `progress` runs from 0 to 1, and is by default the share of the budget that is spent.
        """
        if self._asked is None:
            if progress is None:
                progress = self.evaluations / self._budget if self._budget else 0.0
            self._asked = self._sample(min(progress, 1.0))
        return self._asked

    def tell(self, losses: ArrayLike) -> None:
        """Learn from a loss for each candidate. One that is NaN or infinite ranks last."""
        if self._asked is None:
            raise InputError("call ask before each tell")
        values = np.asarray(losses, dtype=np.float64)
        if values.shape != (len(self._asked),):
            raise InputError(
                f"tell takes {len(self._asked)} losses, one a candidate, not shape {values.shape}"
            )
        self._learn(np.where(np.isfinite(values), values, np.inf))
        self.generation += 1
        self.evaluations += len(values)
        self._asked = None

    @abstractmethod
    def _sample(self, progress: float) -> Population: ...

    @abstractmethod
    def _learn(self, losses: np.ndarray) -> None: ...
