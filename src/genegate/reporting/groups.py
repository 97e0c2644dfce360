"""Sorting runs into tasks, and within a task into entries that differ only by their seeds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from genegate.runs.records import RunRecord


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
        return -1 if self.runs[0].is_search else 1


def differing(methods: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for method in methods for name in method)
    return [name for name in names if len({repr(method.get(name)) for method in methods}) > 1]


def tasks_of(runs: Iterable[RunRecord]) -> list[Task]:
    runs = list(runs)
    grouped: dict[tuple[Any, ...], dict[tuple[Any, ...], list[RunRecord]]] = {}
    tasks = _completed([(_by_name(run), _fingerprints(run)) for run in runs])
    methods = _completed(
        [
            (
                (task, run.config.get("name"), repr(sorted(run.method.items()))),
                run.config.get("method_fingerprint"),
            )
            for task, run in zip(tasks, runs, strict=True)
        ]
    )
    for run, (_, made_by), method in zip(runs, tasks, methods, strict=True):
        # Without a fingerprint, only its path tells a file from another of the same name.
        path = None if made_by or "task" in run.config else run.config.get("env")
        task = run.task, run.is_search, made_by, path
        grouped.setdefault(task, {}).setdefault((method[0][1:], method[1]), []).append(run)
    names = _numbered([name for name, *_ in grouped])
    return [
        Task(name, _entries(list(groups.values())))
        for name, groups in zip(names, grouped.values(), strict=True)
    ]


def _by_name(run: RunRecord) -> tuple[Any, ...]:
    env = None if "task" in run.config else PurePath(str(run.config.get("env"))).name
    return run.task, run.is_search, env


def _fingerprints(run: RunRecord) -> tuple[Any, ...]:
    """Those of all the code that it has been trained on."""
    stages = [*run.config.get("earlier", ()), run.config]
    return (
        tuple(stage.get("fingerprint") for stage in stages) if "fingerprint" in run.config else ()
    )


def _completed(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Names and fingerprints. A run that has none takes its namesakes', if they agree."""
    known: dict[Any, set[Any]] = {}
    for name, mark in pairs:
        known.setdefault(name, set()).update([mark] if mark else [])
    return [
        (name, next(iter(known[name])) if len(known[name]) == 1 else mark) for name, mark in pairs
    ]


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
