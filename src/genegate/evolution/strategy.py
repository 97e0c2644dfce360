"""The ask/tell interface. Strategies minimise, and know only vectors and losses."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from genegate.errors import InputError
from genegate.evolution.populations import Population
from genegate.state import Stateful


class Strategy(ABC):
    """Call `ask` and `tell` in turn.

    A subclass of your own can be the `algo` of `train` and `minimize`. It keeps `centre` at its
    estimate of the minimum, and draws its randomness from `rng` alone, so that it can be resumed.
    """

    def __init__(
        self, centre: np.ndarray, sigma: float, rng: np.random.Generator, population: int
    ) -> None:
        self.centre, self.sigma = centre, sigma
        self.rng, self.population = rng, population
        self.generation = self.evaluations = 0  # told so far

    @abstractmethod
    def ask(self) -> np.ndarray:
        """The next generation's candidates, one in each row."""

    @abstractmethod
    def tell(self, losses: ArrayLike) -> None:
        """Learn from a loss for each candidate. One that is NaN or infinite ranks last."""


class CheckedStrategy(Strategy, Stateful):
    """Counts generations, checks what it is told, and can be saved."""

    _budget: int | None = None
    _asked: Population | None = None

    def ask(self) -> np.ndarray:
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
        values = checked_losses(losses, None if self._asked is None else len(self._asked))
        self._learn(values)
        self.generation += 1
        self.evaluations += len(values)
        self._asked = None

    @abstractmethod
    def _sample(self, progress: float) -> Population: ...

    @abstractmethod
    def _learn(self, losses: np.ndarray) -> None: ...


def checked_losses(losses: ArrayLike, asked: int | None) -> np.ndarray:
    """A loss for each of `asked` candidates, which is infinite for a failure."""
    if asked is None:
        raise InputError("call ask before each tell")
    masked = hasattr(losses, "mask")
    values = np.ma.array(losses, float).filled(np.nan) if masked else np.asarray(losses, float)
    if values.shape != (asked,):
        raise InputError(f"tell takes {asked} losses, one a candidate, not shape {values.shape}")
    return np.where(np.isfinite(values), values, np.inf)
