"""`minimize` at 60 and 200 calls, beside Optuna, Nevergrad and COBYQA. Needs the first two.

    python -m benchmarks.minimize.dear_calls [METHOD...]

A search scores how far its answer's true value is above the best known, or infinity if that answer
is not feasible. `auto` was tuned on seeds from 100. Nevergrad 1.0.12 needs NumPy below 2.4.
"""

import math
import sys
import warnings
from contextlib import suppress

import numpy as np
from scipy import optimize, stats

from benchmarks.minimize.design_problems import PROBLEMS
from benchmarks.saved import Saved

BUDGETS = 60, 200
SEEDS = {"auto": 15, "optuna": 15, "nevergrad": 5, "cobyqa": 15}  # Nevergrad is slow


class Finished(BaseException):
    """Stops a search at its budget."""


class Calls:
    """A problem as a search sees it: with noise, and with its constraints from the same call."""

    def __init__(self, name, seed, budget):
        self.problem, self.budget, self.made = PROBLEMS[name], budget, []
        self.names = [f"x{index}" for index in range(len(self.problem.variables))]
        self._rng = np.random.default_rng([seed, 1])

    def __call__(self, x):
        if len(self.made) == self.budget:
            raise Finished
        value, constraints = self.problem.function(*x)
        value += self.problem.noise * self._rng.standard_normal()
        self.made.append((max([0, *constraints]), value, list(x)))
        return value, constraints

    def best_seen(self, budget):
        return min(self.made[:budget])[2]

    def gap(self, x):
        value, constraints = self.problem.function(*x)
        return value - self.problem.best if max([0, *constraints]) <= 0 else math.inf

    def space(self, real, whole, choice):
        """The variables, each made by the function for its kind."""
        makers = {
            tuple: lambda name, ends: real(name, *ends),
            range: lambda name, values: whole(name, values[0], values[-1]),
            list: choice,
        }
        variables = zip(self.names, self.problem.variables, strict=True)
        return {name: makers[type(each)](name, each) for name, each in variables}


def auto(calls, seed):
    import genegate

    space = calls.space(
        lambda _, *ends: ends,
        lambda _, *ends: genegate.Int(*ends),
        lambda _, options: genegate.Choice(options),
    )
    function = calls.problem.function
    is_constrained = function(*(each[0] for each in calls.problem.variables))[1]
    found = genegate.minimize(
        lambda **x: calls(x.values())[0],
        space,
        constraints=[lambda **x: function(*x.values())[1]] if is_constrained else [],
        noisy=calls.problem.noise > 0,
        budget=calls.budget,
        seed=seed,
    )
    return found.x.values()


def optuna(calls, seed):
    import optuna

    def objective(trial):
        x = calls.space(trial.suggest_float, trial.suggest_int, trial.suggest_categorical)
        value, constraints = calls(x.values())
        for index, constraint in enumerate(constraints):
            trial.set_constraint(str(index), constraint)
        return value

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))  # the default
    study.optimize(objective, calls.budget)


def nevergrad(calls, seed):
    import nevergrad as ng

    space = calls.space(
        lambda _, low, high: ng.p.Scalar(lower=low, upper=high),
        lambda _, low, high: ng.p.Scalar(lower=low, upper=high).set_integer_casting(),
        lambda _, options: ng.p.Choice(options),
    )
    parameters = ng.p.Tuple(*space.values())
    parameters.random_state.seed(seed)
    parameters.function.deterministic = not calls.problem.noise
    optimizer = ng.optimizers.NGOpt(parameters, calls.budget)
    for _ in range(calls.budget):
        candidate = optimizer.ask()
        value, constraints = calls(candidate.value)
        optimizer.tell(candidate, value, [max(0.0, each) for each in constraints] or None)
    return optimizer.recommend().value if calls.problem.noise else calls.best_seen(calls.budget)


def cobyqa(calls, seed):
    """In the unit cube, from random starts. Whole numbers and options are slices of an axis."""
    variables, rng, known = calls.problem.variables, np.random.default_rng(seed), {}

    def decoded(each, share):
        if isinstance(each, tuple):
            return each[0] + share * (each[1] - each[0])
        return each[min(int(share * len(each)), len(each) - 1)]

    def at(shares):
        if (key := shares.tobytes()) not in known:
            known[key] = calls([*map(decoded, variables, shares.clip(0, 1))])
        return known[key]

    while True:
        start = rng.random(len(variables))
        limits = optimize.NonlinearConstraint(lambda shares: at(shares)[1], -np.inf, 0)
        optimize.minimize(
            lambda shares: at(shares)[0],
            start,
            method="COBYQA",
            bounds=[(0, 1)] * len(start),
            constraints=[limits] if at(start)[1] else [],
            options={"initial_tr_radius": 0.25},
        )


def gaps(method, name, seed):
    search = globals()[method]
    with warnings.catch_warnings(action="ignore"):
        if method in ("auto", "nevergrad"):  # they plan for their budget
            runs = [Calls(name, seed, budget) for budget in BUDGETS]
            return [calls.gap(search(calls, seed)) for calls in runs]
        calls = Calls(name, seed, BUDGETS[-1])
        with suppress(Finished):
            search(calls, seed)
        return [calls.gap(calls.best_seen(budget)) for budget in BUDGETS]


if __name__ == "__main__":
    methods = sys.argv[1:] or list(SEEDS)
    saved = Saved(__file__, "dear-calls.csv", ["method", "problem", "seed", *map(str, BUDGETS)], 3)
    wins = clear_losses = 0
    print("| Problem | Calls |", " | ".join(methods), "|")
    for name in PROBLEMS:
        found = {
            m: np.array([saved.row(gaps, m, name, seed) for seed in range(SEEDS[m])]).T
            for m in methods
        }
        for column, budget in enumerate(BUDGETS):
            medians = (f"{max(0, np.median(found[method][column])):.2g}" for method in methods)
            print(f"| {name} | {budget} |", " | ".join(medians), "|", flush=True)
            if {"auto", "optuna"} <= found.keys():
                ours, theirs = found["auto"][column], found["optuna"][column]
                wins += np.median(ours) < np.median(theirs)
                clear_losses += stats.mannwhitneyu(ours, theirs, alternative="greater")[1] <= 0.05
    cases = len(PROBLEMS) * len(BUDGETS)
    print(f"Against Optuna, of {cases} cases: {wins} lower medians, {clear_losses} clearly worse")
