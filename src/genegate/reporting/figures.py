"""The charts of a task and of a run."""

from collections.abc import Sequence

import numpy as np

from genegate.reporting.charts import Line, gene_picture, line_chart
from genegate.reporting.groups import Task
from genegate.runs.records import RunRecord

_POINTS = 120


def banded(name: str, colour: int, runs: Sequence[RunRecord], against: str) -> Line:
    """The median of the runs' curves, within their lowest and highest."""
    curves = []
    for run in runs:
        x, y = run.columns[against], run.columns["score"]
        if (known := np.isfinite(y)).any():
            # A whole run keeps its last score, or the slow runs alone would decide the end.
            whole = run.state == "finished" and not run.stopped_early
            curves.append((x[known], y[known], None if whole else np.nan))
    if not curves:
        return Line(name, np.empty(0), np.empty(0), colour)
    ends = np.median([x[[0, -1]] for x, _, _ in curves], axis=0)
    grid = np.unique(np.linspace(ends[0], ends[1], _POINTS))
    values = [np.interp(grid, x, y, right=after) for x, y, after in curves]
    band = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    return Line(name, grid, np.nanmedian(values, axis=0), colour, band)


def learning_curve(task: Task, against: str, title: str | None = None) -> str:
    search = task.sign < 0
    lines = [banded(entry.name, i, entry.runs, against) for i, entry in enumerate(task.entries)]
    label = "seconds in the function" if search and against == "seconds" else against
    title = title or f"{'Lowest value' if search else 'Training score'}, by {against}"
    return line_chart(title, label, lines, may_be_log=search)


def run_figures(run: RunRecord) -> list[str]:
    """What its population did, if it has one."""
    if "elite_changes" in run.columns:
        genes = run.genes()
        pictures = [] if genes is None else [gene_picture(genes)]
        return [generations_chart(run), *pictures, *_evolved_charts(run)]
    if "sigma" not in run.columns:
        return _evolved_charts(run)
    columns, x = run.columns, run.columns[run.unit]
    if run.is_search:
        band = columns["lowest"], columns["highest"]
        lines = [Line("median, within lowest and highest", x, columns["median"], 0, band)]
    else:
        mean, spread = columns["population_mean"], columns["population_std"]
        lines = [
            Line("mean ± standard deviation", x, mean, 0, (mean - spread, mean + spread)),
            Line("top", x, columns["population_top"], 1),
        ]
    return [
        line_chart("Each generation's scores", run.unit, lines, may_be_log=run.is_search),
        line_chart("Sigma", run.unit, [Line("", x, columns["sigma"], 2)], may_be_log=True),
    ]


def _evolved_charts(run: RunRecord) -> list[str]:
    """The evolved policy's score was selected, and has no exploration, so it is drawn apart."""
    columns = run.columns
    if not np.isfinite(columns.get("evolved_score", [])).any():
        return []
    steps = columns["steps"]
    lines = [
        Line("training score", steps, columns["score"], 0),
        Line(
            "evolved policy, on the episodes that chose it",
            steps,
            columns["evolved_score"],
            1,
            dots=True,
        ),
    ]
    return [line_chart("The evolved policy", "steps", lines)]


def generations_chart(run: RunRecord, title: str = "Each generation's fitness") -> str:
    columns = run.columns
    ends = np.flatnonzero(np.diff(columns["generation"], prepend=1))
    changes = np.flatnonzero(np.diff(columns["elite_changes"], prepend=0))
    lines = [
        Line(name, columns["steps"][ends], columns[f"population_{name}"][ends], colour)
        for name, colour in (("mean", 7), ("top", 4), ("elite", 0))
    ]
    tally = f"{columns['elite_changes'][-1]:.0f} of {columns['generation'][-1] - 1:.0f}"
    where = columns["steps"][changes], columns["population_top"][changes]
    return line_chart(title, "steps", [*lines, Line(f"new elite ({tally})", *where, 1, dots=True)])
