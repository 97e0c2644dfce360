"""Telling a hung simulator from a slow one, and ending it once the job has been told to stop.

Only single calls are timed, never iterations, so a slow simulator is left alone.
"""

import ctypes
import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from genegate.errors import RunError
from genegate.workers import sentry
from genegate.workers.calls import Call, CallSampler

LEAST_PATIENCE = 15.0  # seconds
SECONDS_BETWEEN_LOOKS = 0.5

current: ContextVar["Watchdog | None"] = ContextVar("watchdog", default=None)
_process_is_ours = ContextVar("process_is_ours", default=False)


class Hung(BaseException):
    """Raised inside a hung call. Not an `Exception`, which a simulator's retry loop may catch."""


class Watched(Protocol):
    def sample(self) -> Call | None:
        """The call that it is in now, if any."""

    def abort(self, reason: str) -> None:
        """Make whoever waits for that call fail. Called from another thread."""


@dataclass
class _Wait:
    serial: int
    seconds: float = 0.0  # counted in looks, so that time spent suspended is left out
    announced: bool = False
    aborted: bool = False


class Watchdog:
    def __init__(self, time_limit: float, patience: float) -> None:
        self.deadline = time.perf_counter() + time_limit
        self.patience = max(patience, LEAST_PATIENCE)
        self.interrupted = False
        self._waits: dict[Watched, _Wait | None] = {}
        self._lock = threading.Lock()

    def watch(self, subject: Watched) -> None:
        with self._lock:
            self._waits[subject] = None

    def forget(self, subject: Watched) -> None:
        with self._lock:
            self._waits.pop(subject, None)

    def is_overdue(self, subject: Watched) -> bool:
        wait = self._waits.get(subject)
        return wait is not None and wait.seconds >= self.patience

    def look(self) -> None:
        with self._lock:
            for subject, wait in self._waits.items():
                call = subject.sample()
                if call is not None and wait is not None and call.serial == wait.serial:
                    wait.seconds += SECONDS_BETWEEN_LOOKS
                    if wait.seconds >= self.patience and not wait.aborted:
                        self._overdue(subject, call, wait)
                    continue
                if wait is not None and not wait.aborted:
                    self.patience = max(self.patience, sentry.TIMES_THE_LONGEST_CALL * wait.seconds)
                self._waits[subject] = None if call is None else _Wait(call.serial)

    def _overdue(self, subject: Watched, call: Call, wait: _Wait) -> None:
        place = f" ({call.place})" if call.place else ""
        state = f"{call.name}{place} has not returned for {wait.seconds:.0f} s"
        if self.interrupted or time.perf_counter() >= self.deadline:
            cause = "an interrupt" if self.interrupted else "the time limit"
            reason = f"{state}, so {cause} ended it; whatever was saved is kept"
            if self.interrupted:  # the interrupt is raised in place of the error
                logging.getLogger("genegate").warning("%s", reason)
            wait.aborted = True
            subject.abort(reason)
        elif not wait.announced:
            wait.announced = True
            logging.getLogger("genegate").warning("still waiting: %s", state)


@contextmanager
def watching(time_limit: float = math.inf, patience: float = 0.0) -> Iterator[None]:
    """Watch this thread's own calls, and those of the pools that it opens."""
    watchdog, caller, done = Watchdog(time_limit, patience), _ThisThread(), threading.Event()
    watchdog.watch(caller)

    def keep_watch(beat: Callable[[], None]) -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            watchdog.look()
            if not watchdog.is_overdue(caller):
                beat()

    with ExitStack() as stack:
        stack.callback(current.reset, current.set(watchdog))
        stack.callback(caller.close)
        beat = stack.enter_context(_sentry_posted(time_limit, watchdog.patience))
        thread = threading.Thread(target=keep_watch, args=(beat,), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        try:
            yield
        except Hung:
            raise RunError(caller.reason) from None


class _ThisThread:
    def __init__(self) -> None:
        self._id = threading.get_ident()
        self.sample = CallSampler(self._id).sample
        self.reason = ""
        # Only a signal wakes a thread from a blocking call, and only the main thread has handlers.
        self._by_signal = sys.platform != "win32" and self._id == threading.main_thread().ident
        self._aborting = False
        if self._by_signal:
            self._handler = signal.signal(signal.SIGURG, self._raise)

    def abort(self, reason: str) -> None:
        self.reason, self._aborting = reason, True
        if self._by_signal:
            signal.pthread_kill(self._id, signal.SIGURG)
        else:
            thread, exception = ctypes.c_ulong(self._id), ctypes.py_object(Hung)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, exception)

    def close(self) -> None:
        if self._by_signal:
            signal.signal(signal.SIGURG, self._handler or signal.SIG_DFL)

    def _raise(self, *_: object) -> None:
        if self._aborting:
            self._aborting = False
            raise Hung


@contextmanager
def owning_the_process() -> Iterator[None]:
    """Allow a hang to be ended by killing this process, which no host program would want."""
    token = _process_is_ours.set(True)
    try:
        yield
    finally:
        _process_is_ours.reset(token)


@contextmanager
def _sentry_posted(time_limit: float, patience: float) -> Iterator[Callable[[], None]]:
    """Start the sentry process, and yield the function that sends it a heartbeat."""
    can_be_stopped = time_limit < math.inf or signal.getsignal(signal.SIGTERM) != signal.SIG_IGN
    if sys.platform == "win32" or not (_process_is_ours.get() and can_be_stopped):
        yield lambda: None
        return
    arguments = map(str, (os.getpid(), time_limit, patience, SECONDS_BETWEEN_LOOKS))
    command = [sys.executable, "-I", "-S", sentry.__file__, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        assert process.stdin is not None
        pipe = process.stdin.fileno()
        os.set_blocking(pipe, False)

        def beat() -> None:
            with suppress(OSError):
                os.write(pipe, sentry.HEARTBEAT)

        before = signal.set_wakeup_fd(pipe, warn_on_full_buffer=False)
        try:
            yield beat
        finally:
            signal.set_wakeup_fd(before)
            process.kill()
