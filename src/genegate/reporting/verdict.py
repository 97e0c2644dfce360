"""Which algorithm won, if any did."""

import math
import statistics as basic
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from genegate.reporting import statistics
from genegate.reporting.groups import Entry, Task

ALL_TASKS = "All tasks"
_NOTABLE_OVERSHOOT = 1.05
_DEFAULT_TARGET = 0.9  # of the way from the first training score to the best entry's last


@dataclass(frozen=True)
class Standing:
    """One entry on one task. None stands for what its runs cannot tell."""

    name: str
    scores: list[float]  # of the finished runs
    failed: int
    unfinished: int
    iqm: float | None  # the interquartile mean
    low: float | None  # with `high`, its 95% bootstrap interval
    high: float | None
    reached_target: int  # runs
    steps_to_target: float | None  # medians, where most runs reached it
    seconds_to_target: float | None


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    probability: float  # that a run of the first beats a run of the second; at least a half
    p_value: float
    clear: bool | None  # None where there are too few seeds for any result to be clear


@dataclass(frozen=True)
class Verdict:
    task: str
    winner: str | None  # the entry that clearly beat every other
    summary: str
    target: float | None
    standings: list[Standing]  # best first
    pairs: list[Pair]


def verdicts_of(tasks: Sequence[Task], target: float | None = None) -> list[Verdict]:
    """One for each task and, where several have the same entries, one for all together."""
    verdicts = []
    for task in tasks:
        goal = _default_target(task) if target is None else target
        standings = [_standing(entry, task.sign, goal) for entry in task.entries]
        standings.sort(key=lambda each: math.inf if each.iqm is None else -task.sign * each.iqm)
        verdicts.append(_verdict(task.name, [task], goal, standings))
    if len(tasks) > 1 and len({frozenset(_scores(task)) for task in tasks}) == 1:
        verdicts.append(_verdict(ALL_TASKS, tasks, None, []))
    return verdicts


def rank(scores: Sequence[dict[str, list[float]]]) -> tuple[str | None, str, list[Pair]]:
    """The winner, a sentence and every pair, from each task's scores, of which higher is better."""
    names = list(scores[0])
    if len(names) < 2:
        return None, "Fewer than two entries have finished runs: nothing to compare.", []
    pairs = [_pair(scores, *two) for two in combinations(names, 2)]
    leader = max(names, key=lambda name: sum(_chance(pair, name) for pair in pairs))
    close = [
        pair for pair in pairs if leader == pair.second or (leader == pair.first and not pair.clear)
    ]
    rivals = [pair.first if pair.second == leader else pair.second for pair in close]
    if not rivals:
        return leader, f"{leader} wins.", pairs
    listed = f"{', '.join([leader, *rivals[:-1]])} and {rivals[-1]}"
    few = ": too few seeds to tell" * any(pair.clear is None for pair in close)
    return None, f"No clear difference between {listed}{few}.", pairs


def _verdict(
    name: str, tasks: Sequence[Task], target: float | None, standings: list[Standing]
) -> Verdict:
    winner, summary, pairs = rank([_scores(task) for task in tasks])
    if any(len(set(map(_terms, task.entries))) > 1 for task in tasks):
        winner, summary = None, "No verdict: the budgets or the scoring episodes differ."
    runs = [run for task in tasks for run in task.runs]
    for state, verb in (("failed", "failed"), ("unfinished", "did not finish")):
        if count := sum(run.state == state for run in runs):
            summary += f" Left out: {count} of {len(runs)} runs, which {verb}."
    overshoots = dict.fromkeys(
        entry.name
        for task in tasks
        for entry in task.entries
        for run in entry.scored
        if run.result.get("steps", 0) > _NOTABLE_OVERSHOOT * run.config.get("steps", math.inf)
    )
    if overshoots:
        summary += f" Finishing a round took {' and '.join(overshoots)} over 5% past the budget."
    return Verdict(name, winner, summary, target, standings, pairs)


def _terms(entry: Entry) -> tuple[object, ...]:
    return tuple(entry.method.get(name) for name in ("steps", "budget", "eval_episodes"))


def _scores(task: Task) -> dict[str, list[float]]:
    return {
        entry.name: [task.sign * run.result["score"] for run in entry.scored]
        for entry in task.entries
        if entry.scored
    }


def _pair(scores: Sequence[dict[str, list[float]]], first: str, second: str) -> Pair:
    samples = [(task[first], task[second]) for task in scores]
    chance, p = statistics.chance_of_beating(samples), statistics.p_value(samples)
    clear = p <= statistics.ERROR_RATE if statistics.could_be_clear(samples) else None
    if chance < 0.5:
        return Pair(second, first, 1 - chance, p, clear)
    return Pair(first, second, chance, p, clear)


def _chance(pair: Pair, name: str) -> float:
    return {pair.first: pair.probability, pair.second: 1 - pair.probability}.get(name, 0)


def _standing(entry: Entry, sign: int, target: float | None) -> Standing:
    scores = [run.result["score"] for run in entry.scored]
    arrivals = []
    for run in entry.scored if target is not None else ():
        columns = run.columns
        for row in np.flatnonzero(sign * (columns["score"] - target) >= 0)[:1]:
            arrivals.append((float(columns[run.unit][row]), float(columns["seconds"][row])))
    never = [math.inf] * (len(scores) - len(arrivals))
    steps, seconds = (
        basic.median([*(each[i] for each in arrivals), *never])
        if len(arrivals) > len(never)
        else None
        for i in range(2)
    )
    low, high = statistics.bootstrap_interval(scores) or (None, None)
    failed, unfinished = (sum(r.state == s for r in entry.runs) for s in ("failed", "unfinished"))
    iqm = statistics.interquartile_mean(scores) if scores else None
    return Standing(
        entry.name, scores, failed, unfinished, iqm, low, high, len(arrivals), steps, seconds
    )


def _default_target(task: Task) -> float | None:
    ends = []
    for entry in task.entries:
        curves = [task.sign * run.columns["score"] for run in entry.scored]
        if known := [
            curve[np.isfinite(curve)][[0, -1]] for curve in curves if np.isfinite(curve).any()
        ]:
            ends.append(np.median(known, axis=0))
    if not ends:
        return None
    start, best = np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]
    return float(task.sign * (start + _DEFAULT_TARGET * (best - start)))
