"""Standard test functions, shifted and rotated. Each has a minimum of 0, and takes rows too."""

import numpy as np

SIGMA = 2.0
TARGET = 1e-8


def _ramp(z):
    return np.linspace(0, 1, z.shape[-1])


def _rosenbrock(z):
    z = z + 1
    return (100 * (z[..., 1:] - z[..., :-1] ** 2) ** 2 + (z[..., :-1] - 1) ** 2).sum(-1)


def _ackley(z):
    cone = 20 - 20 * np.exp(-0.2 * np.sqrt((z**2).mean(-1)))
    return cone + np.e - np.exp(np.cos(2 * np.pi * z).mean(-1))


FUNCTIONS = {
    "sphere": lambda z: (z**2).sum(-1),
    "ellipsoid": lambda z: (1e6 ** _ramp(z) * z**2).sum(-1),
    "powers": lambda z: (np.abs(z) ** (2 + 4 * _ramp(z))).sum(-1),
    "rosenbrock": _rosenbrock,
    "ackley": _ackley,
    "rastrigin": lambda z: (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(-1),
}


def problem(name, dimensions, seed):
    """The function, with its minimum somewhere from -3 to 3 in each coordinate."""
    rng = np.random.default_rng([seed, dimensions])
    minimum = rng.uniform(-3, 3, dimensions)
    rotation, _ = np.linalg.qr(rng.standard_normal((dimensions, dimensions)))
    return lambda x: FUNCTIONS[name]((x - minimum) @ rotation)
