"""Train the runs behind the table of docs/memory.md, and print it.

    python benchmarks/memory.py [POLICY...] [--tasks TASK...]

It needs minigrid and popgym, here and beside the peers. Each score is appended to
`benchmarks/results/memory.csv` as it comes, and runs that are already there are skipped.
"""

import argparse
import csv
from itertools import product
from pathlib import Path

from harness import run, table

RESULTS = Path(__file__).parent / "results/memory.csv"
TASKS = {
    "cartpole": ("hidden_state:CartPoleNoVelocity-v1", 150_000),
    "pendulum": ("hidden_state:PendulumNoVelocity-v1", 300_000),
    "repeat": ("popgym:popgym-RepeatPreviousEasy-v0", 1_000_000),
    "maze": ("hidden_state:MemoryS7-v0", 2_000_000),
}
PEER = "RecurrentPPO"
POLICIES = {
    "gru": {"policy": "gru"},
    "lstm": {"policy": "lstm"},
    "mlp": {},
    "stacked": {"frame_stack": 4},
    PEER: {},
}
# Smaller budgets, where the task's own would take too long.
STEPS = {(policy, "repeat"): 300_000 for policy in ("lstm", "mlp", "stacked")}
STEPS |= {(policy, "maze"): 500_000 for policy in ("lstm", "mlp", "stacked")}
STEPS |= {(PEER, task): 30_000 for task in TASKS}


def seeds_of(policy):
    return range(3 if policy == "gru" else 1)


def peer_settings(task):
    """genegate's defaults for a memory on this task."""
    small = TASKS[task][1] <= 300_000
    return {
        "n_steps": 128 if small else 256,
        "batch_size": 256 if small else 512,
        "learning_rate": 3e-3 if small else 2e-3,
        "gamma": 0.98 if small else 0.99,
        "n_epochs": 4,
        "gae_lambda": 0.85,
        "ent_coef": 0.0 if task == "pendulum" else 0.05,
    }


def train(policy, task, seed):
    env, steps = TASKS[task]
    given = {"env": env, "steps": STEPS.get((policy, task), steps), "seed": seed}
    if policy == PEER:
        return run("peer_training.recurrent_score", **given, **peer_settings(task))
    return run("our_training.score", **given, **POLICIES[policy])


def rows_of(policy, task):
    rows = csv.DictReader(RESULTS.read_text().splitlines())
    return [row for row in rows if (row["policy"], row["task"]) == (policy, task)]


def cell(policy, task):
    scores = [float(row["score"]) for row in rows_of(policy, task)]
    budget = f" at {STEPS[policy, task]:,}" if (policy, task) in STEPS else ""
    return ", ".join(f"{score:z.{2 if abs(score) < 10 else 0}f}" for score in scores) + budget


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policies", nargs="*", help=", ".join(POLICIES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    if not RESULTS.exists():
        RESULTS.write_text("task,policy,seed,steps,score,cpu_seconds\n")
    for policy, task in product(options.policies or POLICIES, options.tasks):
        for seed in seeds_of(policy)[len(rows_of(policy, task)) :]:
            result = train(policy, task, seed)
            figures = "{steps},{score:.3f},{cpu_seconds:.0f}".format(**result)
            with RESULTS.open("a") as file:
                print(task, policy, seed, figures, sep=",", file=file)
    table(["Task", *POLICIES], ([task, *(cell(p, task) for p in POLICIES)] for task in TASKS))
