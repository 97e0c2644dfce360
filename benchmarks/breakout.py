"""A2C or G2AC on Breakout at the default settings, with its learning curve.

    python benchmarks/breakout.py g2ac     # train, and write results/breakout-g2ac.csv
    python benchmarks/breakout.py plot     # draw docs/breakout.svg from both curves

The learning rate is scheduled for 3M steps, but a run stops at 560,000.
"""

import csv
import sys
from pathlib import Path

import numpy as np

import genegate
from genegate.reporting.charts import Line, line_chart, side_by_side

HERE = Path(__file__).parent
COLUMNS = ["steps", "score", "generation", "elite_changes"]
LAST_STEP, STEPS_BETWEEN_ROWS = 560_000, 20_000


def train(algo):
    with (HERE / f"results/breakout-{algo}.csv").open("w") as file:
        rows, due = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n"), 0
        rows.writeheader()

        def keep(record):
            nonlocal due
            if record["score"] is not None and record["steps"] >= due:
                due += STEPS_BETWEEN_ROWS
                rows.writerow(record)
                file.flush()
                if record["steps"] >= LAST_STEP:
                    sys.exit()

        genegate.train("BreakoutNoFrameskip-v4", algo, steps=3e6, progress=keep)


def plot():
    lines = []
    for colour, algo in enumerate(["a2c", "g2ac"]):
        rows = np.genfromtxt(HERE / f"results/breakout-{algo}.csv", delimiter=",", names=True)
        lines.append(Line(algo.upper(), rows["steps"], rows["score"], colour))
    chart = line_chart("Breakout: raw score of the last 20 games", "steps", lines)
    (HERE.parent / "docs/breakout.svg").write_text(side_by_side([chart]))


if __name__ == "__main__":
    plot() if sys.argv[1] == "plot" else train(sys.argv[1])
