"""Draws docs/steps-or-seconds.svg: `g2sac` learns from fewer steps, and `g2ppo` in fewer seconds.

    python -m benchmarks.speed.steps_or_seconds   # about 4 minutes, on an otherwise idle machine

It also prints each whole run's pace and memory.
"""

import numpy as np

from benchmarks.harness import DOCS, run, table
from genegate.reporting.charts import Line, line_chart, side_by_side

ENV, BUDGETS = "HalfCheetah-v5", {"g2sac": 300_000, "g2ppo": 1_000_000}

if __name__ == "__main__":
    runs = {
        a: run("speed.our_training.curve", env=ENV, algo=a, steps=n) for a, n in BUDGETS.items()
    }
    header = [ENV, "Steps a second", "Seconds", "Score", "MB"]
    figures = ("rate", "seconds", "score", "megabytes")
    table(header, ([algo, *(f"{r[name]:,.0f}" for name in figures)] for algo, r in runs.items()))
    charts = []
    for column, unit in enumerate(("steps", "seconds")):
        curves = {algo: np.array(result["curve"])[::4] for algo, result in runs.items()}
        lines = [Line(a, c[:, column], c[:, 2], i) for i, (a, c) in enumerate(curves.items())]
        charts.append(line_chart(f"{ENV}: training score, by {unit}", unit, lines))
    (DOCS / "steps-or-seconds.svg").write_text(side_by_side(charts))
