"""The charts of a task and of a run."""

from collections.abc import Sequence

import numpy as np

from genegate.own_metrics import OWN_METRIC, own_metrics, shown_as
from genegate.reporting.charts import USUAL, Line, Size, gene_picture, line_chart
from genegate.reporting.groups import Task
from genegate.runs.records import RunRecord

_POINTS = 120


def banded(
    name: str, colour: int, runs: Sequence[RunRecord], against: str, column: str | None = None
) -> Line:
    """The median of the runs' curves, within their lowest and highest.

    Runs are lined up by their steps, and drawn against time at the median time of each step.
    Lined up by time, one that was slow to start would hold the band at its first score.
    """
    curves = []
    for run in runs:
        y = run.curve if column is None else run.column(column)
        if (known := np.isfinite(y)).any():
            # A whole run keeps its last score, or the slow runs alone would decide the end.
            whole = run.state == "finished" and not run.stopped_early
            steps, x = run.columns[run.unit][known], run.columns[against][known]
            curves.append((steps, x, y[known], None if whole else np.nan))
    if not curves:
        return Line(name, np.empty(0), np.empty(0), colour)
    ends = np.median([steps[[0, -1]] for steps, *_ in curves], axis=0)
    grid = np.unique(np.linspace(ends[0], ends[1], _POINTS))
    values = [np.interp(grid, steps, y, right=after) for steps, _, y, after in curves]
    if against != runs[0].unit:
        times = [np.interp(grid, steps, x, right=after) for steps, x, _, after in curves]
        grid = np.maximum.accumulate(np.nanmedian(times, axis=0))
    band = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    return Line(name, grid, np.nanmedian(values, axis=0), colour, band)


def _lines(task: Task, against: str, column: str | None = None) -> list[Line]:
    return [banded(e.name, i, e.runs, against, column) for i, e in enumerate(task.entries)]


def learning_curve(task: Task, against: str, title: str | None = None, size: Size = USUAL) -> str:
    """Of what the runs are judged by."""
    search, metric = task.runs[0].is_search, task.runs[0].criterion.metric
    label = "seconds in the function" if search and against == "seconds" else against
    judged = "score" if metric is None else shown_as(metric)
    subject = "Lowest value" if search else f"Training {judged}"
    return line_chart(
        title or f"{subject}, by {against}", label, _lines(task, against), search, size
    )


def other_curves(task: Task) -> list[str]:
    """Of the score, the validation score and the user's own metrics, less the judged one."""
    columns = [name for run in task.runs for name in run.columns]
    titles = {"score": "Training score", "validation_score": "Validation score"}
    titles |= {OWN_METRIC + name: f"Training {shown_as(name)}" for name in own_metrics(columns)}
    metric = task.runs[0].criterion.metric
    titles.pop("score" if metric is None else OWN_METRIC + metric, None)
    return [
        line_chart(title, "steps", _lines(task, "steps", column))
        for column, title in titles.items()
        if column in columns
    ]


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
