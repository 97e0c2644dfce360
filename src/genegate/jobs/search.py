"""The loop of a search: ask, evaluate within the budget, keep the best, tell."""

import logging
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from genegate.errors import RunError
from genegate.evolution.domains import Domain
from genegate.evolution.strategy import Strategy
from genegate.objectives.calls import Call, Outcome
from genegate.objectives.evaluators import Evaluator
from genegate.runs.evaluations import EvaluationTable
from genegate.runs.metrics import Record
from genegate.settings.jobs import MinimizeSettings
from genegate.workers.pool import shares

_SECONDS_BETWEEN_RECORDS = 0.5  # within one generation of slow calls


class Search:
    """A resumed search is replayed: the strategy asks again, and the table answers."""

    def __init__(
        self,
        strategy: Strategy,
        domain: Domain,
        evaluator: Evaluator,
        table: EvaluationTable | None,
        settings: MinimizeSettings,
        started: float,
    ) -> None:
        self.domain = domain
        self._strategy = strategy
        self._evaluator = evaluator
        self._table = table
        self._settings = settings
        self._started = started
        self._deadline = started + (settings.time_limit or math.inf)
        self._target = -math.inf if settings.target is None else settings.target
        self._recalled = 0
        self._seconds_in_calls = 0.0
        self.evaluations = self.failures = self.generations = 0
        self.best_value, self._best_index = math.inf, 0
        self.best_point: np.ndarray | None = None
        self.first_failure: RunError | None = None

    def reached_target(self) -> bool:
        return self.best_value <= self._target

    def run(self, listen: Callable[[Record], None] | None) -> None:
        budget = self._settings.budget
        while self.evaluations < budget:
            first = self.evaluations
            points = self.domain.points(self._strategy.ask())
            losses = np.full(len(points), np.nan)
            self.generations += 1
            heard = time.perf_counter()
            for index, outcome in self._evaluate(points[: budget - first], first):
                losses[index - first] = outcome.value
                self._count(index, points[index - first], outcome)
                if listen and time.perf_counter() - heard > _SECONDS_BETWEEN_RECORDS:
                    heard = time.perf_counter()
                    listen(self._record())
            if listen and self.evaluations > self._recalled:
                listen(self._record())
            if self._table:
                self._table.add_generation(self._summary(losses))
            if self.evaluations - first < len(points) or self.reached_target():
                return
            self._strategy.tell(losses)

    def _evaluate(self, points: np.ndarray, first: int) -> Iterator[tuple[int, Outcome]]:
        table, missing = self._table, []
        for index in range(first, first + len(points)):
            outcome = table and table.recall(index, points[index - first], self.domain.sigma)
            if outcome:
                self._recalled += 1
                yield index, outcome
            else:
                missing.append(index)
        calls = self._calls(points, first, missing)
        for call, outcomes in self._evaluator.run(calls, self._deadline):
            for index, outcome in zip(call.indices, outcomes, strict=True):
                if table:
                    table.add(index, points[index - first], outcome)
                yield index, outcome

    def _calls(self, points: np.ndarray, first: int, indices: list[int]) -> Iterator[Call]:
        argument, settings = self.domain.argument, self._settings
        if settings.vectorized and indices:
            groups = [indices[part] for part in shares(len(indices), settings.workers or 1)]
            calls = (Call(g, argument(points[np.subtract(g, first)]), len(g)) for g in groups)
        else:
            calls = (Call((index,), argument(points[index - first]), None) for index in indices)
        for call in calls:
            if self.reached_target() or time.perf_counter() >= self._deadline:
                return
            yield call

    def _count(self, index: int, point: np.ndarray, outcome: Outcome) -> None:
        self.evaluations += 1
        self._seconds_in_calls += outcome.seconds
        if outcome.failure is not None:
            self.failures += 1
            if self.first_failure is None:
                self.first_failure = outcome.failure
                logging.getLogger("genegate").warning(
                    "evaluation %d failed, and the search goes on: %s", index, outcome.failure
                )
        # The earlier of equals wins, in whatever order workers finish.
        elif (outcome.value, index) < (self.best_value, self._best_index):
            self.best_value, self._best_index, self.best_point = outcome.value, index, point.copy()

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
        seconds = time.perf_counter() - self._started
        return {
            "evaluations": self.evaluations,
            "seconds": seconds,
            "evaluations_per_second": (self.evaluations - self._recalled) / seconds,
            "generation": self.generations,
            "best": None if self.best_point is None else self.best_value,
            "failures": self.failures,
        }
