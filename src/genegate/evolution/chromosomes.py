"""The genetic algorithm of Genetic-Gated Networks.

A population is a boolean matrix [individuals, genes] whose first row is the elite.
"""

import numpy as np


def random_population(
    rng: np.random.Generator, individuals: int, genes: int, open_probability: float
) -> np.ndarray:
    return rng.random((individuals, genes)) < open_probability


def ranking(fitness: np.ndarray) -> np.ndarray:
    """Indices from best to worst. The sort is stable, so the elite wins ties."""
    return np.argsort(-fitness, kind="stable")


def next_generation(
    rng: np.random.Generator,
    population: np.ndarray,
    fitness: np.ndarray,
    crossover: float,
    mutation: float,
) -> np.ndarray:
    """The best chromosome unchanged (equation 5), then children of the better half."""
    individuals, genes = population.shape
    parents = population[ranking(fitness)[: (individuals + 1) // 2]]
    children = individuals - 1
    first = rng.integers(len(parents), size=children)
    # Counting on from the first parent gives another one, wherever there are two.
    second = (first + rng.integers(1, max(2, len(parents)), size=children)) % len(parents)
    crossed = rng.random((children, 1)) < crossover
    from_second = crossed & (rng.random((children, genes)) < 0.5)
    flipped = rng.random((children, genes)) < mutation
    offspring = np.where(from_second, parents[second], parents[first]) ^ flipped
    return np.concatenate([parents[:1], offspring])
