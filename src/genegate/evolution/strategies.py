"""The five strategies, composed from their parts."""

import math
from functools import partial

import numpy as np

from genegate.errors import InputError
from genegate.evolution import weighting
from genegate.evolution.cmaes import CMAES
from genegate.evolution.gaussian import Adam, GaussianES, KeepBest, Move, WeightedStep
from genegate.evolution.schedules import SigmaSchedule
from genegate.evolution.strategy import Strategy
from genegate.settings.strategies import (
    ARSSettings,
    CMASettings,
    HeuristicESSettings,
    OpenAIESSettings,
    SimpleESSettings,
    StrategySettings,
)
from genegate.streams import Stream, stream

MAX_GENERATION_VALUES = 2**29


def population_size(settings: StrategySettings, dimensions: int) -> int:
    # CMA-ES's usual size, made even so that two workers share it equally.
    size = settings.population or (4 + int(3 * math.log(dimensions))) // 2 * 2
    if size * dimensions > MAX_GENERATION_VALUES:
        raise InputError(
            f"a generation would hold {size:,} candidates of {dimensions:,} values, and the limit "
            f"is {MAX_GENERATION_VALUES:,} values; lower population"
        )
    return size


def build_strategy(
    settings: StrategySettings,
    centre: np.ndarray,
    sigma: float,
    seed: int,
    *,
    budget: int | None = None,
    noisy: bool = False,
    least_sigma: np.ndarray | None = None,
    most_sigma: np.ndarray | None = None,
) -> Strategy:
    """`noisy`: a point's loss changes from one generation to the next."""
    rng, population = stream(seed, Stream.CANDIDATES), population_size(settings, len(centre))
    if isinstance(settings, CMASettings):
        return CMAES(centre, sigma, rng, population, noisy, least_sigma, most_sigma)
    schedule = None
    if isinstance(settings, HeuristicESSettings):
        schedule = SigmaSchedule(settings.schedule, settings.raw_scores)
    move = _move(settings, len(centre))
    return GaussianES(centre, sigma, rng, population, move, schedule, budget, noisy)


def _move(settings: StrategySettings, dimensions: int) -> Move:
    if isinstance(settings, ARSSettings):
        weigh = partial(weighting.top_directions, fraction=settings.top_fraction)
        return WeightedStep(weigh, settings.step_size, mirrored=True)
    if isinstance(settings, OpenAIESSettings):
        return WeightedStep(weighting.centred_ranks, settings.step_size, True, Adam(dimensions))
    assert isinstance(settings, SimpleESSettings)
    if settings.selection == "best":
        return KeepBest()
    return WeightedStep(weighting.standardised, settings.step_size, mirrored=False)
