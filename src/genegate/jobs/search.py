"""The loop of a search: ask, evaluate within the budget, keep the best, tell.

A resumed search is replayed: the strategy asks again, and the folder answers. Calls that failed
are made again, in a way that keeps every call that worked on the search's path:

    for each generation before the last one in which a call worked:
        tell the strategy what it was told before, failures included
    make those failed calls again; their values count towards the result, but are not told
    go on as a new search would, making each call that has not yet worked

`auto` plans by its budget, so with another budget, or another machine's rounding, it may ask for
other points than those recorded. It is then told the rest of the record, and plans afresh from it.
A noisy search does the same.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from genegate.errors import InputError, RunError
from genegate.evolution.domains import Domain
from genegate.evolution.searcher import Searcher
from genegate.objectives.calls import Call, Outcome
from genegate.objectives.evaluators import Evaluator
from genegate.runs.evaluations import Evaluation
from genegate.runs.metrics import Record
from genegate.runs.search_folder import OffPathError, SearchFolder
from genegate.settings.jobs import MinimizeSettings
from genegate.workers.pool import shares

_SECONDS_BETWEEN_RECORDS = 0.5  # within one generation of slow calls
_SHARE_OF_TIME_TO_SEARCH = 0.85  # with noise; the rest is for measuring the result
_NOT_MADE = Outcome(math.nan, 0.0)

Points = dict[int, np.ndarray]  # by the number of their evaluation


class Best(NamedTuple):
    point: np.ndarray
    outcome: Outcome


class Search:
    def __init__(
        self,
        searcher: Searcher,
        domain: Domain,
        evaluator: Evaluator,
        folder: SearchFolder | None,
        settings: MinimizeSettings,
        started: float,
        listen: Callable[[Record], None] | None,
    ) -> None:
        self.domain = domain
        self._searcher = searcher
        self._evaluator = evaluator
        self._folder = folder
        self._settings = settings
        self._listen = listen
        self._started = self._last_heard = started
        self._deadline = started + (settings.time_limit or math.inf)
        time_to_share = settings.noisy and settings.time_limit
        self._wind_down_at = started + _SHARE_OF_TIME_TO_SEARCH * (time_to_share or math.inf)
        # Under noise, one low value proves nothing.
        self._target = -math.inf if settings.target is None or settings.noisy else settings.target
        self._may_stop_early = settings.target is not None or settings.time_limit is not None
        self._is_on_path = True
        self._missing_repeats: set[int] = set()
        self._calls_made = 0
        self._seconds_in_calls = 0.0
        self._earlier_failures: dict[int, Outcome] = {}  # that are yet to be made again
        self._counted = self.failures = self.generations = 0
        self.best: Best | None = None  # feasible if any is, and otherwise the nearest to it
        self._best_standing = math.inf, math.inf, 0
        self.repeats: dict[int, Evaluation] = {}  # that measure a noisy search's result, by number
        self._constraint_count: int | None = None
        self.first_failure: RunError | None = None

    @property
    def evaluations(self) -> int:
        return self._counted + len(self._earlier_failures)

    def reached_target(self) -> bool:
        violation, value, _ = self._best_standing
        return value <= self._target and not violation

    @property
    def _best_value(self) -> float:
        violation, value, _ = self._best_standing
        return math.inf if violation else value

    def run(self) -> None:
        # Every recorded value counts, even past a smaller budget or an easier target.
        recorded = self._folder.extent if self._folder else 0
        first = 0
        told_as_failed: Points = {}
        while True:
            if first >= recorded and time.perf_counter() > self._wind_down_at:
                self._wind_down_at = math.inf
                self._searcher.wind_down()
            points = self._next_points(first, recorded)
            end = first + len(points)
            self.generations += 1
            outcomes, missing = self._recall(dict(enumerate(points, first)))
            if end < recorded:
                told_as_failed |= missing
            else:
                if told_as_failed:
                    self._evaluate(told_as_failed, late=True)
                    told_as_failed = {}
                outcomes |= self._evaluate(missing, late=False)
                if self._listen and self._calls_made:
                    self._listen(self._record())
            values, constraints = self._tabled(outcomes, first, end)
            if self._folder:
                self._folder.add_generation(self._summary(values))
            if end >= recorded and (end >= self._searcher.archive.budget or self._must_stop()):
                return
            self._searcher.tell(values, constraints)
            first = end

    def _must_stop(self) -> bool:
        return self._may_stop_early and (
            self.reached_target() or time.perf_counter() >= self._deadline
        )

    def _next_points(self, first: int, recorded: int) -> np.ndarray:
        """Those that the searcher asks for, unless the record has others."""
        folder, searcher = self._folder, self._searcher
        if folder is None or first >= recorded:
            return searcher.ask()
        if self._is_on_path:
            points = searcher.ask()
            try:
                for number, point in enumerate(points, first):
                    folder.recall(number, point, self.domain.point_sigma)
                return points
            except OffPathError:
                if not (folder.is_exact and (folder.algo == "auto" or self._settings.noisy)):
                    raise
                self._is_on_path = False
        earlier = folder.generation_from(first)
        # A gap is a call that a kill cut short. Which point it had is lost with the path.
        points = np.array(
            [
                each.point if each else searcher.random_point(n)
                for n, each in enumerate(earlier, first)
            ]
        )
        repeats = [each.point for each in earlier if each and each.repeat]
        if repeats:
            points[[each is None for each in earlier]] = repeats[0]
        searcher.adopt(points, estimating=bool(repeats))
        return points

    def _recall(self, points: Points) -> tuple[dict[int, Outcome], Points]:
        """The recorded outcomes to tell the searcher, and the points that have no value yet."""
        if self._folder is None:
            return {}, points
        outcomes, missing = {}, {}
        for number, point in points.items():
            earlier = self._folder.recall(number, point, self.domain.point_sigma)
            if earlier and earlier.outcome.failure is None:
                self._count(number, point, earlier.outcome, earlier.repeat)
                if not earlier.late:
                    outcomes[number] = earlier.outcome
                continue
            missing[number] = point
            if earlier:
                self._earlier_failures[number] = earlier.outcome
            if self._searcher.archive.estimating:
                self._missing_repeats.add(number)
        return outcomes, missing

    def _evaluate(self, points: Points, late: bool) -> dict[int, Outcome]:
        """Call the function at `points`, until the budget, the target or the time stops it."""
        made, estimating = {}, self._searcher.archive.estimating and not late
        for call, outcomes in self._evaluator.run(self._calls(points), self._deadline):
            for number, outcome in zip(call.indices, outcomes, strict=True):
                repeat = estimating or number in self._missing_repeats
                self._count(number, points[number], outcome, repeat)
                if self._folder:
                    point = points[number].tolist()
                    self._folder.add(Evaluation(number, point, outcome, late, repeat=repeat))
                    self._earlier_failures.pop(number, None)
                self._calls_made += 1
                made[number] = outcome
            if self._listen and time.perf_counter() - self._last_heard > _SECONDS_BETWEEN_RECORDS:
                self._listen(self._record())
        for number in sorted(points.keys() & self._earlier_failures.keys()):
            self._count(number, points[number], self._earlier_failures.pop(number), False)
        return made

    def _tabled(
        self, outcomes: dict[int, Outcome], first: int, end: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values and the constraints of evaluations `first` to `end`; NaN where it has none."""
        made = [outcomes.get(number, _NOT_MADE) for number in range(first, end)]
        values = np.array([each.value for each in made])
        constraints = np.empty((len(made), self._constraint_count or 0))
        if self._constraint_count:
            constraints[:] = [
                each.constraints or (math.nan,) * self._constraint_count for each in made
            ]
        return values, constraints

    def _calls(self, points: Points) -> Iterator[Call]:
        settings = self._settings
        budget = self._searcher.archive.budget
        numbers = [number for number in points if number < budget]
        if settings.vectorized and numbers:
            groups = [numbers[part] for part in shares(len(numbers), settings.workers or 1)]
            calls = (Call(g, np.array([points[number] for number in g])) for g in groups)
        else:
            calls = (Call((number,), points[number]) for number in numbers)
        for call in calls:
            if self._must_stop():
                return
            yield call

    def _count(self, number: int, point: np.ndarray, outcome: Outcome, repeat: bool) -> None:
        self._counted += 1
        if self._folder:  # as recorded, so that a replay agrees
            self._seconds_in_calls += round(outcome.seconds, 6)
        if outcome.failure is not None:
            self.failures += 1
            if self.first_failure is None:
                self.first_failure = outcome.failure
                logging.getLogger("genegate").warning(
                    "evaluation %d failed, and the search goes on: %s", number, outcome.failure
                )
            return
        if self._constraint_count != len(outcome.constraints):
            if self._constraint_count is not None:
                raise InputError(
                    f"the constraints gave {len(outcome.constraints)} numbers at evaluation "
                    f"{number}, and {self._constraint_count} before; they must always give as many"
                )
            self._constraint_count = len(outcome.constraints)
        if repeat:
            self.repeats[number] = Evaluation(number, point.tolist(), outcome)
        # The earlier of equals wins, in whatever order workers finish.
        standing = outcome.violation if outcome.constraints else 0, outcome.value, number
        if standing < self._best_standing:
            self._best_standing, self.best = standing, Best(point.copy(), outcome)

    def _summary(self, losses: np.ndarray) -> Record:
        ordered = np.sort(losses[np.isfinite(losses)]).tolist() or [None]
        return {
            "evaluations": self.evaluations,
            "seconds": round(self._seconds_in_calls, 6),
            "score": None if self._best_value == math.inf else self._best_value,
            "sigma": self._searcher.archive.sigma,
            "lowest": ordered[0],
            "median": ordered[len(ordered) // 2],
            "highest": ordered[-1],
        }

    def _record(self) -> Record:
        self._last_heard = time.perf_counter()
        seconds = self._last_heard - self._started
        return {
            "evaluations": self.evaluations,
            "seconds": seconds,
            "evaluations_per_second": self._calls_made / seconds,
            "generation": self.generations,
            "best": None if self._best_value == math.inf else self._best_value,
            "failures": self.failures,
        }
