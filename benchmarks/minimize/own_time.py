"""The CPU time that `minimize` itself takes for each call, on functions that take next to none.

python -m benchmarks.minimize.own_time
"""

import time

import numpy as np

import genegate

MIXED = {f"x{index}": (-2, 2) for index in range(4)} | {"n": genegate.Int(1, 30)}


def microseconds(f, x0, algo, budget):
    started = time.process_time()
    genegate.minimize(f, x0, algo, budget=budget)
    return 1e6 * (time.process_time() - started) / budget


if __name__ == "__main__":
    noise = np.random.default_rng(0).random
    cases = {
        "5 mixed variables": (
            lambda n, **x: abs(n - 7) + sum(v * v for v in x.values()),
            MIXED,
            200,
        ),
        "10 variables, smooth": (lambda x: x @ x, np.ones(10), 1_000_000),
        "10 variables, with noise": (lambda x: x @ x + noise(), np.ones(10), 1_000_000),
    }
    genegate.minimize(lambda x: x @ x, [1.0], budget=1000)  # so that no case pays for the imports
    print("case", "calls", "auto", "cma-es", sep="\t")
    for name, (f, x0, budget) in cases.items():
        times = (f"{microseconds(f, x0, algo, budget):,.0f}" for algo in ("auto", "cma-es"))
        print(name, budget, *times, sep="\t", flush=True)
