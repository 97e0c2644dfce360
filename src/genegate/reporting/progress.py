"""Progress on standard error: a live view in a terminal, plain lines elsewhere."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from genegate.output import forgiving
from genegate.runs.metrics import Record

_SECONDS_BETWEEN_LINES = 5.0


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def number(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:,.1f}" if 10 <= abs(value) < 1e9 else f"{value:.4g}"


class Status(ABC):
    """What a job's records say, in phrases. A record counts `unit`s, out of `total`."""

    unit: str

    def __init__(self, total: int, time_limit: float | None) -> None:
        self._total = total
        self._time_limit = time_limit

    def fraction(self, record: Any) -> float:
        by_time = record["seconds"] / self._time_limit if self._time_limit else 0
        return float(min(1, max(record[self.unit] / self._total, by_time)))

    def pace(self, record: Any) -> list[str]:
        done, rate = record[self.unit], record[f"{self.unit}_per_second"]
        left = (self._total - done) / rate if rate else 0
        if self._time_limit:
            left = min(left, self._time_limit - record["seconds"])
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        return [f"{done:,} {self.unit}", f"{speed} {self.unit}/s", f"{clock(max(0, left))} left"]

    @abstractmethod
    def learning(self, record: Any) -> list[str]: ...


class TrainingStatus(Status):
    unit = "steps"

    def learning(self, record: Any) -> list[str]:
        phrases = [f"score {number(record['score'])}"]
        if "generation" in record:
            phrases.append(f"generation {record['generation']:,}")
        if record.get("phase"):
            phrases.append(f"{record['phase']} phase")
        if "elite_changes" in record:
            phrases.append(f"elite changes {record['elite_changes']}")
        if record.get("evolved_score") is not None:
            phrases.append(f"evolved policy {number(record['evolved_score'])}")
        if "sigma" in record:
            phrases.append(f"sigma {record['sigma']:.2g}")
        return phrases


class SearchStatus(Status):
    unit = "evaluations"

    def learning(self, record: Any) -> list[str]:
        best = "-" if record["best"] is None else f"{record['best']:.8g}"
        failed = [f"{record['failures']:,} failed"] if record["failures"] else []
        return [f"best {best}", f"generation {record['generation']:,}", *failed]


class ComparisonStatus(Status):
    unit = "runs"

    @staticmethod
    def record(runs: int, seconds: float, latest: str | None) -> Record:
        pace = runs / seconds if runs else 0
        return {"runs": runs, "seconds": seconds, "runs_per_second": pace, "latest": latest}

    def pace(self, record: Any) -> list[str]:
        left = super().pace(record)[-1:] if record["runs_per_second"] else []
        return [f"{record['runs']:,} of {self._total:,} runs", *left]

    def learning(self, record: Any) -> list[str]:
        return [record["latest"]] if record["latest"] else []


@contextmanager
def progress_view(title: str, status: Status) -> Iterator[Callable[[Record], None]]:
    """Yield a function that shows a record."""
    stream = sys.stderr and forgiving(sys.stderr)  # there is none under pythonw
    # In a notebook, rich's live view would need ipywidgets, and show nothing without.
    console = Console(file=stream, stderr=True, highlight=False, force_jupyter=False)
    live = console.is_terminal and not console.is_dumb_terminal and console.file.isatty()
    with (_live_view if live else _plain_lines)(console, title, status) as show:
        yield show


@contextmanager
def _live_view(console: Console, title: str, status: Status) -> Iterator[Callable[[Record], None]]:
    latest: Record = {}

    def render() -> Group:
        record, heading = latest, Text(title, style="bold")
        if not record:
            return Group(heading, Text("starting", style="dim"))
        fraction = status.fraction(record)
        bar = Table.grid(padding=(0, 2))
        pace = Text("  ".join([f"{fraction:4.0%}", *status.pace(record)]))
        bar.add_row(ProgressBar(1, fraction, width=24), pace)
        return Group(heading, bar, Text("  ".join(status.learning(record)), style="cyan"))

    def show(record: Record) -> None:
        nonlocal latest
        latest = record

    with Live(console=console, get_renderable=render, refresh_per_second=4):
        yield show


@contextmanager
def _plain_lines(
    console: Console, title: str, status: Status
) -> Iterator[Callable[[Record], None]]:
    due = 0.0
    unshown: Record | None = None

    def print_line(record: Record) -> None:
        phrases = [f"{status.fraction(record):4.0%}", *status.pace(record)]
        console.out(" | ".join(phrases + status.learning(record)))

    def show(record: Any) -> None:
        nonlocal due, unshown
        unshown = record
        if record["seconds"] >= due:
            due, unshown = record["seconds"] + _SECONDS_BETWEEN_LINES, None
            print_line(record)

    console.out(title)
    yield show
    if unshown is not None:
        print_line(unshown)
