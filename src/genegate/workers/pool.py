"""A fixed group of workers, each holding the same kind of object."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from genegate.workers import watchdog
from genegate.workers.backends import LOCAL, Backend
from genegate.workers.worker import Closeable, InlineWorker, Worker


def shares(items: int, parts: int) -> list[slice]:
    """Split `items` into at most `parts` runs of nearly equal length, none empty."""
    parts = min(parts, items)
    return [slice(*ends) for ends in pairwise(items * part // parts for part in range(parts + 1))]


class Pool:
    """A lone local worker runs in this process. `label` names the user's code in errors."""

    def __init__(
        self, build: Callable[[], Closeable], size: int, label: str, backend: Backend = LOCAL
    ) -> None:
        kind = InlineWorker if size == 1 and not backend.remote else backend.start
        self.workers: list[Worker] = []
        try:
            for _ in range(size):
                self.workers.append(kind(build, label))
                if watcher := watchdog.current.get():
                    self.workers[-1].report_to(watcher)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self.workers)

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `method` on the first `len(arguments)` workers at once; results are in order."""
        workers = self.workers[: len(arguments)]
        for worker, args in zip(workers, arguments, strict=True):
            worker.send(method, *args)
        return [worker.receive() for worker in workers]

    def close(self) -> None:
        close_all(self.workers)


def close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:  # an interpreter takes a while to exit, so all start at once
        worker.dismiss()
    for worker in workers:
        worker.close()
