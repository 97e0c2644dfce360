"""A worker owns one object, and runs its methods on request: here, or in a process of its own."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, Protocol

import cloudpickle
import psutil
from loky.backend import get_context

from genegate.errors import Error, InputError, RunError
from genegate.output import forgiving
from genegate.workers.calls import Call, CallSampler
from genegate.workers.groups import ProcessGroup
from genegate.workers.threads import ONE_THREAD
from genegate.workers.watchdog import Hung, Watchdog, owning_the_process

_SECONDS_TO_CLOSE = 5


class Closeable(Protocol):
    def close(self) -> None: ...


class Worker(Protocol):
    def send(self, method: str, *args: Any) -> None:
        """Ask for a call. Its result must be received before the next is sent."""

    def receive(self) -> Any:
        """Wait for the result. Whatever went wrong is raised as a `genegate.Error`."""

    def report_to(self, watchdog: Watchdog) -> None:
        """Have its calls watched for hangs, until it is dismissed."""

    def dismiss(self) -> None:
        """Let it begin to close, without waiting."""

    def close(self) -> None: ...


def attempt(label: str, function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except Error:
        raise
    except Exception as cause:
        raise RunError.caused_by(cause, label) from None


def packed(build: Callable[[], Closeable], label: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(build))
    except Exception as cause:
        raise InputError(
            f"{label} cannot be sent to a worker process ({cause}); use workers=1"
        ) from cause


class InlineWorker:
    """Runs in the caller's process, where a debugger works and no message is copied."""

    def __init__(self, build: Callable[[], Closeable], label: str) -> None:
        self._label = label
        self._target = attempt(label, build)

    def send(self, method: str, *args: Any) -> None:
        self._request = (getattr(self._target, method), *args)

    def receive(self) -> Any:
        return attempt(self._label, *self._request)

    def report_to(self, watchdog: Watchdog) -> None:
        pass  # it watches the caller's thread already

    def dismiss(self) -> None:
        pass

    def close(self) -> None:
        with suppress(Exception, Hung):  # a failed clean-up must not cost the finished work
            self._target.close()


class ProcessWorker:
    """Runs in a fresh interpreter, which neither forks JAX nor imports `__main__` again.

    Messages go over a bare pipe, because an executor's queues and threads would cost more
    than a short horizon does.
    """

    def __init__(
        self, build: Callable[[], Closeable], label: str, variables: Mapping[str, str] = {}
    ) -> None:
        shipped, context = packed(build, label), get_context("loky")
        self._label = label
        self._busy = False
        self._watchdog: Watchdog | None = None
        self._samples = 0
        self._aborted_for: str | None = None
        self.connection, far_end = context.Pipe()
        self._lifeline, far_lifeline = context.Pipe()
        self._group = ProcessGroup()
        self._process = context.Process(
            target=_serve,
            args=(far_end, far_lifeline, self._group.id, shipped, label),
            env={**ONE_THREAD, **variables},
        )
        self._process.start()
        far_end.close()
        far_lifeline.close()

    def send(self, method: str, *args: Any) -> None:
        self._busy = True
        with suppress(OSError):  # `receive` reports the death
            _send(self.connection, (method, args))

    def receive(self) -> Any:
        try:
            result = _receive(self.connection)
        except (EOFError, OSError):
            raise RunError(self._aborted_for or self._cause_of_death()) from None
        self._busy = False
        if isinstance(result, Error):
            raise result
        return result

    def report_to(self, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        watchdog.watch(self)

    def sample(self) -> Call | None:
        """Take the worker's answer to the last request for a sample, and ask for the next."""
        with suppress(EOFError, OSError):
            if self._lifeline.poll():
                call: Call | None = _receive(self._lifeline)
                self._samples += 1
                _send(self._lifeline, None)
                return call
            if self._samples and self._busy:  # it has started, but something holds its GIL
                return Call(-self._samples, f"compiled code in {self._label}")
        return None

    def abort(self, reason: str) -> None:
        self._aborted_for = reason
        _kill_tree(self._process.pid)

    def dismiss(self) -> None:
        if self._watchdog is not None:
            self._watchdog.forget(self)
        self.connection.close()

    def close(self) -> None:
        self.dismiss()
        try:
            if not self._busy:
                self._await_exit()
        finally:
            if self._process.is_alive():
                _kill_tree(self._process.pid)  # a simulator may have left the group
            self._group.kill()
            self._process.join()
            self._lifeline.close()

    def _await_exit(self) -> None:
        """One long `join` would also wait for a simulator that inherited the worker's files."""
        deadline = time.perf_counter() + _SECONDS_TO_CLOSE
        while self._process.is_alive() and time.perf_counter() < deadline:
            with suppress(InterruptedError):
                self._process.join(0.05)

    def _cause_of_death(self) -> str:
        self._await_exit()
        code = self._process.exitcode or 0
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return f"a worker process died ({how}) while running {self._label}"


# On Windows, Ctrl-C interrupts a wait on a pipe even if its handler raises nothing.
def _send(connection: Connection, message: Any) -> None:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    while True:
        try:
            return connection.send_bytes(content)
        except InterruptedError:
            continue


def _receive(connection: Connection) -> Any:
    while True:
        try:
            return connection.recv()
        except InterruptedError:
            continue


def _kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*reversed(root.children(recursive=True)), root]:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.kill()


def _hold_lifeline(lifeline: Connection, sampler: CallSampler) -> None:
    """Tell the parent which call is running whenever it asks, and die when it does."""
    with suppress(EOFError, OSError):
        while True:
            _receive(lifeline)
            _send(lifeline, sampler.sample())
    _kill_tree(os.getpid())


def _serve(
    connection: Connection, lifeline: Connection, group: int | None, shipped: bytes, label: str
) -> None:
    """Answer requests until the parent closes the pipe, or dies."""
    for number in (signal.SIGINT, signal.SIGTERM):  # what they mean is the parent's decision
        signal.signal(number, lambda *_: None)
    sys.stdout, sys.stderr = (stream and forgiving(stream) for stream in (sys.stdout, sys.stderr))
    with suppress(EOFError, OSError), owning_the_process():
        if group is not None:
            os.setpgid(0, group)
            for pipe in (connection, lifeline):  # a simulator's copy would hide this one's death
                os.set_inheritable(pipe.fileno(), False)
                os.register_at_fork(after_in_child=pipe.close)
        _send(lifeline, None)
        sampler = CallSampler(threading.get_ident())
        threading.Thread(target=_hold_lifeline, args=(lifeline, sampler), daemon=True).start()
        with closing(sampler):
            _answer(connection, shipped, label)


def _answer(connection: Connection, shipped: bytes, label: str) -> None:
    try:
        worker = InlineWorker(lambda: pickle.loads(shipped)(), label)
    except Error as error:
        _receive(connection)
        _send(connection, error)
        return
    try:
        while True:
            method, args = _receive(connection)
            worker.send(method, *args)
            try:
                result = worker.receive()
            except Error as error:
                result = error
            _send(connection, result)
    finally:
        worker.close()
