"""Train the runs behind the docs' score tables, and print those tables.

    python benchmarks/scores.py SUITE...

Each score is appended to `benchmarks/results/SUITE.csv` as it comes, and runs that are already
there are skipped. Delete the file to start again.
"""

import argparse
import csv
import statistics
from concurrent.futures import as_completed
from itertools import product
from pathlib import Path
from typing import NamedTuple

import loky

import genegate
from genegate.settings.presets import PLAIN_GATES

RESULTS = Path(__file__).parent / "results"
MUJOCO = ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "InvertedPendulum-v5"]
STRATEGIES = ["cma-es", "heuristic-es", "simple-es", "ars", "openai-es"]


class Suite(NamedTuple):
    envs: list[str]
    algos: dict[str, dict]  # each one's settings, with `algo` where its name is not that
    seeds: int
    first_seed: int = 0


TUNED_ON = ["Swimmer-v5", "HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5"]
TUNED_ON += ["LunarLander-v3", "Pendulum-v1", "MountainCarContinuous-v0"]
UNTUNED = ["Acrobot-v1", "InvertedDoublePendulum-v5", "Reacher-v5", "Taxi-v4", "FrozenLake8x8-v1"]
AS_IF_NARROW = {"input_decay": 0, "epochs": 10, "gamma": 0.995, "gae_lambda": 0.95}
PARTS = {
    "ppo": {},
    "input_gain=1": {"input_gain": 1},
    "input_decay=0": {"input_decay": 0},
    "log_std_rate=1": {"log_std_rate": 1},
    "critic_activation=tanh": {"critic_activation": "tanh"},
    "preset": {"preset": "g2n-mujoco"},
    "gates": {"algo": "g2ppo", "output_search": False},
    "paper's gates": {"algo": "g2ppo", **PLAIN_GATES},
}
SUITES = {
    "defaults": Suite(TUNED_ON, {"g2ppo": {}, "ppo": {}}, seeds=3),
    "fresh": Suite(TUNED_ON[1:2], {"g2ppo": {}}, seeds=5, first_seed=4),
    "fresh-search": Suite([TUNED_ON[0], TUNED_ON[-1]], {"g2ppo": {}}, seeds=5, first_seed=14),
    "sac": Suite([*TUNED_ON[1:5], "Humanoid-v5"], {"g2sac": {"steps": 300_000}}, seeds=3),
    "sac-long": Suite(TUNED_ON[1:2], {"g2sac": {}}, seeds=1),
    "pendulum": Suite(
        ["Pendulum-v1"], {"g2sac": {"steps": 6000}, "g2ppo": {"steps": 50_000}}, seeds=5
    ),
    "dqn-cartpole": Suite(["CartPole-v1"], {"g2dqn": {"steps": 50_000}}, seeds=5),
    "dqn-lander": Suite(["LunarLander-v3"], {"g2dqn": {"steps": 150_000}}, seeds=5),
    "untuned": Suite(UNTUNED, {algo: {"steps": 300_000} for algo in ("g2ppo", "ppo")}, seeds=3),
    "parts": Suite(
        ["HalfCheetah-v5"],
        {name: {"algo": "ppo", "steps": 300_000, **change} for name, change in PARTS.items()},
        seeds=4,
    ),
    "parts-long": Suite(
        ["HalfCheetah-v5"],
        {name: {"algo": "ppo", **PARTS[name]} for name in [*PARTS][2:5]},
        seeds=3,
    ),
    "wide": Suite(
        ["Ant-v5"],
        {
            "ppo": {"steps": 300_000},
            "narrow": {"algo": "ppo", "steps": 300_000, **AS_IF_NARROW},
        },
        seeds=2,
    ),
    "cartpole": Suite(
        ["CartPole-v1"],
        {
            "g2ppo": {"steps": 150_000},
            "ppo": {"steps": 150_000},
            "g2ac": {"steps": 500_000},
            "a2c": {"steps": 500_000},
        },
        seeds=5,
    ),
    "g2n-mujoco": Suite(
        MUJOCO,
        {algo: {"preset": "g2n-mujoco", "steps": 1_000_000} for algo in ("ppo", "g2ppo")},
        seeds=3,
    ),
    # These two need the packages minigrid and popgym.
    "minigrid": Suite(
        [f"minigrid:MiniGrid-{task}-5x5-v0" for task in ("Empty", "DoorKey")],
        {"g2ppo": {"steps": 100_000}},
        seeds=3,
    ),
    "popgym": Suite(
        ["popgym:popgym-RepeatPreviousEasy-v0"],
        {"g2ppo": {"steps": 100_000, "frame_stack": 4}},
        seeds=3,
    ),
    "ars": Suite(["Swimmer-v5"], {"ars": {"steps": 2_000_000}}, seeds=3),
    "strategies": Suite(
        ["CartPole-v1", "HalfCheetah-v5"],
        {algo: {"steps": 500_000} for algo in STRATEGIES},
        seeds=3,
    ),
}


def score(env, algo, seed, settings):
    # One worker a run and one run a core is the quickest way through, and changes no result.
    run = genegate.train(env, seed=seed, workers=1, **{"algo": algo, **settings})
    return {"env": env, "algo": algo, "seed": seed, "steps": run.steps, "score": f"{run.score:.3f}"}


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def run_missing(suite, path):
    done = {(row["env"], row["algo"], int(row["seed"])) for row in read(path)}
    missing = [
        (env, algo, seed, suite.algos[algo])
        for algo, env, seed in product(
            suite.algos, suite.envs, range(suite.first_seed, suite.first_seed + suite.seeds)
        )
        if (env, algo, seed) not in done
    ]
    executor = loky.get_reusable_executor(
        env={"PJRT_NPROC": "1"}
    )  # XLA threads; they change rounding
    for future in as_completed([executor.submit(score, *job) for job in missing]):
        with path.open("a") as file:
            print(*future.result().values(), sep=",", file=file)


def print_table(suite, rows):
    def cell(env, algo):
        scores = [float(r["score"]) for r in rows if (r["env"], r["algo"]) == (env, algo)]
        style = "z,.0f" if max(map(abs, scores)) >= 10 else "z.2f"
        return (
            f"{statistics.fmean(scores):{style}} ({min(scores):{style}} to {max(scores):{style}})"
        )

    print("| Task |", " | ".join(f"`{algo}`" for algo in suite.algos), "|")
    print("|---" * (len(suite.algos) + 1) + "|")
    for env in suite.envs:
        print(f"| {env} |", " | ".join(cell(env, algo) for algo in suite.algos), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=SUITES)
    for name in parser.parse_args().suites:
        path = RESULTS / f"{name}.csv"
        if not path.exists():
            RESULTS.mkdir(exist_ok=True)
            path.write_text("env,algo,seed,steps,score\n")
        run_missing(SUITES[name], path)
        print_table(SUITES[name], read(path))
