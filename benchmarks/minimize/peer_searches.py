"""The peers of `minimize`, at their defaults. Runs in the peers' environment."""

from contextlib import suppress

import numpy as np

from benchmarks.minimize.testfunctions import SIGMA, TARGET, problem


class Finished(BaseException):
    """Stops a peer at the very evaluation at which `minimize` would stop."""


def pycma(f, dimensions, seed, budget):
    import cma

    cma.fmin2(f, np.zeros(dimensions), SIGMA, {"seed": seed, "verbose": -9}, restarts=20)


def differential_evolution(f, dimensions, seed, budget):
    from scipy import optimize

    # It needs bounds. Its tolerance is off, so that it uses its whole budget.
    optimize.differential_evolution(f, [(-5, 5)] * dimensions, rng=seed, tol=0)


def nevergrad_default(f, dimensions, seed, budget):
    import nevergrad

    space = nevergrad.p.Array(init=np.zeros(dimensions)).set_mutation(sigma=SIGMA)
    space.random_state.seed(seed)
    optimizer = nevergrad.optimizers.NGOpt(space, budget)
    while True:
        candidate = optimizer.ask()
        optimizer.tell(candidate, f(candidate.value))


def search(algo, name, dimensions, seeds, budget):
    def values_seen(seed):
        function, values = problem(name, dimensions, seed), []

        def counted(x):
            values.append(float(function(np.asarray(x))))
            if values[-1] <= TARGET or len(values) == budget:
                raise Finished
            return values[-1]

        with suppress(Finished):
            globals()[algo](counted, dimensions, seed, budget)
        return values

    runs = [values_seen(seed) for seed in range(1, seeds + 1)]
    evaluations = [len(values) if values[-1] <= TARGET else budget for values in runs]
    return {"values": [min(values) for values in runs], "evaluations": evaluations}
