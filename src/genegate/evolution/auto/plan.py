"""Which method `auto` runs, and when.

    if any variable is discrete:  begin with the model
    else, without constraints:    follow the trend
    descend from the best point
    if there is nothing but continuous variables:
        if the function is separable:    search along each axis
        if it is smooth, and not rugged: descend from random points, for a while
    if calls are few, or there is more to it:  alternate the model with descents
    for ever:
        run CMA-ES, with twice the last population
        descend from its best point, and from some random ones

With noise, the model goes first, and CMA-ES takes what is left of a large budget. A method is left
out where it cannot afford its first step, or where there are too many variables for it. A plan may
begin with an archive that is not empty.
"""

import math
from itertools import count

import numpy as np
from threadpoolctl import ThreadpoolController

from genegate.evolution.archive import Archive, Method
from genegate.evolution.auto.bayesian import ModelSearch
from genegate.evolution.auto.separable import is_separable, search_each_axis
from genegate.evolution.auto.sqp import LocalSearch
from genegate.evolution.auto.surrogate import SurrogateCMAES
from genegate.evolution.auto.trend import follow_trend, is_rugged
from genegate.evolution.cmaes import CMAES, largest_population
from genegate.evolution.domains import Frame
from genegate.evolution.rescaling import RescalingStrategy, follow
from genegate.evolution.scales import FirstScale, small_sigma

_MODEL_BATCH = 4
_WIDEST_LINE_SEARCH = 8
# The model takes milliseconds for each call. A large budget says that calls are cheap.
_MODEL_CALLS, _MODEL_CALLS_IF_CHEAP, _CHEAP = 400, 100, 2000
_FIRST_MODEL_CALLS, _MOST_CALLS_TO_FIND_ONE = 150, 40
_MOST_AXES_TO_MODEL, _MOST_AXES_TO_DESCEND = 100, 500
_MOST_AXES_IF_SMOOTH, _MOST_AXES_IF_ROUGH = 6, 20  # for the model to beat CMA-ES on a plain problem
# In calls for each continuous variable.
_FIRST_DESCENT, _LATER_DESCENT, _POLISH, _RANDOM_DESCENTS = 300, 100, 30, 60
_FEWEST_FOR_AXES, _MOST_FOR_AXES = 30, 300
_DESCENTS_SHARE = 0.2  # of each run of CMA-ES
_FIRST_RUN_SIGMA, _RESTART_SIGMA = 0.5, 0.8  # of the search's
_FEWEST_GENERATIONS = 100  # that a grown population must leave


class Plan:
    """`batch` is how many calls should run side by side, and `population` CMA-ES's first size."""

    def __init__(
        self, archive: Archive, rng: np.random.Generator, batch: int | None, population: int
    ) -> None:
        self._archive, self._rng, self._population = archive, rng, population
        self._batch, self._width = batch or _MODEL_BATCH, min(batch or 1, _WIDEST_LINE_SEARCH)
        self._axes = len(archive.domain.start)
        self._continuous = int(archive.domain.continuous.sum())

    def run(self) -> Method[None]:
        """Its matrices are small: more threads would only slow them, and sum in another order."""
        steps, libraries = self._steps(), ThreadpoolController().select(user_api="blas")
        results = None
        while True:
            with libraries.limit(limits=1), np.errstate(all="ignore"):
                positions = steps.send(results)  # type: ignore[arg-type]
            results = yield positions

    def _steps(self) -> Method[None]:
        archive, is_fresh = self._archive, not self._archive.evaluations
        scale = FirstScale(archive.domain, self._rng)
        if scale.probe is not None:
            scale.settle(archive.losses((yield scale.probe)))
        domain = archive.domain = archive.domain.centred_on(scale.start, scale.sigma)
        self._local = LocalSearch(archive, self._rng, self._width)
        self._model = ModelSearch(archive, self._rng, self._batch)
        if archive.noisy:
            yield from self._under_noise()  # which never ends
        is_mixed = bool(domain.whole.any() or domain.choices)
        if is_mixed and self._model_calls > 0:
            calls = min(math.ceil(0.6 * archive.remaining), _FIRST_MODEL_CALLS, self._model_calls)
            yield from self._model.search(calls)
        elif not archive.evaluations:
            yield domain.start[None]
        yield from self._find_a_call_that_works()
        is_plain = not (is_mixed or len(archive.best.constraints))
        if is_plain and is_fresh and self._can_descend(batches=4):
            yield from follow_trend(archive, self._width)
        calls = _FIRST_DESCENT * self._continuous
        yield from self._descend(calls if is_plain else min(calls, archive.remaining * 3 // 4))
        if is_plain:
            if self._local.is_smooth:  # it may have stalled on noise that showed only further down
                yield from self._descend(_LATER_DESCENT * self._continuous)
            yield from self._use_structure()
        most_axes = _MOST_AXES_IF_SMOOTH if self._local.is_smooth else _MOST_AXES_IF_ROUGH
        is_small = self._axes <= most_axes or archive.remaining < 5 * self._axes
        if not is_plain or (is_small and archive.budget <= _MODEL_CALLS):
            yield from self._model_and_descend()
        yield from self._evolve_and_descend()

    @property
    def _model_calls(self) -> int:
        """How many more calls the model may choose."""
        archive = self._archive
        most = _MODEL_CALLS if archive.budget < _CHEAP else _MODEL_CALLS_IF_CHEAP
        return most - archive.evaluations if self._axes <= _MOST_AXES_TO_MODEL else 0

    def _find_a_call_that_works(self) -> Method[None]:
        """At every distance from the start, as it may lie just outside what works, or far off."""
        archive, start = self._archive, self._archive.domain.start
        while archive.best.value == math.inf and archive.evaluations < _MOST_CALLS_TO_FIND_ONE:
            shares = self._rng.random((self._batch, 1))
            yield start + shares * (np.array([self._random_position() for _ in shares]) - start)

    def _can_descend(self, batches: int = 1) -> bool:
        archive, size = self._archive, self._continuous
        affordable = archive.remaining >= batches * (size + 1) + 2
        return 0 < size <= _MOST_AXES_TO_DESCEND and affordable and archive.best.value < math.inf

    def _descend(self, calls: float) -> Method[None]:
        if self._can_descend():
            yield from self._local.descend(self._archive.best, calls)

    def _descend_from_random_points(self, calls: float) -> Method[None]:
        archive = self._archive
        end = archive.evaluations + calls
        while archive.evaluations < end and self._local.is_smooth and self._can_descend(batches=4):
            start = (yield self._random_position()[None]).row(0)
            if start.value < math.inf:
                yield from self._local.descend(start, _LATER_DESCENT * self._continuous)

    def _random_position(self) -> np.ndarray:
        return self._rng.uniform(*self._archive.domain.box(self._archive.best.position))

    def _use_structure(self) -> Method[None]:
        archive, size = self._archive, self._continuous
        if self._can_descend(_FEWEST_FOR_AXES) and (yield from is_separable(archive, self._rng)):
            yield from search_each_axis(archive, _MOST_FOR_AXES * size)
            yield from self._descend(_POLISH * size)
        may_restart = self._local.is_smooth and self._can_descend(batches=8)
        if may_restart and not (yield from is_rugged(archive, self._rng)):
            yield from self._descend_from_random_points(_RANDOM_DESCENTS * size)

    def _model_and_descend(self) -> Method[None]:
        archive = self._archive
        while (calls := min(self._model_calls, archive.remaining)) > 0:
            best, before = archive.best, archive.evaluations
            leaves_a_descent = self._continuous and self._can_descend(batches=12)
            yield from self._model.search(math.ceil(calls * 2 / 3) if leaves_a_descent else calls)
            if archive.evaluations == before:
                return
            if archive.best is not best:
                yield from self._descend(_POLISH * self._continuous)

    def _evolve_and_descend(self) -> Method[None]:
        archive, population = self._archive, self._population
        start, share = archive.best.position, _FIRST_RUN_SIGMA
        if archive.best.value == math.inf:
            share = 1.0
        for runs in count():
            best, before = archive.best, archive.evaluations
            yield from self._evolve(start, share, population, bold=not runs)
            calls = archive.evaluations - before
            if archive.best is not best:
                yield from self._descend(_POLISH * self._continuous)
            yield from self._descend_from_random_points(_DESCENTS_SHARE * calls)
            affordable = archive.remaining // _FEWEST_GENERATIONS
            largest = largest_population(self._population, self._axes)
            population = max(population, min(2 * population, affordable, largest))
            start, share = self._random_position() / 2 + archive.best.position / 2, _RESTART_SIGMA

    def _evolve(self, start: np.ndarray, share: float, population: int, bold: bool) -> Method[None]:
        archive, domain = self._archive, self._archive.domain
        rival = archive.best.value if archive.best.violation == 0 else math.inf
        sigma = share * domain.sigma
        is_swallowed = start + 1e-6 * sigma == start  # by rounding, far from the origin
        larger = np.minimum(small_sigma(start), domain.high - domain.low)
        sigma = np.where(is_swallowed, larger, sigma)
        run: SurrogateCMAES

        def build(frame: Frame, seed: int, _: int) -> CMAES:
            nonlocal run
            run = SurrogateCMAES(frame, seed, population, rival, bold)
            return run

        strategy = RescalingStrategy(domain.centred_on(start, sigma), build, self._seed(), 1)
        yield from follow(archive, strategy, until=lambda: run.restarts > 0)

    def _under_noise(self) -> Method[None]:
        """A large population averages noise out, so it is as large as leaves enough generations."""
        archive, domain = self._archive, self._archive.domain
        if self._model_calls > 0:
            yield from self._model.search(self._model_calls)
        start = archive.finalists[0] if archive.finalists else domain.start
        generations = 60 + 15 * self._axes
        population = min(archive.remaining // generations, largest_population(10, self._axes))
        population = max(self._population, population)

        def build(frame: Frame, seed: int, _: int) -> CMAES:
            rng, limits = np.random.default_rng(seed), (frame.least_sigma, frame.most_sigma)
            return CMAES(np.zeros(self._axes), 1.0, rng, population, True, *limits)

        sigma = domain.sigma * (_FIRST_RUN_SIGMA if archive.finalists else 1)
        strategy = RescalingStrategy(domain.centred_on(start, sigma), build, self._seed(), 1)
        yield from follow(archive, strategy)

    def _seed(self) -> int:
        return int(self._rng.integers(2**63))
