"""The experiments of Chang and others on MuJoCo, Atari and MinAtar: Figures 4 and 5, Table 1."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from genegate.reporting import figures, tables
from genegate.reporting.groups import Task
from genegate.reporting.page import METHOD, Section
from genegate.reporting.progress import number
from genegate.reporting.tables import Table
from genegate.reporting.verdict import failed_seeds, verdicts_of
from genegate.runs.records import RunRecord
from genegate.studies import trials
from genegate.studies.claims import Gain
from genegate.studies.study import Findings, Request
from genegate.studies.tasks import minatar_games
from genegate.studies.trials import by_entry, early_score, final_scores, finals

_TASKS = "Ant HalfCheetah Hopper InvertedDoublePendulum InvertedPendulum Reacher Swimmer Walker2d"
MUJOCO = [f"{name}-v5" for name in _TASKS.split()]
_PAPER_ELITE_CHANGES = {"Reacher-v5": "23 of 24", "InvertedPendulum-v5": "4 of 17"}
_PAPER_EXCEPTION = "Walker2d-v5"  # where the paper's gates ended lower
# Table 1: A2C after 80M steps, and G2AC after 50M. Its 23 on Pong is above that game's maximum.
_PAPER_ATARI = {
    "Amidar": (548.2, 929.0),
    "Assault": (2026.6, 15147.2),
    "Atlantis": (2872644.8, 3491170.9),
    "BeamRider": (4438.9, 13262.7),
    "Breakout": (368.5, 852.9),
    "Gravitar": (256.2, 665.1),
    "Pong": (20.8, 23.0),
    "Qbert": (15758.6, 15836.5),
    "Seaquest": (1763.7, 1772.6),
    "SpaceInvaders": (951.9, 2976.4),
    "Venture": (0.0, 0.0),
}
_FOOTNOTE = (
    "Scores are means over seeds, with the lowest and highest. Gains have Welch's 95% interval. "
    + METHOD
)
_G2PPO = {"algo": "g2ppo"}
_ATARI_ENTRIES = {"A2C": {"algo": "a2c"}, "G2AC": {"algo": "g2ac"}}
_ON_MUJOCO: dict[str, Any] = {"preset": "g2n-mujoco", "seconds_to_learn_a_step": 25e-6}
_ON_ATARI: dict[str, Any] = {"preset": "g2n-atari", "seconds_to_learn_a_step": 900e-6}
# The network of MinAtar's own baselines: 16 filters, which a 10 by 10 picture gets, and 128 units.
_ON_MINATAR: dict[str, Any] = _ON_ATARI | {
    "hidden": (128,),
    "eval_episodes": 30,
    "sampled": True,  # as the paper scores; the likeliest action can wait for ever in Seaquest
    "seconds_to_learn_a_step": 40e-6,
}


def mujoco(request: Request) -> Findings:
    plain = {"algo": "ppo", "actors": 1, "horizon": 2048}
    entries: dict[str, Any] = {"PPO8": {"algo": "ppo"}, "G2PPO": _G2PPO, "PPO": plain}
    size = (
        (["InvertedPendulum-v5", "Reacher-v5"], 200_000, 2)
        if request.settings.quick
        else (MUJOCO, 2_000_000, 3)
    )
    tasks = trials.trained(request, entries, *size, **_ON_MUJOCO)
    sections = [_scores(tasks, "Figure 4")]
    if {"PPO8", "G2PPO"} <= by_entry(tasks[0]).keys():
        rows = []
        for task in tasks:
            ending = _ends_lower if task.name == _PAPER_EXCEPTION else _ends_at_or_above
            early = _claim(task, "G2PPO", "PPO8", _earlies, Gain.below)
            rows.append([task.name, *early, *_claim(task, "G2PPO", "PPO8", finals, ending)])
        header = ["Task", "Gain, first quarter", "Starts slower", "Final gain", "Ends at or above"]
        sections.append(Section("G2PPO against PPO8", "", [Table(header, rows)]))
    sections += _elites(tasks, "G2PPO")
    return Findings("Genetic gates on MuJoCo", sections, _FOOTNOTE, trials.score_rows(tasks))


def ablations(request: Request) -> Findings:
    variants: dict[str, Any] = {
        "Random": _G2PPO | {"ablation": "random"},
        "Separated": _G2PPO | {"ablation": "separated"},
        "mutation-0.1": _G2PPO | {"mutation": 0.1},
        "mutation-0.3": _G2PPO | {"mutation": 0.3},
        "crossover-0.4": _G2PPO | {"crossover": 0.4},
    }
    entries = {"PPO8": {"algo": "ppo"}, "G2PPO": _G2PPO, **variants}
    size = (
        (["InvertedPendulum-v5"], 200_000, 2)
        if request.settings.quick
        else (["Hopper-v5", "Swimmer-v5"], 1_000_000, 3)
    )
    tasks = trials.trained(request, entries, *size, **_ON_MUJOCO)
    rows = []
    for better, worse in [
        ("G2PPO", "Random"),
        ("PPO8", "Random"),
        *(("G2PPO", v) for v in [*variants][1:]),
    ]:
        for task in tasks if {better, worse} <= by_entry(tasks[0]).keys() else ():
            cells = _claim(task, better, worse, finals, Gain.above)
            rows.append([f"{better} beats {worse}", task.name, *cells])
    claims = Section("Differences", "", [Table(["Claim", "Task", "Final gain", "Verdict"], rows)])
    sections = [_scores(tasks, "Figure 5, and sensitivity"), claims]
    return Findings("Ablations of genetic gates", sections, _FOOTNOTE, trials.score_rows(tasks))


def atari(request: Request) -> Findings:
    games = {f"{game}NoFrameskip-v4": scores for game, scores in _PAPER_ATARI.items()}
    size = (
        (["BreakoutNoFrameskip-v4"], 30_000, 1)
        if request.settings.quick
        else ([*games], 50_000_000, 1)
    )
    tasks = trials.trained(request, _ATARI_ENTRIES, *size, **_ON_ATARI)
    rows = [
        [
            task.name,
            *map(final_scores, task.entries),
            *map(number, games.get(task.name, (None, None))),
        ]
        for task in tasks
    ]
    ours = [f"{entry.name}, {entry.method['steps']:,} steps" for entry in tasks[0].entries]
    table = Table(["Game", *ours, "Paper's A2C, 80M", "Paper's G2AC, 50M"], rows)
    charts = [figures.learning_curve(task, "steps", task.name) for task in tasks]
    sentence = "Each score is the raw mean of 10 episodes, which start after up to 30 no-ops."
    sections = [Section("Table 1", sentence, [table], charts), *_elites(tasks, "G2AC")]
    return Findings("Genetic gates on Atari", sections, _FOOTNOTE, trials.score_rows(tasks))


def minatar(request: Request) -> Findings:
    games = minatar_games()
    quick = {"Breakout": games["Breakout"]}, 200_000, 2
    size = quick if request.settings.quick else (games, 2_000_000, 5)
    known = games if request.settings.envs else size[0]
    tasks = trials.trained(request, _ATARI_ENTRIES, known, *size[1:], **_ON_MINATAR)
    sections = [_scores(tasks, "Table 1, on MinAtar")]
    if _ATARI_ENTRIES.keys() <= by_entry(tasks[0]).keys():
        rows = [[task.name, *_claim(task, "G2AC", "A2C", finals, Gain.above)] for task in tasks]
        table = Table(["Game", "Final gain", "G2AC beats A2C"], rows)
        sections.append(Section("G2AC against A2C", "", [table]))
    sections += _elites(tasks, "G2AC")
    return Findings("Genetic gates on MinAtar", sections, _FOOTNOTE, trials.score_rows(tasks))


def _earlies(runs: Sequence[RunRecord]) -> list[float]:
    return [early_score(run) for run in runs]


def _ends_lower(gain: Gain) -> str:
    return f"ends lower: {gain.below()}"


def _ends_at_or_above(gain: Gain) -> str:
    return gain.above(or_equal=True)


def _claim(
    task: Task,
    first: str,
    second: str,
    scores: Callable[[list[RunRecord]], list[float]],
    judge: Callable[[Gain], str],
) -> list[str]:
    """The first entry's gain over the second, and the verdict on it."""
    if any(failed_seeds(entry) for entry in task.entries if entry.name in (first, second)):
        return ["-", "not judged: runs failed"]  # a mean of the survivors would flatter them
    gain = Gain.of(scores(by_entry(task)[first]), scores(by_entry(task)[second]))
    return [str(gain), judge(gain)]


def _scores(tasks: Sequence[Task], title: str) -> Section:
    rows = [[task.name, *map(final_scores, task.entries)] for task in tasks]
    header, overall = ["Task", *by_entry(tasks[0])], verdicts_of(tasks)[-1]
    if len(header) > len(rows) + 2:
        header, *rows = map(list, zip(["Entry", *header[1:]], *rows, strict=True))
    pairs = tables.tables_of(overall)[-1:] if 0 < len(overall.pairs) <= 3 else []
    charts = [figures.learning_curve(task, "steps", task.name) for task in tasks]
    return Section(
        title, f"{overall.task}: {overall.summary}", [Table(header, rows), *pairs], charts
    )


def _elites(tasks: Sequence[Task], gated: str) -> list[Section]:
    rows, charts = [], []
    for task in tasks:
        if runs := by_entry(task).get(gated):
            changes, generations = (
                np.mean([run.columns[name][-1] for run in runs])
                for name in ("elite_changes", "generation")
            )
            rows.append(
                [
                    task.name,
                    f"{changes:.1f} of {generations - 1:.1f}",
                    _PAPER_ELITE_CHANGES.get(task.name, "-"),
                ]
            )
            title = f"{task.name}, seed {runs[0].config['seed']}"
            charts.append(figures.generations_chart(runs[0], title))
    table = Table(["Task", "Generations with a new elite", "Paper"], rows)
    return [Section("The elite", "", [table], charts)] if rows else []
