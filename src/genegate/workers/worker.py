"""A worker owns one object, and runs its methods on request: here, or in a process of its own."""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Protocol

import cloudpickle
import psutil
from loky.backend import get_context
from loky.backend.utils import kill_process_tree

from genegate.errors import Error, InputError, RunError

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_SECONDS_TO_CLOSE = 5


class Closeable(Protocol):
    def close(self) -> None: ...


class Worker(Protocol):
    def send(self, method: str, *args: Any) -> None:
        """Ask for a call. Its result must be received before the next is sent."""

    def receive(self) -> Any:
        """Wait for the result. Whatever went wrong is raised as a `genegate.Error`."""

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

    def dismiss(self) -> None:
        pass

    def close(self) -> None:
        with suppress(Exception):  # a failed clean-up must not cost the finished work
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
        self.connection, far_end = context.Pipe()
        self._process = context.Process(
            target=_serve,
            args=(far_end, shipped, label, os.getpid()),
            env={**ONE_THREAD, **variables},
        )
        self._process.start()
        far_end.close()

    def send(self, method: str, *args: Any) -> None:
        self._busy = True
        with suppress(OSError):  # `receive` reports the death
            _send(self.connection, (method, args))

    def receive(self) -> Any:
        try:
            result = self.connection.recv()
        except (EOFError, OSError):
            self._process.join(_SECONDS_TO_CLOSE)
            code = self._process.exitcode or 0
            how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise RunError(f"a worker process died ({how}) while running {self._label}") from None
        self._busy = False
        if isinstance(result, Error):
            raise result
        return result

    def dismiss(self) -> None:
        self.connection.close()

    def close(self) -> None:
        self.dismiss()
        if not self._busy:
            self._process.join(_SECONDS_TO_CLOSE)
        if self._process.is_alive():
            kill_process_tree(self._process)  # with any simulator that it has started


def _send(connection: Connection, message: Any) -> None:
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def _die_with(parent: int) -> None:
    """A worker in the middle of a long call would not notice that its parent was killed."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)


def _serve(connection: Connection, shipped: bytes, label: str, parent: int) -> None:
    """Answer requests until the parent closes the pipe, or dies."""
    for number in (signal.SIGINT, signal.SIGTERM):  # what they mean is the parent's decision
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    with suppress(EOFError, OSError):
        try:
            worker = InlineWorker(lambda: pickle.loads(shipped)(), label)
        except Error as error:
            connection.recv()
            _send(connection, error)
            return
        try:
            while True:
                method, args = connection.recv()
                worker.send(method, *args)
                try:
                    result = worker.receive()
                except Error as error:
                    result = error
                _send(connection, result)
        finally:
            worker.close()
