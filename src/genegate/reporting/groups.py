"""Sorting runs into tasks, and within a task into entries that differ only by their seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from genegate.runs.records import RunRecord

Key = Callable[[RunRecord], Hashable]


@dataclass
class Entry:
    name: str
    runs: list[RunRecord]

    @property
    def scored(self) -> list[RunRecord]:
        """The finished runs. A seed that was run twice is no new evidence, and counts once."""
        return list({r.config.get("seed"): r for r in self.runs if r.score is not None}.values())

    @property
    def method(self) -> dict[str, Any]:
        return max((run.method for run in self.runs), key=len)


@dataclass
class Task:
    name: str
    entries: list[Entry]

    @property
    def runs(self) -> list[RunRecord]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def sign(self) -> int:
        """What makes a higher score the better one."""
        run = self.runs[0]
        return -1 if run.is_search or run.criterion.lower_is_better else 1


def differing(methods: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for method in methods for name in method)
    return [name for name in names if len({repr(method.get(name)) for method in methods}) > 1]


def tasks_of(runs: Iterable[RunRecord]) -> list[Task]:
    # Without a fingerprint, only its path tells a file from another of the same name.
    tasks = _grouped(runs, _task_name, _fingerprints, fallback=_env)
    names = _numbered([runs[0].task for runs in tasks])
    return [
        Task(name, _entries(_grouped(runs, _entry_name, _method_fingerprint)))
        for name, runs in zip(names, tasks, strict=True)
    ]


def _grouped(
    runs: Iterable[RunRecord], name_of: Key, fingerprint_of: Key, fallback: Key = lambda _: None
) -> list[list[RunRecord]]:
    """By name and fingerprint. A run that has none joins its namesakes, if theirs agree."""
    runs = list(runs)
    known: dict[Hashable, set[Hashable]] = defaultdict(set)
    for run in filter(fingerprint_of, runs):
        known[name_of(run)].add(fingerprint_of(run))
    groups: dict[Hashable, list[RunRecord]] = defaultdict(list)
    for run in runs:
        name, fingerprint = name_of(run), fingerprint_of(run)
        if len(known[name]) == 1:
            (fingerprint,) = known[name]
        groups[name, fingerprint or fallback(run)].append(run)
    return list(groups.values())


def _env(run: RunRecord) -> str:
    return "" if "task" in run.config else str(run.config.get("env"))


def _task_name(run: RunRecord) -> Hashable:
    return run.task, run.is_search, PurePath(_env(run)).name


def _fingerprints(run: RunRecord) -> Hashable:
    """Those of all the code that it has been trained on."""
    stages = [*run.config.get("earlier", ()), run.config]
    return run.config.get("fingerprint") and tuple(stage.get("fingerprint") for stage in stages)


def _entry_name(run: RunRecord) -> Hashable:
    return run.config.get("name"), repr(sorted(run.method.items()))


def _method_fingerprint(run: RunRecord) -> Hashable:
    return run.config.get("method_fingerprint")


def _entries(groups: list[list[RunRecord]]) -> list[Entry]:
    def called(runs: list[RunRecord]) -> str:
        return str(runs[0].config.get("name") or runs[0].config["algo"])

    names = []
    for runs in groups:
        namesakes = [other[0].method for other in groups if called(other) == called(runs)]
        changes = [f"{name}={runs[0].config.get(name)}" for name in differing(namesakes)]
        names.append(" ".join([called(runs), *changes[:3]]))
    return [Entry(*pair) for pair in zip(_numbered(names), groups, strict=True)]


def _numbered(names: list[str]) -> list[str]:
    totals, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name} ({seen[name]})" if totals[name] > 1 else name)
    return numbered
