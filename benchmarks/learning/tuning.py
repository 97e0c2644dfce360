"""`tune` beside Optuna's TPE with median pruning, on the same space. Needs `optuna`.

    python -m benchmarks.learning.tuning

Optuna runs until it has trained for as many steps as `tune` did in all three of its stages. The
settings of each, and the defaults, are then trained on seeds that neither has seen.
"""

from statistics import fmean

import numpy as np
import optuna

import genegate
from benchmarks.saved import Saved
from genegate.algorithms.registry import TRAIN

TASKS = {  # the algorithm, the steps of a trial, and how many times each tuner is run
    "MountainCarContinuous-v0": ("cma-es", 30_000, 4),
    "InvertedPendulum-v5": ("openai-es", 8000, 4),
    "Pendulum-v1": ("ppo", 20_000, 1),
}
FRESH_SEEDS = {"cma-es": 40, "openai-es": 40, "ppo": 8}  # a strategy's runs are cheap, and erratic
WHOLE = {"horizon", "epochs", "population"}


def fresh_score(env, settings):
    algo, steps, _ = TASKS[env]
    return fmean(
        genegate.train(env, algo, steps=steps, seed=seed, workers=1, **settings).score
        for seed in range(FRESH_SEEDS[algo])
    )


def optunas_settings(env, total, seed):
    algo, steps, _ = TASKS[env]
    spent = 0

    def suggested(trial, name, searched):
        is_log = isinstance(searched, genegate.Log)
        ends = (searched.low, searched.high) if is_log else searched
        return (trial.suggest_int if name in WHOLE else trial.suggest_float)(
            name, *ends, log=is_log
        )

    def objective(trial):
        nonlocal spent
        marks = set()

        def prune(event):
            mark = 10 * event.steps // steps
            if event.metrics["score"] is None or mark in marks or mark >= 10:
                return False
            marks.add(mark)
            trial.report(event.metrics["score"], mark)
            return trial.should_prune()

        space = TRAIN[algo].search_space
        settings = {name: suggested(trial, name, each) for name, each in space.items()}
        own_seed = 1000 * (seed + 1) + trial.number
        run = genegate.train(
            env, algo, steps=steps, seed=own_seed, workers=1, callbacks=[prune], **settings
        )
        spent += run.steps
        if run.stopped_by == "callback":
            raise optuna.TrialPruned
        return run.score

    sampler, pruner = optuna.samplers.TPESampler(seed=seed), optuna.pruners.MedianPruner()
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    while spent < total:
        study.optimize(objective, 1, catch=genegate.RunError)
    return study.best_params, len(study.trials)


def contest(env, seed):
    algo, steps, _ = TASKS[env]
    tuned = genegate.tune(env, algo, steps=steps, seed=seed, workers=1)
    total = sum(run["steps"] for run in tuned.runs)
    theirs, trials = optunas_settings(env, total, seed)
    return fresh_score(env, tuned.settings), fresh_score(env, theirs), tuned.score, total, trials


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    columns = ["tune", "optuna", "reported by tune", "steps", "optuna's trials"]
    saved = Saved(__file__, "tuning.csv", ["env", "seed", *columns], 2)
    defaults = Saved(__file__, "tuning-defaults.csv", ["env", "defaults"], 1)
    print("env", "defaults", *columns, sep="\t")
    for env, (_, _, repeats) in TASKS.items():
        means = np.mean([saved.row(contest, env, seed) for seed in range(repeats)], axis=0)
        default = defaults.row(lambda env: [fresh_score(env, {})], env)
        print(env, *(f"{each:,.0f}" for each in (*default, *means)), sep="\t", flush=True)
