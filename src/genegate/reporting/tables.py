"""Verdicts as tables: of phrases for a terminal or a page, and of values for a CSV file."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from genegate.own_metrics import OWN_METRIC, shown_as
from genegate.reporting.groups import Task
from genegate.reporting.progress import number, printable
from genegate.reporting.verdict import Pair, Standing, Verdict
from genegate.runs.records import RunRecord
from genegate.runs.spreadsheet import inert


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def tables_of(verdict: Verdict, unit: str = "steps") -> list[Table]:
    goal = number(verdict.target)
    iqm = "IQM" if verdict.metric is None else f"IQM of {verdict.metric}"
    header = ["Entry", iqm, "95% interval", "Runs", f"{unit.title()} to {goal}", "Seconds"]
    tables = [
        Table(header, [_standing_row(standing) for standing in verdict.standings]),
        Table(["Pair", "Chance", "p", "Difference"], [_pair_row(pair) for pair in verdict.pairs]),
    ]
    return [table for table in tables if table.rows]


def finals_table(task: Task) -> list[Table]:
    """Each entry's mean, over its finished runs, of the score and the user's own metrics."""
    finals = [[_finals(run) for run in entry.scored] for entry in task.entries]
    names = dict.fromkeys(name for runs in finals for run in runs for name in run)

    def mean(runs: list[dict[str, float]], name: str) -> str:
        values = [run[name] for run in runs if name in run]
        return number(fmean(values) if values else None)

    rows = [[name, *(mean(runs, name) for runs in finals)] for name in names]
    header = ["Mean of the runs", *(entry.name for entry in task.entries)]
    return [Table(header, rows)] if len(rows) > 1 else []


def _finals(run: RunRecord) -> dict[str, float]:
    validated = run.result.get("validation_score")
    chosen = {} if validated is None else {"score on the validation episodes": validated}
    own = {shown_as(name): mean for name, mean in run.own_metrics.items()}
    return {"score": run.result["score"], **chosen, **own}


def _standing_row(standing: Standing) -> list[str]:
    s, finished = standing, len(standing.scores)
    others = [f"{n} {state}" for state in ("failed", "unfinished") if (n := getattr(s, state))]
    steps = "-" if s.steps_to_target is None else f"{s.steps_to_target:,.0f}"
    ended, no_interval = finished + s.failed, "-" if s.failed else "too few seeds"
    return [
        s.name,
        number(s.iqm),
        no_interval if s.low is None else f"{number(s.low)} to {number(s.high)}",
        ", ".join([str(finished), *others]),
        steps + f" ({s.reached_target} of {ended})" * (s.reached_target < ended),
        "-" if s.seconds_to_target is None else number(float(f"{s.seconds_to_target:.3g}")),
    ]


def _pair_row(pair: Pair) -> list[str]:
    word = {True: "clear", False: "not clear", None: "too few seeds"}[pair.clear]
    return [
        f"{pair.first} beats {pair.second}",
        f"{pair.probability:.0%}",
        f"{pair.p_value:.2g}",
        word,
    ]


def as_text(sections: Iterable[tuple[str, Sequence[Table]]]) -> str:
    """Headings, each with its tables, as plain text."""
    text = io.StringIO()
    console = Console(file=text, width=1000, color_system=None, force_jupyter=False)
    for heading, tables in sections:
        console.print(_plain(heading))
        for header, rows in tables:
            table = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
            for name in header:
                table.add_column(_plain(name))
            for row in rows:
                table.add_row(*map(_plain, row))
            console.print("", table)
        console.print()
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).rstrip()


def _plain(text: str) -> Text:
    """Neither markup nor a terminal's control codes."""
    return Text(printable(text))


def verdict_rows(verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    return [
        {"task": verdict.task}
        | {name: value for name, value in asdict(standing).items() if name != "scores"}
        | {"finished": len(standing.scores), "target": verdict.target, "verdict": verdict.summary}
        for verdict in verdicts
        for standing in verdict.standings
    ]


def pair_rows(verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    return [{"task": verdict.task} | asdict(pair) for verdict in verdicts for pair in verdict.pairs]


def run_rows(tasks: Sequence[Task]) -> list[dict[str, Any]]:
    return [
        {
            "task": task.name,
            "name": entry.name,
            "seed": run.config.get("seed"),
            "state": run.state,
            "score": run.score,
            "steps": run.result.get("steps"),
            "seconds": next(iter(run.columns["seconds"][-1:]), None),
            "failure": run.result.get("failure"),
        }
        | {OWN_METRIC + name: mean for name, mean in run.own_metrics.items()}
        for task in tasks
        for entry in task.entries
        for run in entry.runs
    ]


def as_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    names = [*dict.fromkeys(name for row in rows for name in row)]
    cells = [[inert(row.get(name)) for name in names] for row in rows]
    csv.writer(text).writerows([names, *cells] if rows else [])
    return text.getvalue().encode()
