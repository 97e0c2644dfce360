"""Workers on Ray.

Each call is a task, not a message to an actor, so Ray can run it on whichever core is free and
run it again if its node is lost. A node's process keeps the object that it last built.
"""

import atexit
import math
import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

from genegate import usercode
from genegate.errors import Error, RunError
from genegate.workers.calls import Call
from genegate.workers.threads import ONE_THREAD
from genegate.workers.watchdog import Watchdog, watching
from genegate.workers.worker import Closeable, InlineWorker, Worker, packed

_RETRIES = 3
# A task reserves one core and no GPU, but unless asked, Ray lets it see all of a node's.
_NO_GPU = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1", "JAX_PLATFORMS": "cpu"}


class RayBackend:
    remote = True

    def __init__(self, ray: Any) -> None:
        self.ray = ray
        variables = ONE_THREAD | _NO_GPU
        self.task = ray.remote(max_retries=_RETRIES, runtime_env={"env_vars": variables})(_serve)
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
        self._recipe = key, [parcel], label  # in a list, so Ray sends only the reference
        self.pending: Any = None
        self._watchdog: Watchdog | None = None
        self._tasks = 0

    def send(self, method: str, *args: Any) -> None:
        watchdog, limits = self._watchdog, (math.inf, 0.0)
        if watchdog is not None:
            limits = watchdog.deadline - time.perf_counter(), watchdog.patience
        self._tasks += 1
        # As bytes, since the arguments may name modules that the parcel has yet to bring.
        self.pending = self._task.remote(*self._recipe, pickle.dumps((method, args)), limits)

    def receive(self) -> Any:
        try:
            result = pickle.loads(self._ray.get(self.pending))
        except self._ray.exceptions.RayError as cause:
            raise RunError(f"Ray could not run {self._label}: {cause}") from None
        self.pending = None
        if isinstance(result, Error):
            raise result
        return result

    def report_to(self, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        watchdog.watch(self)

    def sample(self) -> Call | None:
        """A node times its own calls, but hears of no interrupt: then the whole task is timed."""
        if self.pending is None or self._watchdog is None or not self._watchdog.interrupted:
            return None
        return Call(self._tasks, f"Ray's task for {self._label}")

    def abort(self, reason: str) -> None:
        if (pending := self.pending) is not None:
            self._ray.cancel(pending, force=True)

    def dismiss(self) -> None:
        if self._watchdog is not None:
            self._watchdog.forget(self)
        if self.pending is not None:
            self._ray.cancel(self.pending, force=True)
            self.pending = None

    close = dismiss


_built: dict[str, InlineWorker] = {}
_held = ExitStack()
atexit.register(_held.close)


def _serve(
    key: str, parcel: list[Any], label: str, request: bytes, limits: tuple[float, float]
) -> bytes:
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
        with watching(*limits):
            return pickle.dumps(_built[key].receive())
    except Error as error:
        return pickle.dumps(error)
