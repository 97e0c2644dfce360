"""A2C or G2AC on Breakout at the paper's settings, with its learning curve.

    python benchmarks/breakout.py g2ac     # train, and write results/breakout-g2ac.csv
    python benchmarks/breakout.py plot     # draw docs/breakout.svg from both curves

The learning rate is scheduled for 3M steps, but a run stops once its last 20 games average 20.
"""

import csv
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import genegate

HERE = Path(__file__).parent
COLUMNS = ["steps", "score", "generation", "elite_changes"]
ENOUGH, STEPS_BETWEEN_ROWS = 20, 20_000


def train(algo):
    with (
        (HERE / f"results/breakout-{algo}.csv").open("w") as file,
        tempfile.TemporaryDirectory() as run,
    ):
        rows, due = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n"), 0
        rows.writeheader()

        def keep(record):
            nonlocal due
            if record["score"] is not None and record["steps"] >= due:
                due += STEPS_BETWEEN_ROWS
                rows.writerow(record)
                file.flush()
                if record["score"] >= ENOUGH and record.get("generation", 4) > 3:
                    signal.raise_signal(signal.SIGINT)  # Ctrl-C, which saves the run

        with suppress(KeyboardInterrupt):
            genegate.train(
                "BreakoutNoFrameskip-v4",
                algo,
                preset="g2n-atari",
                steps=3e6,
                out=run,
                progress=keep,
            )
        print(algo, "scores", genegate.evaluate(run).mean)


def plot():
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(6.4, 3.4), layout="constrained")
    for algo in ("a2c", "g2ac"):
        rows = list(
            csv.DictReader((HERE / f"results/breakout-{algo}.csv").read_text().splitlines())
        )
        steps, scores = ([float(row[name]) for row in rows] for name in ("steps", "score"))
        axes.plot([step / 1e6 for step in steps], scores, label=algo.upper())
    axes.set(xlabel="million steps", ylabel="raw score, last 20 games", title="Breakout, seed 0")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(HERE.parent / "docs/breakout.svg", metadata={"Date": None})


if __name__ == "__main__":
    plot() if sys.argv[1] == "plot" else train(sys.argv[1])
