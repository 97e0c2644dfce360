"""Evaluating a generation: in this process, or on workers that may hang or die."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import wait
from typing import Any, NamedTuple, Protocol

from genegate.errors import RunError
from genegate.objectives.calls import Caller, FunctionLike, Outcome, failed
from genegate.workers.pool import close_all
from genegate.workers.worker import ProcessWorker


class Call(NamedTuple):
    indices: Sequence[int]  # the evaluations that it makes
    argument: Any
    rows: int | None  # how many points `argument` holds, if the function is vectorised


Results = Iterator[tuple[Call, list[Outcome]]]


class Evaluator(Protocol):
    def run(self, calls: Iterator[Call], deadline: float) -> Results:
        """Yield calls as they finish. Each is drawn from `calls` only when it can start."""

    def close(self) -> None: ...


class InlineEvaluator:
    def __init__(self, function: FunctionLike) -> None:
        self._call = Caller(function).call

    def run(self, calls: Iterator[Call], deadline: float) -> Results:
        for call in calls:
            yield call, self._call(call.argument, call.rows)

    def close(self) -> None:
        pass


@dataclass
class _Slot:
    worker: ProcessWorker
    call: Call | None = None  # None while it starts, or is idle
    started: float = 0.0


class ProcessEvaluator:
    """A worker that dies, or passes `timeout`, fails its own call and is replaced."""

    def __init__(self, function: FunctionLike, workers: int, timeout: float | None) -> None:
        self._start: Callable[[], ProcessWorker] = partial(
            ProcessWorker, partial(Caller, function), "the function"
        )
        self._timeout = timeout or math.inf
        self._idle: deque[_Slot] = deque()
        self._busy: dict[Any, _Slot] = {}  # by connection
        try:
            for _ in range(workers):
                self._add_worker()
            while not self._idle:  # a function that cannot be loaded fails now
                list(self._collect(math.inf))
        except BaseException:
            self.close()
            raise

    def run(self, calls: Iterator[Call], deadline: float) -> Results:
        more = True
        while time.perf_counter() < deadline:
            while more and self._idle:
                call = next(calls, None)
                more = call is not None
                if call is not None:
                    self._dispatch(self._idle.popleft(), call)
            if not more and not any(slot.call for slot in self._busy.values()):
                return
            yield from self._collect(deadline)

    def close(self) -> None:
        close_all([slot.worker for slot in (*self._idle, *self._busy.values())])

    def _add_worker(self) -> None:
        worker = self._start()
        worker.send("ready")
        self._busy[worker.connection] = _Slot(worker)

    def _dispatch(self, slot: _Slot, call: Call) -> None:
        slot.call, slot.started = call, time.perf_counter()
        slot.worker.send("call", call.argument, call.rows)
        self._busy[slot.worker.connection] = slot

    def _collect(self, deadline: float) -> Results:
        """Wait for a worker to answer, die or overrun, but not past `deadline`."""
        expiries = [slot.started + self._timeout for slot in self._busy.values() if slot.call]
        patience = min(deadline, *expiries, math.inf) - time.perf_counter()
        answered = wait(self._busy, min(max(patience, 0), 3600))
        now = time.perf_counter()
        for connection, slot in list(self._busy.items()):
            call, seconds = slot.call, now - slot.started
            try:
                if connection in answered:
                    outcomes = slot.worker.receive()
                    slot.call = None
                    self._idle.append(self._busy.pop(connection))
                elif call and seconds >= self._timeout:
                    raise RunError(f"the function passed its timeout of {self._timeout:g} s")
                else:
                    continue
            except RunError as failure:
                if call is None:
                    raise
                self._busy.pop(connection).worker.close()
                self._add_worker()
                outcomes = failed(failure, seconds, call.rows)
            if call is not None:
                yield call, outcomes
