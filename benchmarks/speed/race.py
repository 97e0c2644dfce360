"""How much sooner `genegate train` reaches the final score of Stable-Baselines3's default PPO.

    python -m benchmarks.speed.race   # prints the table, and draws docs/race.svg

SB3's runs take minutes, so each is kept in `results/sb3.jsonl`. Its seconds hold only
for one machine: delete the file on another.
"""

import json
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

import genegate
from benchmarks.harness import DOCS, cold_launch, run, table
from genegate.reporting.charts import Line, line_chart, side_by_side

ENVS, SEEDS, OUR_SEEDS = ["HalfCheetah-v5", "Hopper-v5", "Swimmer-v5"], 1, 3
THEIRS = Path(__file__).parent / "results/sb3.jsonl"


def their_runs():
    THEIRS.touch()

    def rows():
        return [json.loads(line) for line in THEIRS.read_text().splitlines()]

    def train(env, seed):
        if not any((row["env"], row["seed"]) == (env, seed) for row in rows()):
            result = run("speed.peer_training.default_ppo", env=env, seed=seed)
            row = {
                "env": env,
                "seed": seed,
                "seconds": round(result["trained"] - result["started"], 1),
                "score": round(result["score"], 1),
                "curve": [(round(t - result["started"]), round(y)) for t, y in result["curve"]],
            }
            with THEIRS.open("a") as file:
                print(json.dumps(row), file=file)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:  # each needs one core
        list(threads.map(lambda job: train(*job), product(ENVS, range(SEEDS))))
    return rows()


def our_seconds(env, seed, target):
    words = ["train", env, "--seed", str(seed), f"--target={target}", "--json"]
    seconds, printed = cold_launch(["-m", "genegate", *words])
    return seconds if json.loads(printed)["stopped_by"] == "target" else float("inf")


def row(env, runs):
    theirs, target = (
        statistics.fmean(each[name] for each in runs if each["env"] == env)
        for name in ("seconds", "score")
    )
    ours = sorted(our_seconds(env, seed, target) for seed in range(OUR_SEEDS))
    lead = theirs / statistics.median(ours)
    return (
        env,
        f"{target:,.0f}",
        f"{theirs:.0f}",
        ", ".join(f"{s:.1f}" for s in ours),
        f"{lead:.0f}",
    )


def chart(theirs):
    records = []
    genegate.train(theirs["env"], seed=theirs["seed"], progress=records.append)
    ours = [(each["seconds"], each["score"]) for each in records[::10] if each["score"]]
    curves = {"genegate": ours, "Stable-Baselines3": theirs["curve"]}
    lines = [Line(name, *np.transpose(curves[name]), i) for i, name in enumerate(curves)]
    return line_chart(f"{theirs['env']}: training score over 1M steps", "seconds", lines)


if __name__ == "__main__":
    runs = their_runs()
    header = ["Task", "SB3's final score", "Its seconds", "genegate's seconds", "Times sooner"]
    table(header, (row(env, runs) for env in ENVS))
    first = [next(each for each in runs if each["env"] == env) for env in ENVS[:2]]
    (DOCS / "race.svg").write_text(side_by_side([*map(chart, first)]))
