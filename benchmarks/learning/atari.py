"""The scores of docs/pixels.md, with their learning curves.

    python -m benchmarks.learning.atari marks   # each run stops at its game's mark
    python -m benchmarks.learning.atari nature  # against the Nature network, in the same time
    python -m benchmarks.learning.atari plot    # draws docs/atari.svg

Runs have one worker. Times are CPU seconds of training, and comparable if it is held to one core.
"""

import sys
import time

import numpy as np

import genegate
from benchmarks.harness import DOCS, table
from benchmarks.saved import Saved
from genegate.reporting.charts import Line, line_chart, side_by_side
from genegate.settings.presets import PLAIN_GATES

MARKS = {"Pong": (3_000_000, 15), "Breakout": (2_000_000, 30)}  # the budget, and the score
SEEDS = range(2)
UNTUNED = ["SpaceInvaders", "Qbert"]
NATURE = {"convolutions": "nature", **PLAIN_GATES}  # the defaults of version 0.1.0
STEPS_BETWEEN_POINTS = 20_000

RUNS = Saved(__file__, "atari.csv", ["game", "entry", "seed", "steps", "seconds", "score"], 3)
CURVES = Saved(__file__, "atari-curves.csv", ["game", "entry", "seed", "point", "score"], 4)


def train(game, entry, seed, most_seconds=np.inf, **settings):
    started, seconds, curve = time.process_time(), 0.0, {}

    def watch(event):
        nonlocal seconds
        seconds = time.process_time() - started
        point, score = event.steps // STEPS_BETWEEN_POINTS, event.metrics["score"]
        if score is not None and point not in curve:
            curve[point] = score
            print(game, entry, seed, f"{event.steps:,}", f"{score:.1f}", file=sys.stderr)
        return seconds >= most_seconds

    env = f"{game}NoFrameskip-v4"
    run = genegate.train(env, seed=seed, workers=1, callbacks=[watch], **settings)
    for point, score in curve.items():
        CURVES.add((game, entry, seed, point), [score])
    return run.steps, round(seconds), run.score


def figures(row):
    return "{:,.0f} {:,.0f} {:.1f}".format(*row).split()


def marks():
    def to_the_mark(game, entry, seed):
        return train(game, entry, seed, steps=MARKS[game][0], target=MARKS[game][1])

    runs = [(game, "defaults", seed) for seed in SEEDS for game in MARKS]
    rows = ([*run, *figures(RUNS.row(to_the_mark, *run))] for run in runs)
    table(["Game", "Entry", "Seed", "Steps", "Seconds", "Score"], rows)


def nature():
    def row(game):
        ours = RUNS.row(lambda *run: train(*run, eval_episodes=30), game, "defaults", 0)
        theirs = RUNS.row(
            lambda *run: train(*run, ours[1], eval_episodes=30, **NATURE), game, "nature", 0
        )
        return game, *figures(ours), *figures(theirs)

    header = ["Game", "Steps", "Seconds", "Score", "Nature's steps", "Seconds", "Score"]
    table(header, map(row, UNTUNED))


def plot():
    def line(game, seed):
        points = range(int(RUNS.get(game, "defaults", seed)[0]) // STEPS_BETWEEN_POINTS + 1)
        scores = {point: CURVES.get(game, "defaults", seed, point) for point in points}
        curve = [(point * STEPS_BETWEEN_POINTS, *y) for point, y in scores.items() if y]
        return Line(f"seed {seed}", *np.transpose(curve), seed)

    def lines(game):
        return [line(game, seed) for seed in SEEDS if RUNS.get(game, "defaults", seed)]

    charts = [
        line_chart(f"{game}: raw score of the last 20 games", "steps", lines(game))
        for game in MARKS
    ]
    (DOCS / "atari.svg").write_text(side_by_side(charts))


if __name__ == "__main__":
    {"marks": marks, "nature": nature, "plot": plot}[sys.argv[1]]()
