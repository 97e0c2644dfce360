"""Which algorithm won, if any did."""

import math
import statistics as basic
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from genegate.reporting import statistics
from genegate.reporting.groups import Entry, Task

ALL_TASKS = "All tasks"
NOTHING_TO_COMPARE = "Fewer than two entries have runs that ended: nothing to compare."
_NOTABLE_OVERSHOOT = 1.05
_DEFAULT_TARGET = 0.9  # of the way from the first training score to the best entry's last


@dataclass(frozen=True)
class Standing:
    """One entry on one task. None stands for what its runs cannot tell."""

    name: str
    scores: list[float]  # of the finished runs
    failed: int
    unfinished: int
    iqm: float | None  # the interquartile mean, in which failed runs rank last
    low: float | None  # with `high`, its 95% bootstrap interval
    high: float | None
    reached_target: int  # runs
    steps_to_target: float | None  # medians, where most runs reached it; a failed run never did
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
    metric: str | None = None  # the user's own, if every figure is of that and not of the score
    lower_is_better: bool = False


def verdicts_of(tasks: Sequence[Task], target: float | None = None) -> list[Verdict]:
    """One for each task and, if there are several, a last one for all together."""
    verdicts = []
    for task in tasks:
        goal = _default_target(task) if target is None else target
        standings = [_standing(entry, task.sign, goal) for entry in task.entries]
        standings.sort(key=lambda each: math.inf if each.iqm is None else -task.sign * each.iqm)
        verdicts.append(_verdict(task.name, [task], goal, standings))
    if len(tasks) > 1:
        verdicts.append(_verdict(ALL_TASKS, tasks, None, []))
    return verdicts


def rank(scores: Sequence[dict[str, list[float]]]) -> tuple[str | None, str, list[Pair]]:
    """The winner, a sentence and every pair, from each task's scores, of which higher is better."""
    names = list(scores[0])
    if len(names) < 2:
        return None, NOTHING_TO_COMPARE, []
    pairs = [_pair(scores, *two) for two in combinations(names, 2)]
    losers = [pair.second for pair in pairs if pair.clear]
    unbeaten = [name for name in names if name not in losers]
    if not unbeaten:
        return None, "Every entry is clearly beaten by another.", pairs
    leader = max(unbeaten, key=lambda name: sum(_chance(pair, name) for pair in pairs))
    close = [pair for pair in pairs if leader in (pair.first, pair.second) and not pair.clear]
    rivals = [pair.first if pair.second == leader else pair.second for pair in close]
    if not rivals:
        return leader, f"{leader} wins.", pairs
    few = ": too few seeds to tell" * any(pair.clear is None for pair in close)
    # The rivals may differ clearly from each other.
    others = rivals[0] if len(rivals) == 1 else f"any of {', '.join(rivals)}"
    return None, f"No clear difference between {leader} and {others}{few}.", pairs


def _verdict(
    name: str, tasks: Sequence[Task], target: float | None, standings: list[Standing]
) -> Verdict:
    if obstacle := _obstacle(tasks):
        winner, summary, pairs = None, f"No verdict: {obstacle}.", list[Pair]()
    else:
        winner, summary, pairs = rank([_scores(task) for task in tasks])
    summary = " ".join([summary, *_remarks(tasks)])
    return Verdict(name, winner, summary, target, standings, pairs, *tasks[0].runs[0].criterion)


def _obstacle(tasks: Sequence[Task]) -> str | None:
    """Why these runs cannot be ranked fairly, if they cannot."""
    if len({frozenset(entry.name for entry in task.entries) for task in tasks}) > 1:
        return "the tasks have different entries"
    for task in tasks:
        for entry in task.entries:
            if len(tasks) > 1 and not entry.scored:
                return f"{entry.name} has no finished run on {task.name}"
        if len(set(map(_terms, task.entries))) > 1:
            return "the budgets or the scoring episodes differ"
        # Patience is a part of the method: such a run had the whole budget, and gave it up.
        stopped = _stopped_early(task.entries, lambda reason: reason != "patience")
        if stopped and len(task.entries) > 1:
            called = _stopped_early(task.entries, lambda reason: reason == "callback")
            cause = "a callback" if called else "a target or a time limit"
            return f"{cause} stopped runs of {called or stopped} early"
    return None


def _stopped_early(entries: Sequence[Entry], counts: Callable[[Any], bool]) -> str:
    """The names of the entries that have a run which stopped early for a reason that `counts`."""
    names = (
        entry.name
        for entry in entries
        for run in entry.scored
        if run.stopped_early and counts(run.result.get("stopped_by"))
    )
    return ", ".join(dict.fromkeys(names))


def _remarks(tasks: Sequence[Task]) -> Iterator[str]:
    entries = [entry for task in tasks for entry in task.entries]
    runs = [run for entry in entries for run in entry.runs]
    metric, lower_is_better = runs[0].criterion
    if metric is not None:
        yield f"Judged by {metric}, of which {'lower' if lower_is_better else 'higher'} is better."
    if impatient := _stopped_early(entries, lambda reason: reason == "patience"):
        yield f"Patience stopped runs of {impatient} short of the budget; they count as they ended."
    if any("validation_env_args" in run.config for run in runs):
        yield "These figures are from the training environment, not the validation one."
    if failed := sum(map(failed_seeds, entries)):
        yield f"Ranked last: {failed} of {len(runs)} runs, which failed."
    if unfinished := sum(run.state == "unfinished" for run in runs):
        yield f"Left out: {unfinished} of {len(runs)} runs, which did not finish."
    overshoots = dict.fromkeys(
        entry.name
        for entry in entries
        for run in entry.scored
        if run.result.get("steps", 0) > _NOTABLE_OVERSHOOT * run.config.get("steps", math.inf)
    )
    if overshoots:
        yield f"Finishing an iteration took {' and '.join(overshoots)} over 5% past the budget."


def _terms(entry: Entry) -> tuple[object, ...]:
    return tuple(entry.method.get(name) for name in ("steps", "budget", "eval_episodes"))


def failed_seeds(entry: Entry) -> int:
    """How many seeds failed, and have no finished run."""
    failed = {run.config.get("seed") for run in entry.runs if run.state == "failed"}
    return len(failed - {run.config.get("seed") for run in entry.scored})


def _merits(entry: Entry, sign: int) -> list[float]:
    """A number for each seed that ended, of which higher is better. A failure is the lowest."""
    return [sign * run.outcome for run in entry.scored] + [-math.inf] * failed_seeds(entry)


def _scores(task: Task) -> dict[str, list[float]]:
    return {entry.name: merits for entry in task.entries if (merits := _merits(entry, task.sign))}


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
    scores = [run.outcome for run in entry.scored]
    arrivals = []
    for run in entry.scored if target is not None else ():
        columns = run.columns
        for row in np.flatnonzero(sign * (run.curve - target) >= 0)[:1]:
            arrivals.append((float(columns[run.unit][row]), float(columns["seconds"][row])))
    failed = failed_seeds(entry)
    never = [math.inf] * (len(scores) + failed - len(arrivals))
    steps, seconds = (
        basic.median([*(each[i] for each in arrivals), *never])
        if len(arrivals) > len(never)
        else None
        for i in range(2)
    )
    low, high = (not failed and statistics.bootstrap_interval(scores)) or (None, None)
    unfinished = sum(run.state == "unfinished" for run in entry.runs)
    middle = statistics.interquartile_mean(_merits(entry, sign)) if scores else math.nan
    iqm = sign * middle if math.isfinite(middle) else None
    return Standing(
        entry.name, scores, failed, unfinished, iqm, low, high, len(arrivals), steps, seconds
    )


def _default_target(task: Task) -> float | None:
    ends = []
    for entry in task.entries:
        curves = [task.sign * run.curve for run in entry.scored]
        if known := [
            curve[np.isfinite(curve)][[0, -1]] for curve in curves if np.isfinite(curve).any()
        ]:
            ends.append(np.median(known, axis=0))
    if not ends:
        return None
    start, best = np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]
    return float(task.sign * (start + _DEFAULT_TARGET * (best - start)))
