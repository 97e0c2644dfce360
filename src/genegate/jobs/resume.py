"""Continuing a run from its newest whole checkpoint."""

import time
from collections.abc import Mapping
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.envs.arguments import parse_env_args
from genegate.envs.sources import EnvLike, env_source
from genegate.errors import InputError, unknown_name
from genegate.jobs.execution import Plan, Progress, Run, execute
from genegate.jobs.interrupts import watched
from genegate.runs.folder import RunFolder
from genegate.settings.algorithms import train_settings
from genegate.settings.base import A_FUNCTION
from genegate.workers.backends import backend_at

_NOT_SETTINGS = ("env", "env_args", "algo", "preset", "init")
_MAY_CHANGE = ("workers", "target", "time_limit", "schedule")


@watched
def resume(
    run: str | PathLike[str],
    env: EnvLike | None = None,
    total_steps: float | None = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    ray: str | None = None,
    progress: Progress = False,
    **settings: Any,
) -> Run:
    """Continue a run exactly as it would have gone on.

    Args:
        run: The run folder.
        env: Only where the run was given an object that has no importable name.
        total_steps: A new budget for the whole run, which extends a finished one.
        env_kwargs: Keyword arguments for `env`.
        ray: As for `train`.
        progress: As for `train`.
        **settings: `workers`, `target` or `time_limit`, to change them; `schedule`, if the run
            was given a function.
    """
    started = time.perf_counter()
    for name in settings.keys() - _MAY_CHANGE:
        raise unknown_name("setting of resume", name, [*_MAY_CHANGE, "total_steps"])
    if total_steps is not None:
        settings["steps"] = total_steps
    with closing(RunFolder.existing(Path(run).expanduser())) as folder:
        config = folder.config()
        stored = {name: value for name, value in config.items() if name not in _NOT_SETTINGS}
        if (stored | settings).get("schedule") == A_FUNCTION:
            raise InputError("this run's schedule is a function: pass it to genegate.resume")
        checked = train_settings(config["algo"], None, stored | settings)
        if env is None:
            if "env" not in config:
                raise InputError("this run's environment has no name: pass it to genegate.resume")
            env, env_kwargs = (
                config["env"],
                {**parse_env_args(config["env_args"]), **(env_kwargs or {})},
            )
        source, start = env_source(env, env_kwargs), folder.checkpoint()
        if total_steps is not None and checked.steps < min(start.steps, stored["steps"]):
            raise InputError(
                f"total_steps counts the whole run, which is at {start.steps:,} already"
            )
        plan = Plan(config["algo"], checked, source, source.probe(), start)
        plan.check(ray)
        # Workers and a time limit are about this sitting, not about the run.
        folder.write_config(config | {"steps": checked.steps, "target": checked.target})
        with backend_at(ray) as backend:
            return execute(plan, backend, folder, progress, started)
