"""Putting off Ctrl-C and SIGTERM until a run can be saved, but not for a hung simulator."""

import functools
import math
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, Self, TypeVar

from genegate.output import forgiving
from genegate.workers import watchdog

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def watched(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let `job` say which call hangs, and let its `time_limit` or an interrupt end that call."""

    @functools.wraps(job)
    def run(*args: Arguments.args, **settings: Arguments.kwargs) -> Result:
        given: Any = settings.get("time_limit")
        time_limit = math.inf
        with suppress(TypeError, ValueError, OverflowError):  # the job refuses a wrong one
            time_limit = float(given)
        with watchdog.watching(time_limit):
            return job(*args, **settings)

    return run


class Interrupts:
    """A context in which the first signal only sets `pending`, and a second acts at once.

    On leaving, the signal is raised again, so that the host program's own handling applies.
    """

    def __init__(self) -> None:
        self.pending: int | None = None
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._before[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        self._hand_back()
        if self.pending is not None:
            signal.raise_signal(self.pending)

    def _note(self, number: int, frame: object) -> None:
        self.pending = number
        self._hand_back()
        if watcher := watchdog.current.get():
            watcher.interrupted = True
        notice = "Saving when this iteration ends. Interrupt again to stop now."
        with suppress(RuntimeError):  # the signal came in the middle of another print
            print(notice, file=forgiving(sys.stderr))

    def _hand_back(self) -> None:
        while self._before:
            signal.signal(*self._before.popitem())
