"""CMA-ES, by pycma: silent, privately seeded, and restarted with ever larger populations."""

import logging
import math
import sys
import warnings
from collections import deque
from typing import Any

import numpy as np

from genegate.evolution.populations import Listed
from genegate.evolution.strategy import CheckedStrategy
from genegate.evolution.weighting import failures_last
from genegate.state import State

# Past this, a full covariance takes longer to learn, and to decompose, than a search lasts.
MOST_DIMENSIONS_FOR_FULL_COVARIANCE = 1000
_LARGEST_GROWTH = 512
_MOST_VALUES_IN_A_GENERATION = 2**24
_GENERATIONS_BETWEEN_STOP_CHECKS = 5  # a check costs a fifth of a small generation
_LAZINESS = 5  # multiplies pycma's wait between eigendecompositions, which take most of its time
_ROUNDING = 2**-46  # losses that differ by this share of their size are equal
_HOPELESS = 1e-3  # a run ends once its losses vary by this share of its gap to an earlier run
_WIDENING, _WIDEST = 1.3, 1000  # sigma's growth after a generation of ties, and its limit

_OPTIONS = {
    "verbose": -10,  # also keeps it from obeying a cma_signals.in in the working folder
    "verb_log": 0,
    "verb_disp": 0,
    "seed": math.nan,
    "maxiter": math.inf,
    "tolfacupx": 1e15,  # a minimum may lie many sigmas away
    # These are in the objective's units; `_converged` does their job without any.
    "tolfun": 0,
    "tolfunhist": 0,
}
# On a function with one basin these save a tenth to a third of the evaluations. Restarts, which
# are for the other functions, do without them.
BOLD_OPTIONS = {"CMA_mirrors": True, "CMA_rankone": 1.5, "CMA_rankmu": 1.5}
_LEAST_BOLD_POPULATION = 4  # with one parent, pycma refuses their learning rates


def _pycma() -> Any:
    """Import pycma without its optional matplotlib and SciPy, which would take a second."""
    hidden = [name for name in ("matplotlib", "scipy", "scipy.stats") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with warnings.catch_warnings(action="ignore"):
            import cma
    finally:
        for name in hidden:
            del sys.modules[name]
    return cma


def largest_population(first: int, dimensions: int) -> int:
    return max(first, min(first * _LARGEST_GROWTH, _MOST_VALUES_IN_A_GENERATION // dimensions))


class CMAES(CheckedStrategy):
    """`least_sigma` and `most_sigma` bound each coordinate's standard deviation."""

    def __init__(
        self,
        centre: np.ndarray,
        sigma: float,
        rng: np.random.Generator,
        population: int,
        noisy: bool,
        least_sigma: np.ndarray | None = None,
        most_sigma: np.ndarray | None = None,
    ) -> None:
        super().__init__(centre, sigma, rng, population)
        self.restarts = 0
        self._start, self._first_sigma = centre, sigma
        self._noisy = noisy
        self._largest_population = largest_population(population, len(centre))
        # pycma does not support one dimension, so there it gets a second that nothing reads.
        self._padding = int(len(centre) == 1)
        self._options = _OPTIONS | {
            "randn": lambda *shape: rng.standard_normal(shape),
            "CMA_diagonal": len(centre) > MOST_DIMENSIONS_FOR_FULL_COVARIANCE,
        }
        for name, limits in (("minstd", least_sigma), ("maxstd", most_sigma)):
            if limits is not None:
                self._options[name] = self._padded(limits)
        self._best = self._best_of_earlier_runs = math.inf
        self._told: list[np.ndarray] = []  # for a noisy search, which is what checkpoints keep
        self._begin_run(centre)

    def state(self) -> State:
        past = {"start": self._start, "losses": np.array(self._told)}
        return past | {"centre": self.centre, "sigma": self.sigma}

    def restore(self, state: State) -> None:
        """pycma can only be pickled, so its past is told to it again."""
        self.centre = self._start = state["start"]
        self._begin_run(self._start)
        for losses in state["losses"]:
            self.propose()
            self.tell(losses)
        if not np.array_equal(self.centre, state["centre"]):
            logging.getLogger("genegate").warning(
                "CMA-ES computes differently here, so it goes on from its centre and sigma alone"
            )
            self.centre, self._first_sigma = state["centre"], state["sigma"]
            self._begin_run(self.centre)

    def _padded(self, vector: np.ndarray) -> np.ndarray:
        return vector.repeat(1 + self._padding)

    def _is_bold(self) -> bool:
        return not self.restarts

    def _begin_run(self, centre: np.ndarray) -> None:
        options = self._options | {"popsize": self.population}
        if self._noisy or self.population < _LEAST_BOLD_POPULATION:
            # pycma's other rule, its choice in many dimensions, takes up two candidates and
            # trusts their scores alone.
            options["AdaptSigma"] = _pycma().sigma_adaptation.CMAAdaptSigmaCSA
        elif self._is_bold():
            options |= BOLD_OPTIONS
        with warnings.catch_warnings(action="ignore"):
            self._run = _pycma().CMAEvolutionStrategy(
                self._padded(centre), self._first_sigma, options
            )
        # This check only warns, and from 300 dimensions it draws from NumPy's global generator.
        self._run.adapt_sigma.check_consistency = lambda run: None
        if not (self._noisy or options["CMA_diagonal"]):
            self._run.sm.lazy_update_gap *= _LAZINESS
        window = 10 + math.ceil(30 * len(centre) / self.population)  # pycma's own
        self._recent_bests: deque[float] = deque(maxlen=window)

    def _sample(self, progress: float) -> Listed:
        with warnings.catch_warnings(action="ignore"):
            self._solutions = self._run.ask()
        rows = np.array(self._solutions)[:, : len(self.centre)]
        if self.generation == 0 and not self._noisy:  # so that no result is worse than the start
            rows = np.vstack([self._start, rows])
        return Listed(rows)

    def _learn(self, losses: np.ndarray) -> None:
        if self._noisy:
            self._told.append(losses)
        losses = losses[-len(self._solutions) :]
        best, worst = losses.min(), losses.max()
        if self._noisy and best == worst:
            # Ranking ties would walk the centre away at random. Look further from it instead.
            self._run.sigma = min(self._run.sigma * _WIDENING, self._first_sigma * _WIDEST)
            return
        self._best = min(self._best, best)
        self._recent_bests.append(best)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            self._run.tell(self._solutions, failures_last(losses).tolist())
            self.centre = self._run.mean[: len(self.centre)].copy()
            self.sigma = float(self._run.sigma)
            due = self._run.countiter % _GENERATIONS_BETWEEN_STOP_CHECKS == 0
            if due and (self._run.stop() or self._converged(worst)):
                self._restart()

    def _converged(self, worst: float) -> bool:
        """Whether losses now vary only by rounding, or far too little to beat an earlier run."""
        bests = self._recent_bests
        if len(bests) != bests.maxlen or self._noisy:
            return False
        best = min(bests)
        spread = max(worst, *bests) - best
        behind = best - self._best_of_earlier_runs
        return spread <= max(_ROUNDING * abs(best), _HOPELESS * behind)

    def _restart(self) -> None:
        """IPOP (Auger and Hansen, 2005). A noisy search keeps its centre, which is its result."""
        self.restarts += 1
        self._best_of_earlier_runs = self._best
        if not self._noisy:
            self.population = min(2 * self.population, self._largest_population)
        self._begin_run(self.centre if self._noisy else self._start)
