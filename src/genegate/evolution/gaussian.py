"""Strategies that sample one round Gaussian, at a cost linear in the dimension.

Simple ES, heuristic ES, ARS and OpenAI-ES are all `GaussianES`. They differ in their `Move`,
and in whether a schedule changes sigma.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from genegate.evolution.populations import Perturbed
from genegate.evolution.schedules import SigmaSchedule
from genegate.evolution.strategy import CheckedStrategy
from genegate.evolution.weighting import failures_last
from genegate.state import Stateful, keys


class Move(Stateful, ABC):
    mirrored: bool  # whether candidates come in opposite pairs

    @abstractmethod
    def needs_centre(self, noisy: bool, known: bool) -> bool:
        """Whether to score the centre too. `known`: it has a loss from an earlier generation."""

    @abstractmethod
    def __call__(
        self, offsets: np.ndarray, losses: np.ndarray, centre_loss: float | None
    ) -> tuple[np.ndarray | None, float]:
        """The centre's step in sigmas, if any, and the loss that the search now stands at."""


class KeepBest(Move):
    mirrored = False

    def needs_centre(self, noisy: bool, known: bool) -> bool:
        # A lucky score would otherwise hold the centre for ever.
        return noisy or not known

    def __call__(
        self, offsets: np.ndarray, losses: np.ndarray, centre_loss: float | None
    ) -> tuple[np.ndarray | None, float]:
        assert centre_loss is not None
        best = losses.argmin()
        if losses[best] <= centre_loss and losses[best] < math.inf:  # a tie crosses a plateau
            return offsets[best], losses[best]
        return None, centre_loss


class WeightedStep(Move):
    CHECKPOINT = keys(optimiser="_optimiser")

    def __init__(
        self,
        weigh: Callable[[np.ndarray], np.ndarray],
        step_size: float,
        mirrored: bool,
        optimiser: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self._weigh = weigh
        self._step_size = step_size
        self._optimiser = optimiser
        self.mirrored = mirrored

    def needs_centre(self, noisy: bool, known: bool) -> bool:
        # The step does not use it, but it is usually better than any candidate, and an exact
        # search returns only a point that it has seen.
        return not noisy

    def __call__(
        self, offsets: np.ndarray, losses: np.ndarray, centre_loss: float | None
    ) -> tuple[np.ndarray | None, float]:
        weights = self._weigh(failures_last(losses)).astype(np.float32)
        # einsum sums in one order, whatever threads the BLAS library has.
        direction = np.einsum("k,kn->n", weights, offsets).astype(np.float64)
        if self._optimiser is not None:
            direction = self._optimiser(direction)
        return self._step_size * direction, losses.mean() if centre_loss is None else centre_loss


class Adam(Stateful):
    """In NumPy, because Optax would bring JAX into every `minimize`."""

    CHECKPOINT = keys(mean="_mean", square="_square", steps="_steps")

    def __init__(self, dimensions: int) -> None:
        self._mean, self._square = np.zeros((2, dimensions))
        self._steps = 0

    def __call__(self, direction: np.ndarray) -> np.ndarray:
        self._steps += 1
        self._mean += 0.1 * (direction - self._mean)
        self._square += 0.001 * (direction**2 - self._square)
        mean, square = self._mean / (1 - 0.9**self._steps), self._square / (1 - 0.999**self._steps)
        step: np.ndarray = mean / (np.sqrt(square) + 1e-8)
        return step


class GaussianES(CheckedStrategy):
    CHECKPOINT = keys(
        generation="generation",
        evaluations="evaluations",
        centre="centre",
        sigma="sigma",
        rng="rng",
        move="_move",
        schedule="_schedule",
        loss="_loss",
    )

    def __init__(
        self,
        centre: np.ndarray,
        sigma: float,
        rng: np.random.Generator,
        population: int,
        move: Move,
        schedule: SigmaSchedule | None,
        budget: int | None,
        noisy: bool,
    ) -> None:
        super().__init__(centre, sigma, rng, population)
        self._budget = budget
        self._first_sigma = sigma
        self._move = move
        self._schedule = schedule
        self._noisy = noisy
        self._loss: float | None = None

    def _sample(self, progress: float) -> Perturbed:
        if self._schedule is not None:
            self.sigma = self._first_sigma * self._schedule.multiplier(progress)
        move = self._move
        centred = move.needs_centre(self._noisy, known=self._loss is not None)
        # The centre takes a candidate's place, unless that would break up a pair.
        size = self.population // 2 * 2 if move.mirrored else max(2, self.population - centred)
        seed = int(self.rng.integers(2**63))
        return Perturbed.draw(self.centre, self.sigma, seed, size, move.mirrored, centred)

    def _learn(self, losses: np.ndarray) -> None:
        asked = self._asked
        assert isinstance(asked, Perturbed)
        centred = int(asked.signs[0] == 0)
        remembered = None if self._noisy else self._loss
        step, self._loss = self._move(
            asked.offsets[centred:], losses[centred:], losses[0] if centred else remembered
        )
        if step is not None:
            self.centre = self.centre + np.multiply(step, self.sigma, dtype=np.float64)
        if self._schedule is not None:
            self._schedule.observe(self._loss, losses)
