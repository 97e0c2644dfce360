"""Progress on standard error: a live view in a terminal, plain lines elsewhere."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from genegate.output import forgiving
from genegate.own_metrics import OWN_METRIC, own_metrics, shown_as
from genegate.reporting.sparkline import Curve
from genegate.runs.metrics import Record

_SECONDS_BETWEEN_LINES = 5.0
_MOST_OWN_METRICS = 4
_CURVE_WIDTH, _CURVE_HEIGHT = 40, 3
_PHASES = {
    "elite": "learning",
    "ga+elite": "learning, and trying other gates",
    "exploring": "gates are looking for reward",
    "selecting": "choosing the best gate",
    "evolution": "evolving a new output layer",
}


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def number(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:,.1f}" if 10 <= abs(value) < 1e9 else f"{value:.4g}"


def printable(text: str) -> str:
    """With no control code for a terminal to obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Status(ABC):
    """What a job's records say, in phrases. A record counts `unit`s, out of `total`."""

    unit: str

    def __init__(self, total: int, time_limit: float | None) -> None:
        self._total = total
        self._time_limit = time_limit
        self.curve = Curve()

    def observe(self, record: Any) -> None:  # noqa: B027
        """Called with every record, of which only some are shown."""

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

    def __init__(self, total: int, time_limit: float | None, earlier: Iterable[Any] = ()) -> None:
        super().__init__(total, time_limit)
        for record in earlier:
            self.observe(record)

    def observe(self, record: Any) -> None:
        self.curve.add(record["steps"], record["score"])

    def learning(self, record: Any) -> list[str]:
        phrases = [f"score {number(record['score'])} (best {number(self.curve.highest)})"]
        if record["score"] is None:
            phrases = ["no episode has ended yet"]
        if (validated := record.get("best_validation_score")) is not None:
            phrases.append(f"best validation score {number(validated)}")
        if record.get("evolved_score") is not None:
            phrases.append(f"evolved policy scores {number(record['evolved_score'])}")
        for name in own_metrics(record)[:_MOST_OWN_METRICS]:
            phrases.append(f"{shown_as(name)} {number(record[OWN_METRIC + name])}")
        if record.get("phase"):
            phrases.append(_PHASES[record["phase"]])
        if "generation" in record:
            phrases.append(f"generation {record['generation']:,}")
        return phrases


class SearchStatus(Status):
    unit = "evaluations"

    def __init__(self, total: int, time_limit: float | None, noisy: bool) -> None:
        super().__init__(total, time_limit)
        self._label = "lowest draw" if noisy else "best"

    def learning(self, record: Any) -> list[str]:
        best = "-" if record["best"] is None else f"{record['best']:.8g}"
        failed = [f"{record['failures']:,} failed"] if record["failures"] else []
        return [f"{self._label} {best}", f"generation {record['generation']:,}", *failed]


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
    """Yield a function that shows a record. A `note` in one is printed as a line of its own."""
    stream = sys.stderr and forgiving(sys.stderr)  # there is none under pythonw
    # In a notebook, rich's live view would need ipywidgets, and show nothing without.
    console = Console(file=stream, stderr=True, highlight=False, force_jupyter=False)
    live = console.is_terminal and not console.is_dumb_terminal and console.file.isatty()
    with (_live_view if live else _plain_lines)(console, printable(title), status) as view:

        def show(record: Record) -> None:
            status.observe(record)
            view(record)
            if note := record.get("note"):
                console.print(Text(str(note)), soft_wrap=not live)

        yield show


@contextmanager
def _live_view(console: Console, title: str, status: Status) -> Iterator[Callable[[Record], None]]:
    latest: Record = {}

    def render() -> Group:
        record, heading, width = latest, Text(title, style="bold"), console.width
        if not record:
            return Group(heading, Text("starting", style="dim"))
        fraction = status.fraction(record)
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(1, fraction, width=_curve_width(console)), f"{fraction:.0%}")
        pace = Text(_folded(status.pace(record), width))
        learning = Text(_folded(status.learning(record), width), style="cyan")
        return Group(heading, bar, pace, *_curve_lines(status.curve, console), learning)

    def show(record: Record) -> None:
        nonlocal latest
        latest = record

    # What the user's code prints goes above the view, unless it is meant for a file or a pipe.
    shares_terminal = sys.stdout is not None and sys.stdout.isatty()
    with Live(
        console=console,
        get_renderable=render,
        refresh_per_second=4,
        redirect_stdout=shares_terminal,
    ):
        yield show


def _curve_width(console: Console) -> int:
    return max(4, min(_CURVE_WIDTH, console.width - 12))  # the rest is for labels


def _curve_lines(curve: Curve, console: Console) -> list[Text]:
    drawn = curve.drawn(_curve_width(console), _CURVE_HEIGHT)
    if drawn is None or console.options.ascii_only:
        return []
    lines, high, low = drawn
    labels = [number(high), *[""] * (_CURVE_HEIGHT - 2), number(low)]
    return [
        Text.assemble((line, "cyan"), (f"  {label}", "dim"))
        for line, label in zip(lines, labels, strict=True)
    ]


def _folded(phrases: list[str], width: int) -> str:
    """In lines that break only between phrases."""
    lines: list[str] = []
    for phrase in map(printable, phrases):
        if lines and len(joined := f"{lines[-1]} | {phrase}") <= width:
            lines[-1] = joined
        else:
            lines.append(phrase)
    return "\n".join(lines)


@contextmanager
def _plain_lines(
    console: Console, title: str, status: Status
) -> Iterator[Callable[[Record], None]]:
    due = 0.0
    unshown: Record | None = None

    def print_line(record: Record) -> None:
        phrases = [f"{status.fraction(record):4.0%}", *status.pace(record)]
        console.out(printable(" | ".join(phrases + status.learning(record))))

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
