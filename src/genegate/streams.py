"""Independent random streams, all derived from one seed."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What a stream is for. Renumbering one changes what every seed gives."""

    ACTOR_WEIGHTS = 0
    CRITIC_WEIGHTS = 1
    MINIBATCHES = 2
    GENES = 3
    ACTOR = 4
    EVALUATION = 5
    VALIDATION = 6
    EPISODE_ACTIONS = 7
    CANDIDATES = 8
    GENERATION_EPISODES = 9
    BATCHED_ACTIONS = 10
    PRIORS = 11


def stream(seed: int, purpose: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, index)))


def episode_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Seeds for `env.reset`: plain ints that fit 32 bits, which every simulator accepts."""
    seeds: list[int] = rng.integers(2**31, size=count).tolist()
    return seeds


def scoring_seeds(seed: int, count: int) -> list[int]:
    """Those of the episodes that give a reported score. Nothing is ever chosen by them."""
    return episode_seeds(stream(seed, Stream.EVALUATION), count)
