"""CMA-ES that fits a quadratic to its latest calls, as lq-CMA-ES does (Hansen, 2019).

While the quadratic ranks each new generation well, its minimum joins the next one. pycma's own
surrogate evaluates one point at a time and refits after each, which would leave workers idle.
"""

import math
from contextlib import suppress

import numpy as np

from genegate.evolution.cmaes import CMAES
from genegate.evolution.domains import Frame

_TRUSTED = 0.8  # the rank correlation, averaged over the last generations
_CALLS_MODELLED = 3000  # of a run; a fit takes far longer than a cheap call
_MOST_COEFFICIENTS = 250  # past this, the quadratic has no cross terms


class Quadratic:
    """Fitted by least squares to rows round the origin, with most weight on the lowest losses."""

    def __init__(self, rows: np.ndarray, losses: np.ndarray, crossed: bool) -> None:
        self._size = size = rows.shape[1]
        self._pairs = np.triu_indices(size) if crossed else np.diag_indices(size)
        weights = np.linspace(20, 1, len(losses))[_ranks(losses)]
        design = self._features(rows) * weights[:, None]
        targets = (losses - losses.min()) / np.ptp(losses) * weights
        self._coefficients = np.linalg.solve(design.T @ design, design.T @ targets)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values: np.ndarray = self._features(rows) @ self._coefficients
        return values

    def minimum(self) -> np.ndarray:
        """Along an axis that curves downwards, it is as far downhill as the maximum is uphill."""
        upper = np.zeros((self._size, self._size))
        upper[self._pairs] = self._coefficients[1 + self._size :]
        curvatures, axes = np.linalg.eigh(upper + upper.T)
        gradient = self._coefficients[1 : 1 + self._size]
        lowest: np.ndarray = -axes @ (gradient @ axes / np.abs(curvatures))
        return lowest

    def _features(self, rows: np.ndarray) -> np.ndarray:
        first, second = self._pairs
        return np.hstack([np.ones((len(rows), 1)), rows, rows[:, first] * rows[:, second]])


class SurrogateCMAES(CMAES):
    """One run, which is over once `restarts` is 1. It gives up if it is far behind `rival`."""

    def __init__(self, frame: Frame, seed: int, population: int, rival: float, bold: bool) -> None:
        self._bold, size = bold, len(frame.sigma)
        rng, limits = np.random.default_rng(seed), (frame.least_sigma, frame.most_sigma)
        super().__init__(np.zeros(size), 1.0, rng, population, False, *limits)
        self._best_of_earlier_runs = rival
        self._rows, self._losses = np.empty((0, size)), np.empty(0)
        self._model: Quadratic | None = None
        self._agreement = 0.5

    def _is_bold(self) -> bool:
        return self._bold

    def _restart(self) -> None:
        self.restarts += 1

    def _learn(self, losses: np.ndarray) -> None:
        super()._learn(losses)
        losses = losses[-len(self._solutions) :]
        suits = 1 < len(self.centre) <= _MOST_COEFFICIENTS // 2 and np.isfinite(losses).all()
        if not suits or self.evaluations >= _CALLS_MODELLED or self.restarts:
            return
        rows, agreement = np.array(self._solutions), 0.0
        if self._model is not None:
            agreement = _rank_correlation(self._model(self._whitened(rows)), losses)
        self._agreement = (self._agreement + agreement) / 2
        self._rows, self._losses = np.vstack([self._rows, rows]), np.append(self._losses, losses)
        self._model = None
        with suppress(np.linalg.LinAlgError):
            self._fit()
            if self._model is not None and self._agreement > _TRUSTED:
                self._inject(self._model.minimum())

    def _fit(self) -> None:
        """In the coordinates in which the search distribution is a standard normal."""
        run, size = self._run, len(self.centre)
        fewest, full = 2 * size + 1, (size + 1) * (size + 2) // 2
        most = full if full <= _MOST_COEFFICIENTS else fewest
        kept = max(2 * most, 3 * self.population)
        self._rows, self._losses = self._rows[-kept:], self._losses[-kept:]
        if len(self._losses) < 1.1 * fewest or not np.ptp(self._losses):
            return
        crossed = most == full and len(self._losses) >= 1.1 * full
        root = run.sigma * np.reshape(run.sigma_vec.scaling, (-1, 1)) * (run.sm.B * run.sm.D)
        self._root = root if crossed else np.diag(np.linalg.norm(root, axis=1))
        self._mean, self._whitener = run.mean.copy(), np.linalg.inv(self._root).T
        self._model = Quadratic(self._whitened(self._rows), self._losses, crossed)

    def _whitened(self, rows: np.ndarray) -> np.ndarray:
        whitened: np.ndarray = (rows - self._mean) @ self._whitener
        return whitened

    def _inject(self, step: np.ndarray) -> None:
        """At most twice as far out as a usual sample, as the model holds only near its data."""
        step = step * min(1.0, float(2 * math.sqrt(len(step)) / np.linalg.norm(step)))
        if np.isfinite(step).all():
            self._run.inject([self._mean + self._root @ step], force=True)


def _ranks(values: np.ndarray) -> np.ndarray:
    return values.argsort(kind="stable").argsort()


def _rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's."""
    gaps, count = _ranks(first) - _ranks(second), len(first)
    return float(1 - 6 * (gaps @ gaps) / (count * (count**2 - 1)))
