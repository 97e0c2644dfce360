"""Evaluating a generation: in this process, or on workers that may hang or die."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Protocol

from genegate.errors import RunError
from genegate.objectives.calls import Call, Caller, Functions, Outcome, ToArgument, failed
from genegate.workers.backends import LOCAL, Backend
from genegate.workers.dispatcher import Dispatcher

Results = Iterator[tuple[Call, list[Outcome]]]


class Evaluator(Protocol):
    def run(self, calls: Iterator[Call], deadline: float) -> Results:
        """Yield calls as they finish. Each is drawn from `calls` only when it can start."""

    def close(self) -> None: ...


class InlineEvaluator:
    def __init__(self, functions: Functions, to_argument: ToArgument) -> None:
        self._perform = Caller(functions, to_argument).perform

    def run(self, calls: Iterator[Call], deadline: float) -> Results:
        for call in calls:
            yield call, self._perform(call)

    def close(self) -> None:
        pass


class WorkerEvaluator:
    def __init__(
        self,
        functions: Functions,
        to_argument: ToArgument,
        workers: int,
        timeout: float | None,
        backend: Backend,
    ) -> None:
        build = (
            partial(_Guard, functions, to_argument, timeout)
            if backend.remote
            else partial(Caller, functions, to_argument)
        )
        own_timeout = None if backend.remote else timeout
        self._dispatcher = Dispatcher(build, workers, "the function", backend, own_timeout)
        self.close = self._dispatcher.close

    def run(self, calls: Iterator[Call], deadline: float) -> Results:
        for call, result, seconds in self._dispatcher.run(calls, deadline):
            yield (
                call,
                failed(result, seconds, call.rows) if isinstance(result, RunError) else result,
            )


class _Guard(WorkerEvaluator):
    """On a cluster's node, keeps the function in a process apart.

    Time in the cluster's queue then never counts against a timeout, and a call that crashes is
    not mistaken for a lost node and made again.
    """

    def __init__(
        self, functions: Functions, to_argument: ToArgument, timeout: float | None
    ) -> None:
        super().__init__(functions, to_argument, 1, timeout, LOCAL)

    def ready(self) -> None:
        pass

    def perform(self, call: Call) -> list[Outcome]:
        ((_, outcomes),) = self.run(iter([call]), math.inf)
        return outcomes
