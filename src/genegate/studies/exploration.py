"""Gates against none, where reward is sparse or deceptive, and where it is dense."""

from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple

import gymnasium
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from genegate.envs.sources import EnvLike
from genegate.errors import unknown_name
from genegate.reporting import figures
from genegate.reporting.groups import Task
from genegate.reporting.page import METHOD, Section
from genegate.reporting.tables import Table
from genegate.reporting.verdict import verdicts_of
from genegate.runs.escaping import slug
from genegate.studies import trials
from genegate.studies.study import Findings, Request
from genegate.studies.tasks import DeepSea

_SECONDS_TO_LEARN_A_STEP = {"dqn": 200e-6, "sac": 800e-6}


class Problem(NamedTuple):
    env: EnvLike
    algo: str  # without gates
    steps: int


_FIRM_LAKE = partial(gymnasium.make, "FrozenLake8x8-v1", is_slippery=False)
_LARGE_LAKES = {  # the method was tuned on the first map
    f"FrozenLake12x12-firm-{seed}": partial(_FIRM_LAKE, desc=generate_random_map(12, seed=seed))
    for seed in (100, 0)
}
SPARSE = {
    "DeepSea-20": Problem(partial(DeepSea, 20), "dqn", 100_000),
    "FrozenLake8x8-firm": Problem(_FIRM_LAKE, "dqn", 20_000),
    **{name: Problem(lake, "dqn", 40_000) for name, lake in _LARGE_LAKES.items()},
    "MountainCarContinuous-v0": Problem("MountainCarContinuous-v0", "sac", 15_000),
}
DENSE = {
    env: Problem(env, algo, steps)
    for env, algo, steps in [
        ("CartPole-v1", "dqn", 10_000),
        ("LunarLander-v3", "dqn", 10_000),
        ("Pendulum-v1", "sac", 6000),
        ("InvertedPendulum-v5", "sac", 6000),
        ("Reacher-v5", "sac", 6000),
        ("Hopper-v5", "sac", 6000),
    ]
}
_QUICK = "FrozenLake8x8-firm"


def run(request: Request) -> Findings:
    asked, problems = request.settings, SPARSE | DENSE
    names = asked.envs or ([_QUICK] if asked.quick else problems)
    for name in set(names) - problems.keys():
        raise unknown_name("task", name, problems)
    tasks = [_compared(request, name, problems[name]) for name in dict.fromkeys(names)]
    sections = [
        _section(title, chosen)
        for title, group in (("Sparse or deceptive rewards", SPARSE), ("Dense rewards", DENSE))
        if (chosen := [task for task in tasks if task.name in group])
    ]
    footnote = "Scores are means over seeds, with the lowest and highest. " + METHOD
    return Findings("Gates that explore", sections, footnote, trials.score_rows(tasks))


def _compared(request: Request, name: str, problem: Problem) -> Task:
    own = request.settings.model_copy(update={"envs": None})
    (task,) = trials.trained(
        replace(request, settings=own, folder=request.folder / slug(name)),
        {"plain": {"algo": problem.algo}, "gated": {"algo": f"g2{problem.algo}"}},
        {name: problem.env},
        problem.steps,
        seeds=10 if name in SPARSE and not own.quick else 4,
        seconds_to_learn_a_step=_SECONDS_TO_LEARN_A_STEP[problem.algo],
        output_search=False,
    )
    return task


def _section(title: str, tasks: list[Task]) -> Section:
    rows = []
    for task in tasks:
        method = task.entries[0].method
        scores = map(trials.final_scores, task.entries)
        verdict = verdicts_of([task])[0].summary
        rows.append(
            [task.name, method["algo"], f"{method['steps']:,}", *scores, _time(task), verdict]
        )
    header = ["Task", "Learner", "Steps", "Plain", "Gated", "Gated time / plain", "Verdict"]
    charts = [figures.learning_curve(task, "steps", task.name) for task in tasks]
    return Section(title, "The output search is off on both sides.", [Table(header, rows)], charts)


def _time(task: Task) -> str:
    seconds = [[run.columns["seconds"][-1] for run in entry.scored] for entry in task.entries]
    return f"{median(seconds[1]) / median(seconds[0]):.2f}" if all(seconds) else "-"
