"""Running a grid of training runs for a study, through `compare`."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

import genegate
from genegate.envs.sources import EnvLike, env_source, label_of
from genegate.errors import unknown_name
from genegate.reporting.groups import Entry, Task, tasks_of
from genegate.reporting.verdict import failed_seeds
from genegate.runs.records import RunRecord, runs_under
from genegate.studies.claims import mean_and_range
from genegate.studies.study import Request
from genegate.workers.backends import LOCAL

_EARLY = 0.25  # of the budget


def trained(
    request: Request,
    entries: Mapping[str, Mapping[str, Any]],
    envs: Mapping[str, EnvLike] | Sequence[str],
    steps: int,
    seeds: int,
    *,
    seconds_to_learn_a_step: float,
    **shared: Any,
) -> list[Task]:
    """The arguments are the study's own, which the request may change.

    The time to learn is beside the environment's own, on one core of a recent machine.
    """
    asked = request.settings
    steps, seeds = asked.steps or steps, asked.seeds or seeds
    known = envs if isinstance(envs, Mapping) else {}
    named = {label_of(name): known.get(name, name) for name in asked.envs or envs}
    by_lower_case = {name.lower(): name for name in entries}
    for name in {name.lower() for name in asked.algos or ()} - by_lower_case.keys():
        raise unknown_name("entry", name, entries)
    chosen = {
        by_lower_case[n.lower()]: entries[by_lower_case[n.lower()]] for n in asked.algos or entries
    }
    runs = len(named) * len(chosen) * seeds
    pace = np.mean([_step_seconds(env) for env in named.values()]) + seconds_to_learn_a_step
    cores = min(asked.workers or LOCAL.cores(), runs)
    request.announce(f"{runs} runs of {steps:,} steps", float(runs * (2 + steps * pace) / cores))
    folder = request.folder / "runs"
    result = genegate.compare(
        named,
        chosen,
        seeds,
        out=folder,
        steps=steps,
        workers=asked.workers,
        ray=request.ray,
        progress=request.progress,
        **shared,
    )
    wanted = [(run["task"], run["name"], run["seed"]) for run in result.runs]
    found = {(r.task, r.config["name"], r.config["seed"]): r for r in runs_under(folder)}
    return tasks_of(found[key] for key in wanted)


def _step_seconds(env: EnvLike, steps: int = 200) -> float:
    source = env_source(env)
    source.probe()
    with closing(source.build()) as built:
        built.reset(seed=0)
        action, started = built.action_space.sample(), time.process_time()
        for _ in range(steps):
            if any(built.step(action)[2:4]):
                built.reset()
        return (time.process_time() - started) / steps


def early_score(run: RunRecord) -> float:
    """The mean training score over the first quarter of the budget."""
    scores = run.columns["score"][run.columns["steps"] <= _EARLY * run.config["steps"]]
    scores = scores[np.isfinite(scores)]
    return float(scores.mean()) if len(scores) else np.nan


def last(run: RunRecord, column: str) -> int | None:
    return int(run.columns[column][-1]) if column in run.columns else None


def by_entry(task: Task) -> dict[str, list[RunRecord]]:
    return {entry.name: entry.scored for entry in task.entries}


def finals(runs: Sequence[RunRecord]) -> list[float]:
    return [run.result["score"] for run in runs]


def final_scores(entry: Entry) -> str:
    failed = failed_seeds(entry)
    return mean_and_range(finals(entry.scored)) + f", {failed} failed" * bool(failed)


def score_rows(tasks: Sequence[Task]) -> list[dict[str, Any]]:
    return [
        {
            "task": task.name,
            "name": entry.name,
            "seed": run.config["seed"],
            "steps": run.result.get("steps"),
            "score": None if run.score is None else round(run.score, 2),
            "early_score": round(early_score(run), 2),
            "last_generation": last(run, "generation"),
            "elite_changes": last(run, "elite_changes"),
        }
        for task in tasks
        for entry in task.entries
        for run in entry.runs
    ]
