"""The loop of a search: ask, evaluate within the budget, keep the best, tell.

A resumed search is replayed: the strategy asks again, and the folder answers. Calls that failed
are made again, in a way that keeps every call that worked on the search's path:

    for each generation before the last one in which a call worked:
        tell the strategy what it was told before, failures included
    make those failed calls again; their values count towards the result, but are not told
    go on as a new search would, making each call that has not yet worked
"""

import logging
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from genegate.errors import RunError
from genegate.evolution.domains import Domain
from genegate.evolution.rescaling import RescalingStrategy
from genegate.objectives.calls import Call, Outcome
from genegate.objectives.evaluators import Evaluator
from genegate.runs.evaluations import Evaluation
from genegate.runs.metrics import Record
from genegate.runs.search_folder import SearchFolder
from genegate.settings.jobs import MinimizeSettings
from genegate.workers.pool import shares

_SECONDS_BETWEEN_RECORDS = 0.5  # within one generation of slow calls

Points = dict[int, np.ndarray]  # by the number of their evaluation


class Search:
    def __init__(
        self,
        strategy: RescalingStrategy,
        domain: Domain,
        evaluator: Evaluator,
        folder: SearchFolder | None,
        settings: MinimizeSettings,
        started: float,
        listen: Callable[[Record], None] | None,
    ) -> None:
        self.domain = domain
        self._strategy = strategy
        self._evaluator = evaluator
        self._folder = folder
        self._settings = settings
        self._listen = listen
        self._started = self._last_heard = started
        self._deadline = started + (settings.time_limit or math.inf)
        self._target = -math.inf if settings.target is None else settings.target
        self._calls_made = 0
        self._seconds_in_calls = 0.0
        self._earlier_failures: dict[int, Outcome] = {}  # that are yet to be made again
        self._counted = self.failures = self.generations = 0
        self.best_value, self._best_number = math.inf, 0
        self.best_point: np.ndarray | None = None
        self.first_failure: RunError | None = None

    @property
    def evaluations(self) -> int:
        return self._counted + len(self._earlier_failures)

    def reached_target(self) -> bool:
        return self.best_value <= self._target

    def run(self) -> None:
        # Every recorded value counts, even past a smaller budget or an easier target.
        recorded = self._folder.extent if self._folder else 0
        first = 0
        told_as_failed: Points = {}
        while True:
            points = self._strategy.ask()
            end = first + len(points)
            self.generations += 1
            losses = np.full(len(points), np.nan)
            missing = self._recall(dict(enumerate(points, first)), losses, first)
            if end < recorded:
                told_as_failed |= missing
            else:
                if told_as_failed:
                    self._evaluate(told_as_failed, late=True)
                    told_as_failed = {}
                for number, value in self._evaluate(missing, late=False).items():
                    losses[number - first] = value
                if self._listen and self._calls_made:
                    self._listen(self._record())
            if self._folder:
                self._folder.add_generation(self._summary(losses))
            if end >= recorded and (end >= self._settings.budget or self._must_stop()):
                return
            self._strategy.tell(losses)
            first = end

    def _must_stop(self) -> bool:
        return self.reached_target() or time.perf_counter() >= self._deadline

    def _recall(self, points: Points, losses: np.ndarray, first: int) -> Points:
        """Fill in the recorded `losses`, and return the points that have no value yet."""
        if self._folder is None:
            return points
        missing = {}
        for number, point in points.items():
            earlier = self._folder.recall(number, point, self.domain.point_sigma)
            if earlier and earlier.outcome.failure is None:
                self._count(number, point, earlier.outcome)
                losses[number - first] = math.nan if earlier.late else earlier.outcome.value
                continue
            missing[number] = point
            if earlier:
                self._earlier_failures[number] = earlier.outcome
        return missing

    def _evaluate(self, points: Points, late: bool) -> dict[int, float]:
        """Call the function at `points`, until the budget, the target or the time stops it."""
        values = {}
        for call, outcomes in self._evaluator.run(self._calls(points), self._deadline):
            for number, outcome in zip(call.indices, outcomes, strict=True):
                if self._folder:
                    self._folder.add(Evaluation(number, points[number].tolist(), outcome, late))
                    self._earlier_failures.pop(number, None)
                self._calls_made += 1
                self._count(number, points[number], outcome)
                values[number] = outcome.value
            if self._listen and time.perf_counter() - self._last_heard > _SECONDS_BETWEEN_RECORDS:
                self._listen(self._record())
        for number in sorted(points.keys() & self._earlier_failures.keys()):
            self._count(number, points[number], self._earlier_failures.pop(number))
        return values

    def _calls(self, points: Points) -> Iterator[Call]:
        settings = self._settings
        numbers = [number for number in points if number < settings.budget]
        if settings.vectorized and numbers:
            groups = [numbers[part] for part in shares(len(numbers), settings.workers or 1)]
            calls = (Call(g, np.array([points[number] for number in g])) for g in groups)
        else:
            calls = (Call((number,), points[number]) for number in numbers)
        for call in calls:
            if self._must_stop():
                return
            yield call

    def _count(self, number: int, point: np.ndarray, outcome: Outcome) -> None:
        self._counted += 1
        self._seconds_in_calls += round(outcome.seconds, 6)  # as recorded, so that a replay agrees
        if outcome.failure is not None:
            self.failures += 1
            if self.first_failure is None:
                self.first_failure = outcome.failure
                logging.getLogger("genegate").warning(
                    "evaluation %d failed, and the search goes on: %s", number, outcome.failure
                )
        # The earlier of equals wins, in whatever order workers finish.
        elif (outcome.value, number) < (self.best_value, self._best_number):
            self.best_value, self._best_number = outcome.value, number
            self.best_point = point.copy()

    def _summary(self, losses: np.ndarray) -> Record:
        ordered = np.sort(losses[np.isfinite(losses)]).tolist() or [None]
        return {
            "evaluations": self.evaluations,
            "seconds": round(self._seconds_in_calls, 6),
            "score": None if self.best_point is None else self.best_value,
            "sigma": self._strategy.sigma,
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
            "best": None if self.best_point is None else self.best_value,
            "failures": self.failures,
        }
