"""Handing independent tasks to whichever worker is free, through hangs and deaths."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from genegate.errors import RunError
from genegate.workers.backends import Backend
from genegate.workers.pool import close_all
from genegate.workers.worker import Closeable, Worker

Task = TypeVar("Task")


class Done(NamedTuple, Generic[Task]):
    task: Task
    result: Any  # a `RunError`, if the worker died or overran
    seconds: float


@dataclass
class _Slot:
    worker: Worker
    task: Any = None  # None while it starts, or is idle
    started: float = 0.0


class Dispatcher:
    """What `build` makes needs `ready()` and `perform(task)`.

    A worker that dies, or passes `timeout`, fails its own task and is replaced.
    """

    def __init__(
        self,
        build: Callable[[], Closeable],
        size: int,
        label: str,
        backend: Backend,
        timeout: float | None = None,
    ) -> None:
        self._build, self._label, self._backend = build, label, backend
        self._timeout = timeout or math.inf
        self._idle: deque[_Slot] = deque()
        self._busy: dict[Worker, _Slot] = {}
        try:
            for _ in range(size):
                self._add_worker()
            while not self._idle:  # what cannot be built fails now
                list(self._collect(math.inf))
        except BaseException:
            self.close()
            raise

    def run(self, tasks: Iterator[Task], deadline: float = math.inf) -> Iterator[Done[Task]]:
        """Yield tasks as they finish. Each is drawn from `tasks` only when it can start."""
        more = True
        while time.perf_counter() < deadline:
            while more and self._idle:
                task = next(tasks, None)
                more = task is not None
                if more:
                    slot = self._idle.popleft()
                    slot.task, slot.started = task, time.perf_counter()
                    self._busy[slot.worker] = slot
                    slot.worker.send("perform", task)
            if not more and all(slot.task is None for slot in self._busy.values()):
                return
            yield from self._collect(deadline)

    def close(self) -> None:
        close_all([slot.worker for slot in (*self._idle, *self._busy.values())])

    def _add_worker(self) -> None:
        worker = self._backend.start(self._build, self._label)
        worker.send("ready")  # its start must not count against a task's timeout
        self._busy[worker] = _Slot(worker)

    def _collect(self, deadline: float) -> Iterator[Done[Any]]:
        """Wait for a worker to answer, die or overrun, but not past `deadline`."""
        working = [slot for slot in self._busy.values() if slot.task is not None]
        due = min([deadline, *(slot.started + self._timeout for slot in working)])
        answered = self._backend.wait(
            list(self._busy), min(max(due - time.perf_counter(), 0), 3600)
        )
        now = time.perf_counter()
        for worker, slot in list(self._busy.items()):
            task, seconds = slot.task, now - slot.started
            try:
                if worker in answered:
                    result = worker.receive()
                    slot.task = None
                    self._idle.append(self._busy.pop(worker))
                elif task is not None and seconds >= self._timeout:
                    raise RunError(f"{self._label} passed its timeout of {self._timeout:g} s")
                else:
                    continue
            except RunError as failure:
                if task is None:
                    raise
                self._busy.pop(worker).worker.close()
                self._add_worker()
                result = failure
            if task is not None:
                yield Done(task, result, seconds)
