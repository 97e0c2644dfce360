"""Comparing algorithms: the same budget, several seeds, and a verdict that allows for luck."""

import json
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.envs.sources import Wrappers, with_wrappers
from genegate.jobs.batch import run_all
from genegate.jobs.contestants import Entries, Envs, Job, jobs_of
from genegate.jobs.execution import Progress
from genegate.jobs.interrupts import watched
from genegate.jobs.report import REPORT_FILE, is_page
from genegate.jobs.reuse import check_reusable, set_aside_failures
from genegate.reporting import tables
from genegate.reporting.groups import Task, tasks_of
from genegate.reporting.page import facts_of, page, sections_of
from genegate.reporting.progress import ComparisonStatus, number, progress_view
from genegate.reporting.verdict import Verdict, verdicts_of
from genegate.runs.claims import check_absent, claim, holds_json_with
from genegate.runs.records import Criterion, RunRecord
from genegate.settings.jobs import CompareSettings
from genegate.workers.backends import backend_at
from genegate.writing import write_atomically, writing_to

VERDICT_FORMAT = 1
_VERDICT_FILE = "verdict.json"


@dataclass(frozen=True)
class Comparison:
    """A verdict for each task and, if there are several, for all. Print it for the tables."""

    verdicts: list[Verdict]  # one for each task; with several, a last one for all together
    runs: list[dict[str, Any]]  # the rows of `runs.csv`
    path: Path | None

    @property
    def winner(self) -> str | None:
        return self.verdicts[-1].winner

    @property
    def failures(self) -> list[dict[str, Any]]:
        return [run for run in self.runs if run["state"] == "failed"]

    def as_dict(self) -> dict[str, Any]:
        """All of it as plain data, as `--json` prints it."""
        verdicts = [asdict(verdict) for verdict in self.verdicts]
        return {"winner": self.winner, "verdicts": verdicts, "runs": self.runs}

    def __str__(self) -> str:
        sections = [(f"{v.task}: {v.summary}", tables.tables_of(v)) for v in self.verdicts]
        for run in self.failures:
            cause = run["failure"].partition("\n")[0]
            sections.append(
                (f"{run['name']} on {run['task']}, seed {run['seed']}, failed: {cause}", [])
            )
        return tables.as_text(sections)


@watched
def compare(
    envs: Envs,
    algos: Entries = ("ppo", "g2ppo", "ars"),
    seeds: int = 5,
    *,
    out: str | PathLike[str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Wrappers | None = None,
    validation_env_kwargs: Mapping[str, Any] | None = None,
    metric: str | None = None,
    lower_is_better: bool = False,
    target: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = False,
    **settings: Any,
) -> Comparison:
    """Train every algorithm on every environment, and say which is better, if any is.

    Args:
        envs: One environment, a list of them, or a dict that names each.
        algos: A list of entries, or a dict that names each. An entry is an algorithm's name, or
            a dict of `algo` and the settings that it changes.
        seeds: Runs of each entry on each environment.
        out: The folder for the runs, the verdict and the page. The same call skips what has
            finished there, and resumes or retries the rest. Runs of other code or arguments are
            refused. Without it, nothing is kept.
        env_kwargs: Keyword arguments for every environment.
        wrappers: As for `train`, round every environment.
        validation_env_kwargs: As for `train`, for every run.
        metric: A number in each episode's last `info` to judge by, in place of the score.
        lower_is_better: Whether that is so of `metric`.
        target: The training score, or value of `metric`, to time each run to. It stops none.
        workers: Runs at a time; by default, one for each usable core.
        ray: A Ray cluster to run on: `HOST:PORT`, `auto` or `local`.
        progress: True shows progress on standard error. A function is given a record as each
            run ends instead.
        **settings: `steps`, `preset` and others of `train`, for every entry that has them.
    """
    own = CompareSettings.checked({"seeds": seeds, "target": target, "workers": workers})
    criterion = Criterion.checked(metric, lower_is_better)
    env_kwargs = with_wrappers(env_kwargs, wrappers)
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory())).expanduser()
        jobs = jobs_of(folder, envs, algos, own.seeds, env_kwargs, settings, validation_env_kwargs)
        _check_replaceable(folder)
        stack.enter_context(claim(folder))
        check_reusable(folder, jobs)
        set_aside_failures(folder, jobs)
        _finish(jobs, own.workers, ray, progress, criterion)
        tasks = tasks_of(RunRecord.read(job.folder, criterion) for job in jobs)
        result = Comparison(
            verdicts_of(tasks, own.target), tables.run_rows(tasks), folder if out else None
        )
        if out:
            _write(folder, tasks, result)
        return result


def _check_replaceable(folder: Path) -> None:
    """The verdict is written first, so it vouches for the files beside it."""
    if not holds_json_with(folder / _VERDICT_FILE, "format", "verdicts"):
        check_absent(folder, (_VERDICT_FILE, "verdict.csv", "pairs.csv", "runs.csv"))
        if not is_page(folder / REPORT_FILE):  # `report` may have been run on the first runs
            check_absent(folder, [REPORT_FILE])


def _finish(
    jobs: Sequence[Job],
    workers: int | None,
    ray: str | None,
    progress: Progress,
    criterion: Criterion,
) -> None:
    waiting = [job for job in jobs if RunRecord.read(job.folder).state != "finished"]
    if not waiting:
        return
    with ExitStack() as stack:
        backend, started = stack.enter_context(backend_at(ray)), time.perf_counter()
        listen = progress if callable(progress) else None
        if progress is True:
            title = f"Training {len(waiting):,} of {len(jobs):,} runs"
            listen = stack.enter_context(progress_view(title, ComparisonStatus(len(waiting), None)))
            listen(ComparisonStatus.record(0, 0, None))
        ended = stack.enter_context(closing(run_all(waiting, workers, backend)))
        for done, job in enumerate(ended, 1):
            run, seconds = RunRecord.read(job.folder, criterion), time.perf_counter() - started
            # A misspelt metric is refused here, before the other runs are made.
            latest = f"{job.title}: {'failed' if run.score is None else number(run.outcome)}"
            if listen:
                listen(ComparisonStatus.record(done, seconds, latest))


def _write(folder: Path, tasks: Sequence[Task], result: Comparison) -> None:
    contents = {
        _VERDICT_FILE: json.dumps(
            {"format": VERDICT_FORMAT, **result.as_dict()}, indent=1
        ).encode(),
        "verdict.csv": tables.as_csv(tables.verdict_rows(result.verdicts)),
        "pairs.csv": tables.as_csv(tables.pair_rows(result.verdicts)),
        "runs.csv": tables.as_csv(result.runs),
        REPORT_FILE: page(
            folder.resolve().name, sections_of(tasks, result.verdicts), facts=facts_of(tasks)
        ),
    }
    with writing_to(folder):
        for name, content in contents.items():
            write_atomically(folder / name, content)
