"""Where workers run: on this machine or on a Ray cluster, behind one interface."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import connection
from typing import Any, Protocol

import loky

from genegate.workers.worker import Closeable, ProcessWorker, Worker


class Backend(Protocol):
    remote: bool  # whether workers lack this machine's disk, and may forget between calls

    def cores(self) -> int: ...

    def start(self, build: Callable[[], Closeable], label: str) -> Worker:
        """`label` names the user's code in errors."""

    def wait(self, workers: Sequence[Any], seconds: float) -> list[Any]:
        """Those of `workers` that have answered, as soon as one has."""


class LocalBackend:
    remote = False

    def cores(self) -> int:
        """Those left to this process by its affinity mask and its container's quota."""
        return int(loky.cpu_count())

    def start(self, build: Callable[[], Closeable], label: str) -> Worker:
        return ProcessWorker(build, label)

    def wait(self, workers: Sequence[ProcessWorker], seconds: float) -> list[ProcessWorker]:
        try:
            ready = connection.wait([worker.connection for worker in workers], seconds)
        except InterruptedError:  # Ctrl-C on Windows
            return []
        return [worker for worker in workers if worker.connection in ready]


LOCAL = LocalBackend()


@contextmanager
def backend_at(ray: str | None) -> Iterator[Backend]:
    if ray is None:
        yield LOCAL
        return
    from genegate.workers.cluster import RayBackend
    from genegate.workers.ray_session import connected

    with connected(ray) as session:
        yield RayBackend(session)
