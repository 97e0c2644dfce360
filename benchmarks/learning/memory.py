"""Train the runs behind the table of docs/memory.md, and print it.

    python -m benchmarks.learning.memory [POLICY...] [--tasks TASK...]

It needs minigrid and popgym, here and beside the peers. Each score is appended to
`results/memory.csv` as it comes, and runs that are already there are skipped.
"""

import argparse

from benchmarks.harness import run, table
from benchmarks.saved import Saved

TASKS = {
    "cartpole": ("benchmarks.learning.hidden_state:CartPoleNoVelocity-v1", 150_000),
    "pendulum": ("benchmarks.learning.hidden_state:PendulumNoVelocity-v1", 300_000),
    "repeat": ("popgym:popgym-RepeatPreviousEasy-v0", 1_000_000),
    "maze": ("benchmarks.learning.hidden_state:MemoryS7-v0", 2_000_000),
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


def train(task, policy, seed):
    env, steps = TASKS[task]
    given = {"env": env, "steps": STEPS.get((policy, task), steps), "seed": seed}
    if policy == PEER:
        result = run("speed.peer_training.recurrent_score", **given, **peer_settings(task))
    else:
        result = run("speed.our_training.score", **given, **POLICIES[policy])
    return result["steps"], round(result["score"], 3), round(result["cpu_seconds"])


def cell(saved, policy, task):
    scores = [saved.row(train, task, policy, seed)[1] for seed in seeds_of(policy)]
    budget = f" at {STEPS[policy, task]:,}" if (policy, task) in STEPS else ""
    return ", ".join(f"{score:z.{2 if abs(score) < 10 else 0}f}" for score in scores) + budget


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policies", nargs="*", help=", ".join(POLICIES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    columns = ["task", "policy", "seed", "steps", "score", "cpu_seconds"]
    saved, policies = Saved(__file__, "memory.csv", columns, 3), options.policies or POLICIES
    rows = ([task, *(cell(saved, policy, task) for policy in policies)] for task in options.tasks)
    table(["Task", *policies], rows)
