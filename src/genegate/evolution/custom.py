"""A user's own strategy, with the checks and the checkpoints that genegate's have."""

from typing import Any

import numpy as np

from genegate.errors import InputError, RunError
from genegate.evolution.populations import Listed
from genegate.evolution.strategy import CheckedStrategy, Strategy
from genegate.state import State


class CustomStrategy(CheckedStrategy):
    """Its attributes are unknown, so it is restored by being told its past again."""

    def __init__(
        self,
        kind: type[Strategy],
        centre: np.ndarray,
        sigma: float,
        rng: np.random.Generator,
        population: int,
    ) -> None:
        super().__init__(centre, sigma, rng, population)
        self._kind, self._start = kind, centre
        self._first_rng_state = rng.bit_generator.state
        self._own = self._call(kind, centre.copy(), sigma, rng, population)
        self._told: list[np.ndarray] = []

    def state(self) -> State:
        sizes, losses = [*map(len, self._told)], np.concatenate([[], *self._told])
        return {"start": self._start, "sizes": sizes, "losses": losses, "centre": self.centre}

    def restore(self, state: State) -> None:
        self._start = state["start"]
        self.rng.bit_generator.state = self._first_rng_state
        self._own = self._call(
            self._kind, self._start.copy(), self.sigma, self.rng, self.population
        )
        self.centre = self._start
        for losses in np.split(state["losses"], np.cumsum(state["sizes"]))[:-1]:
            self.propose()
            self.tell(losses)
        if not np.array_equal(self.centre, state["centre"]):
            raise InputError(
                f"{self._kind.__name__} does not repeat its past, so it cannot be resumed: it has "
                "changed, or draws randomness from elsewhere than its rng; init can go on from here"
            )

    def _sample(self, progress: float) -> Listed:
        rows = np.array(self._call(self._own.ask), np.float64)
        if rows.shape[1:] != self._start.shape or not (len(rows) and np.isfinite(rows).all()):
            raise InputError(
                f"{self._kind.__name__}.ask must return finite rows of {len(self._start):,} "
                f"values, and gave shape {rows.shape}"
            )
        return Listed(rows)

    def _learn(self, losses: np.ndarray) -> None:
        own = self._own
        self._told.append(losses)
        self._call(own.tell, losses.copy())
        own.generation, own.evaluations = self.generation + 1, self.evaluations + len(losses)
        self.centre, self.sigma = np.array(own.centre, np.float64), float(np.mean(own.sigma))
        if self.centre.shape != self._start.shape or not np.isfinite(self.centre).all():
            raise RunError(f"{self._kind.__name__}.centre is no finite vector of its first size")

    def _call(self, function: Any, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as cause:
            raise RunError.caused_by(cause, self._kind.__name__) from None
