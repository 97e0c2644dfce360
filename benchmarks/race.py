"""How much sooner `genegate train` reaches the final score of Stable-Baselines3's default PPO.

    python benchmarks/race.py

SB3's runs take minutes, so each is kept in `benchmarks/results/sb3.csv`. Its seconds hold only
for one machine: delete the file on another.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from harness import HERE, run, table

ENVS, SEEDS, OUR_SEEDS = ["HalfCheetah-v5", "Hopper-v5", "Swimmer-v5"], 1, 3
THEIRS = HERE / "results/sb3.csv"


def their_runs():
    if not THEIRS.exists():
        THEIRS.write_text("env,seed,seconds,score\n")

    def rows():
        return list(csv.DictReader(THEIRS.read_text().splitlines()))

    def train(env, seed):
        if not any((row["env"], row["seed"]) == (env, str(seed)) for row in rows()):
            result = run("peer_training.default_ppo", env=env, seed=seed)
            seconds = result["trained"] - result["started"]
            with THEIRS.open("a") as file:
                print(env, seed, f"{seconds:.1f}", f"{result['score']:.1f}", sep=",", file=file)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:  # each needs one core
        list(threads.map(lambda job: train(*job), product(ENVS, range(SEEDS))))
    return rows()


def our_seconds(env, seed, target):
    """From launch to exit, with nothing compiled before."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["train", env, "--seed", str(seed), f"--target={target}", "--json"]
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "genegate", *words],
            cwd=folder,
            env=os.environ | {"XDG_CACHE_HOME": folder},
            capture_output=True,
            check=True,
        )
        seconds = time.perf_counter() - started
    return seconds if json.loads(done.stdout)["score"] >= target else float("inf")


def row(env, runs):
    theirs, target = (
        statistics.fmean(float(each[name]) for each in runs if each["env"] == env)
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


if __name__ == "__main__":
    runs = their_runs()
    header = ["Task", "SB3's final score", "Its seconds", "genegate's seconds", "Times sooner"]
    table(header, (row(env, runs) for env in ENVS))
