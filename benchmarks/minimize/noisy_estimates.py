"""Whether the value that `noisy=True` reports is honest, over 200 seeds of 60 calls.

python -m benchmarks.minimize.noisy_estimates
"""

import numpy as np

import genegate
from benchmarks.minimize.design_problems import PROBLEMS, branin
from benchmarks.saved import Saved

SEEDS, BUDGET, STD = range(200), 60, PROBLEMS["noisy Branin"].noise
NOISES = {"normal": lambda rng: rng.normal(), "skewed": lambda rng: rng.exponential() - 1}


def errors(noise, seed):
    """Those of the reported value and of the lowest draw, and whether the interval held."""
    rng, draws = np.random.default_rng([seed, 1]), []

    def f(x, y):
        error = STD * NOISES[noise](rng)
        draws.append((branin(x, y)[0] + error, error))
        return draws[-1][0]

    found = genegate.minimize(
        f, {"x": (-5, 10), "y": (0, 15)}, noisy=True, budget=BUDGET, seed=seed
    )
    truth, (low, high) = branin(**found.x)[0], found.interval
    return found.fun - truth, min(draws)[1], low <= truth <= high


def summary(noise):
    reported, luckiest, held = np.transpose([errors(noise, seed) for seed in SEEDS])
    return reported.mean(), reported.std(ddof=1) / len(SEEDS) ** 0.5, held.mean(), luckiest.mean()


if __name__ == "__main__":
    columns = ["noise", "mean error", "its standard error", "share held", "lowest draw's error"]
    saved = Saved(__file__, "noisy-estimates.csv", columns, 1)
    print(*columns, sep="\t")
    for noise in NOISES:
        print(noise, *(f"{each:.3f}" for each in saved.row(summary, noise)), sep="\t")
