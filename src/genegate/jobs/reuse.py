"""Which of the runs that are already in a comparison's folder may stand for the ones it needs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from genegate.envs.sources import EnvSource
from genegate.errors import InputError
from genegate.fingerprints import fingerprint
from genegate.jobs.contestants import Job, folder_name
from genegate.runs.claims import holds_json_with
from genegate.runs.files import RECORD_KEYS, RESULT_FILE, is_from_first_release, read_config
from genegate.runs.folder import check_free
from genegate.runs.provenance import VALIDATION_ARGS, described, has_changed
from genegate.runs.records import RunRecord
from genegate.writing import writing_to

# Where files lie is no part of a run: the fingerprints say whether they are the same.
_NOT_COMPARED = {"device", "workers", "env", "env_args", *RECORD_KEYS}
_UNPLANNED = ("preset", "init")  # a job's config has them only once its environment has been tried


def folder_for(first: Path, sources: Mapping[str, EnvSource]) -> Path:
    """`first` or, if that holds the runs of other code, a folder beside it for this code."""
    code = fingerprint([source.fingerprint for source in sources.values()])[:6]
    later = first.with_name(f"{first.name}-{code}")
    taken = any(run.state != "failed" for run, _ in _of_other_code(first, sources))
    return later if taken or later.exists() else first


def check_reusable(out: Path, jobs: Sequence[Job]) -> None:
    others = list(_of_other_code(out, _sources(jobs)))
    for run, source in others:
        if run.state != "failed":
            raise InputError(f"{run.path} holds a run {_change(run, source)}; choose another out")
    failed = {run.path for run, _ in others}
    for job in jobs:
        if job.folder not in failed:
            _check_same_settings(job)


def set_aside_failures(out: Path, jobs: Sequence[Job]) -> None:
    """Runs that failed on code which has since been mended start afresh. Nothing is deleted."""
    for run, _ in list(_of_other_code(out, _sources(jobs))):
        hidden = (run.path.with_name(f".{run.path.name}-failed-{n}") for n in count(1))
        with writing_to(out):
            run.path.rename(next(path for path in hidden if not path.exists()))


def _sources(jobs: Sequence[Job]) -> dict[str, EnvSource]:
    return {job.settings["task"]: job.source for job in jobs}


def _of_other_code(
    out: Path, sources: Mapping[str, EnvSource]
) -> Iterator[tuple[RunRecord, EnvSource]]:
    """Of any entry or seed, whether it is asked for now or not."""
    for task, source in sources.items():
        for folder in sorted((out / folder_name(task)).glob("*/seed-*")):
            run = RunRecord.read(folder)
            if "earlier" in run.config or has_changed(run.config, source):
                yield run, source


def _change(run: RunRecord, source: EnvSource) -> str:
    if not has_changed(run.config, source):
        return f"that began with other code or arguments for {source.label}"
    then, now = run.config.get("env_args", []), list(described(source).get("env_args") or ())
    if sorted(then) != sorted(now):
        return f"whose env_args are {then}, not {now}"
    return f"from before a change to the code or arguments of {source.label}"


def _check_same_settings(job: Job) -> None:
    stored = read_config(job.folder)
    if stored is None:
        if not holds_json_with(job.folder / RESULT_FILE, "format", "failure"):
            check_free(job.folder)
        return
    method = stored.get("method_fingerprint")
    ignored = _NOT_COMPARED | ({"init"} if method else set())
    if is_from_first_release(stored) and ("env" in stored) != ("env" in job.config):
        ignored -= {"env"}  # nothing can show that a name and an object are one environment
    # Defaults may follow the environment, so if that could not be tried they are unknown.
    given = [*job.settings, "steps", "eval_episodes", VALIDATION_ARGS]
    for name in [*job.config, *stored] if job.probed else [n for n in given if n not in _UNPLANNED]:
        if name not in ignored and stored.get(name) != (value := job.config.get(name)):
            raise InputError(
                f"{job.folder} holds a run whose {name} is {stored.get(name)!r}, not {value!r}; "
                "choose another out"
            )
    comparable = job.probed and not is_from_first_release(stored)
    if comparable and method != job.config.get("method_fingerprint"):
        raise InputError(
            f"{job.folder} holds a run with another schedule function or init; choose another out"
        )
