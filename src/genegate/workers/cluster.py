"""Workers on Ray.

Each call is a task, not a message to an actor, so Ray can run it on whichever core is free and
run it again if its node is lost. A node's process keeps the object that it last built.
"""

import importlib.util
import logging
import os
import pickle
import socket
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from genegate import usercode
from genegate.errors import Error, InputError, RunError, missing_extra
from genegate.workers.worker import ONE_THREAD, Closeable, InlineWorker, Worker, packed

_RETRIES = 3
_SECONDS_TO_CONNECT = 10
_LOOPBACK = ("local", "localhost", "127.0.0.1")


@contextmanager
def connected(address: str) -> Iterator["RayBackend"]:
    """`local` starts a private Ray. A connection that the host program made is used as it is."""
    if importlib.util.find_spec("ray") is None:
        raise missing_extra("a Ray cluster", "ray")
    host, _, port = address.removeprefix("ray://").partition(":")
    # Ray reads these on import. It would report usage, upload the working folder under `uv run`,
    # and listen on the outward address in place of the loopback one.
    quiet = ["RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"]
    for name in quiet + ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] * (host in _LOOPBACK):
        os.environ.setdefault(name, "0")
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            own: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
            try:
                if address not in ("local", "auto"):  # Ray itself would keep trying for minutes
                    socket.create_connection((host, int(port)), _SECONDS_TO_CONNECT).close()
                stack.callback(ray.shutdown)
                ray.init(address, logging_level=logging.ERROR, **own)
            except ValueError:
                raise InputError(f"ray takes HOST:PORT, auto or local, not {address!r}") from None
            except (OSError, ray.exceptions.RayError) as cause:
                raise InputError(f"cannot reach Ray at {address}: {cause}") from None
        yield RayBackend(ray)


class RayBackend:
    remote = True

    def __init__(self, ray: Any) -> None:
        self.ray = ray
        self.task = ray.remote(max_retries=_RETRIES, runtime_env={"env_vars": ONE_THREAD})(_serve)
        self._parcels: dict[Callable[[], Closeable], tuple[str, Any]] = {}

    def cores(self) -> int:
        return max(1, int(self.ray.cluster_resources().get("CPU", 0)))

    def start(self, build: Callable[[], Closeable], label: str) -> Worker:
        if build not in self._parcels:
            parcel = self.ray.put((usercode.sources(), packed(build, label)))
            self._parcels[build] = uuid.uuid4().hex, parcel
        return _RayWorker(self, *self._parcels[build], label)

    def wait(self, workers: Sequence["_RayWorker"], seconds: float) -> list["_RayWorker"]:
        ready, _ = self.ray.wait([worker.pending for worker in workers], timeout=seconds)
        return [worker for worker in workers if worker.pending in ready]


class _RayWorker:
    def __init__(self, backend: RayBackend, key: str, parcel: Any, label: str) -> None:
        self._ray, self._task, self._label = backend.ray, backend.task, label
        self._recipe = key, [parcel], label  # in a list, Ray does not fetch it unasked
        self.pending: Any = None

    def send(self, method: str, *args: Any) -> None:
        # As bytes, since the arguments may name modules that the parcel has yet to bring.
        self.pending = self._task.remote(*self._recipe, pickle.dumps((method, args)))

    def receive(self) -> Any:
        try:
            result = pickle.loads(self._ray.get(self.pending))
        except self._ray.exceptions.RayError as cause:
            raise RunError(f"Ray could not run {self._label}: {cause}") from None
        self.pending = None
        if isinstance(result, Error):
            raise result
        return result

    def dismiss(self) -> None:
        if self.pending is not None:
            self._ray.cancel(self.pending, force=True)
            self.pending = None

    close = dismiss


_built: dict[str, InlineWorker] = {}
_held = ExitStack()


def _serve(key: str, parcel: list[Any], label: str, request: bytes) -> bytes:
    """Runs on a node."""
    import ray

    try:
        if key not in _built:
            _built.clear()
            _held.close()
            sources, build = ray.get(parcel[0])
            _held.enter_context(usercode.installed(sources))
            worker = InlineWorker(lambda: pickle.loads(build)(), label)
            _built[key] = _held.enter_context(closing(worker))
        method, args = pickle.loads(request)
        _built[key].send(method, *args)
        return pickle.dumps(_built[key].receive())
    except Error as error:
        return pickle.dumps(error)
