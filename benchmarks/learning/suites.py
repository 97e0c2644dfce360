"""Train the runs behind the docs' score tables, and print those tables.

    python -m benchmarks.learning.suites SUITE...

Each score is appended to `results/SUITE.csv` as it comes, and runs that are already
there are skipped. Delete the file to start again.
"""

import argparse
import statistics
from concurrent.futures import as_completed
from itertools import product
from typing import NamedTuple

import loky

import genegate
from benchmarks.harness import table
from benchmarks.saved import Saved
from genegate.settings.presets import PLAIN_GATES

MUJOCO = ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "InvertedPendulum-v5"]
STRATEGIES = ["cma-es", "heuristic-es", "simple-es", "ars", "openai-es"]


class Suite(NamedTuple):
    envs: list[str]
    algos: dict[str, dict]  # each one's settings, with `algo` where its name is not that
    seeds: int
    first_seed: int = 0

    @property
    def seed_range(self):
        return range(self.first_seed, self.first_seed + self.seeds)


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
    # It needs the studies extra.
    "deep-sea": Suite(
        ["genegate.studies.tasks:DeepSea"],
        {"g2dqn": {"steps": 400_000, "env_kwargs": {"size": 30}, "output_search": False}},
        seeds=10,
    ),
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
    return (env, algo, seed), (run.steps, round(run.score, 3))


def run_missing(suite, saved):
    executor = loky.get_reusable_executor(env={"PJRT_NPROC": "1"})  # XLA's threads change rounding
    runs = [
        executor.submit(score, env, algo, seed, suite.algos[algo])
        for algo, env, seed in product(suite.algos, suite.envs, suite.seed_range)
        if saved.get(env, algo, seed) is None
    ]
    for run in as_completed(runs):
        saved.add(*run.result())


def print_table(suite, saved):
    def cell(env, algo):
        scores = [saved.get(env, algo, seed)[-1] for seed in suite.seed_range]
        style = "z,.0f" if max(map(abs, scores)) >= 10 else "z.2f"
        return (
            f"{statistics.fmean(scores):{style}} ({min(scores):{style}} to {max(scores):{style}})"
        )

    header = ["Task", *(f"`{algo}`" for algo in suite.algos)]
    table(header, ([env, *(cell(env, algo) for algo in suite.algos)] for env in suite.envs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=SUITES)
    for name in parser.parse_args().suites:
        saved = Saved(__file__, f"{name}.csv", ["env", "algo", "seed", "steps", "score"], 3)
        run_missing(SUITES[name], saved)
        print_table(SUITES[name], saved)
