"""Running many runs, one on each core, whether the cores share this disk or not."""

import os
import signal
import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from genegate.errors import Error, RunError
from genegate.jobs.contestants import Job
from genegate.jobs.resume import resume
from genegate.jobs.train import train
from genegate.runs.files import (
    CONFIG_FILE,
    METRICS_RECORD,
    RESULT_FILE,
    read_config,
    write_config,
    write_result,
)
from genegate.runs.provenance import sealed
from genegate.workers.backends import Backend
from genegate.workers.dispatcher import Dispatcher
from genegate.writing import write_atomically, writing_to

Files = dict[str, bytes]


class _Order(NamedTuple):
    job: int
    files: Files | None  # the run's folder so far, for a worker that has no access to it


def run_all(
    jobs: Sequence[Job], workers: int | None, backend: Backend
) -> Generator[Job, None, None]:
    """Start or resume each job, and yield it once its folder says how it ended."""
    cores = workers or backend.cores()
    limits = [job.most_at_once for job in jobs if job.most_at_once and not backend.remote]
    at_once = min(cores, len(jobs), *([] if workers else limits))
    spare = 1 if backend.remote else max(1, cores // at_once)
    orders = (
        _Order(i, _files(job.folder) if backend.remote else None) for i, job in enumerate(jobs)
    )
    build = partial(_Runner, jobs, spare)
    with closing(Dispatcher(build, at_once, "the run", backend)) as dispatcher:
        for order, result, _ in dispatcher.run(orders):
            job = jobs[order.job]
            files, failure = ({}, str(result)) if isinstance(result, RunError) else result
            _unpack(files, job.folder)
            if CONFIG_FILE in files:
                _adopt(job.folder)
            if failure is not None:
                write_result(job.folder, {"failure": failure, "config": job.config})
            yield job


def share_the_machine(cores: int, may_use_gpu: bool) -> None:
    """For a process that makes runs beside others, before it imports JAX."""
    os.environ["PJRT_NPROC"] = str(cores)  # XLA's threads would crowd the other runs
    if not may_use_gpu:  # each process would hold memory on a GPU
        os.environ.setdefault("JAX_PLATFORMS", "cpu")


class _Runner:
    def __init__(self, jobs: Sequence[Job], workers: int) -> None:
        self._jobs, self._workers = jobs, workers
        share_the_machine(workers, any(job.most_at_once for job in jobs))

    def ready(self) -> None:
        pass

    def perform(self, order: _Order) -> tuple[Files, str | None]:
        job = self._jobs[order.job]
        if order.files is None:
            for number in (signal.SIGINT, signal.SIGTERM):  # the comparison decides what they mean
                signal.signal(number, signal.SIG_IGN)
            return {}, self._failure_of(job, job.folder)
        with tempfile.TemporaryDirectory() as folder:
            _unpack(order.files, Path(folder))
            failure = self._failure_of(job, Path(folder))
            return _files(Path(folder)), failure

    def close(self) -> None:
        pass

    def _failure_of(self, job: Job, folder: Path) -> str | None:
        common: dict[str, Any] = {"workers": self._workers}
        try:
            if (folder / CONFIG_FILE).exists():
                function = {name: value for name, value in job.settings.items() if callable(value)}
                resume(folder, job.source, **common, **function)
            else:
                (folder / RESULT_FILE).unlink(missing_ok=True)  # that of an earlier failure
                train(job.source, out=folder, **common, **job.settings)
        except Error as error:
            return "\n".join([str(error), *getattr(error, "__notes__", ())])
        return None


def _adopt(folder: Path) -> None:
    """A run that came from a cluster's node was sealed there, for another folder."""
    with writing_to(folder):
        write_config(folder, sealed(read_config(folder) or {}, folder))


def _files(folder: Path) -> Files:
    paths = [*folder.glob("[!.]*"), folder / METRICS_RECORD]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def _unpack(files: Files, folder: Path) -> None:
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob("events.out.tfevents.*.genegate") if files else ():
            stale.unlink()
        # The settings mark a folder as resumable, and the result as finished.
        for name in sorted(files, key=lambda name: (name == RESULT_FILE, name == CONFIG_FILE)):
            write_atomically(folder / Path(name).name, files[name])
