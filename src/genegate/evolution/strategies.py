"""`auto` and the five strategies: each one's settings, and how it is composed from its parts."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from genegate.errors import InputError
from genegate.evolution import weighting
from genegate.evolution.archive import Archive, Method
from genegate.evolution.cmaes import CMAES
from genegate.evolution.custom import CustomStrategy
from genegate.evolution.domains import Frame
from genegate.evolution.gaussian import Adam, GaussianES, KeepBest, Move, WeightedStep
from genegate.evolution.ranges import Log
from genegate.evolution.rescaling import RescalingStrategy, follow
from genegate.evolution.schedules import SigmaSchedule
from genegate.evolution.strategy import CheckedStrategy, Strategy
from genegate.settings.base import Count, Fraction, Positive, Settings, ranges
from genegate.settings.catalogue import CUSTOM, Catalogue, Entry
from genegate.settings.jobs import AskTellSettings, MinimizeSettings
from genegate.settings.schedule import Schedule, checked_schedule
from genegate.streams import Stream, stream

MAX_GENERATION_VALUES = 2**29


class Problem(NamedTuple):
    """What a strategy is told before its first generation."""

    centre: np.ndarray
    sigma: float
    seed: int
    budget: int | None = None
    noisy: bool = False  # whether a point's loss changes from one generation to the next
    least_sigma: np.ndarray | None = None
    most_sigma: np.ndarray | None = None


class StrategySettings(Settings):
    SEARCH_SPACE = ranges(population=Log(4, 64))
    population: Count | None = Field(
        default=None,
        ge=2,
        le=100_000,
        description="candidates in a generation; by default, from the dimension",
    )

    def population_size(self, dimensions: int) -> int:
        # CMA-ES's usual size, made even so that two workers share it equally.
        size = self.population or (4 + int(3 * math.log(dimensions))) // 2 * 2
        if size * dimensions > MAX_GENERATION_VALUES:
            raise InputError(
                f"a generation would hold {size:,} candidates of {dimensions:,} values, and the "
                f"limit is {MAX_GENERATION_VALUES:,} values; lower population"
            )
        return size

    def strategy(self, problem: Problem) -> CheckedStrategy:
        raise NotImplementedError

    def method(self, archive: Archive, seed: int, fixed_for: int = 0) -> Method[None]:
        """A search of the archive's domain. `fixed_for` is `RescalingStrategy`'s."""

        def build(frame: Frame, seed: int, budget: int) -> Strategy:
            origin, limits = np.zeros(len(frame.sigma)), (frame.least_sigma, frame.most_sigma)
            return self.strategy(Problem(origin, 1.0, seed, budget, archive.noisy, *limits))

        domain = archive.domain
        if archive.evaluations:
            start = archive.finalists[0] if archive.finalists else archive.best.position
            domain = domain.centred_on(start, domain.sigma)
        return follow(archive, RescalingStrategy(domain, build, seed, archive.remaining, fixed_for))

    def _basics(self, problem: Problem) -> tuple[np.ndarray, float, np.random.Generator, int]:
        rng = stream(problem.seed, Stream.CANDIDATES)
        return problem.centre, problem.sigma, rng, self.population_size(len(problem.centre))


class AutoSettings(StrategySettings):
    def method(self, archive: Archive, seed: int, fixed_for: int = 0) -> Method[None]:
        from genegate.evolution.auto.plan import Plan  # late, as SciPy is slow to import

        # A plan that begins again must not draw the same points again.
        rng = stream(seed, Stream.CANDIDATES, archive.evaluations)
        population = self.population_size(len(archive.domain.start))
        return Plan(archive, rng, self.population, population).run()


class CMASettings(StrategySettings):
    def strategy(self, problem: Problem) -> CheckedStrategy:
        return CMAES(*self._basics(problem), problem.noisy, problem.least_sigma, problem.most_sigma)


class GaussianSettings(StrategySettings):
    SEARCH_SPACE = ranges(step_size=Log(0.05, 3))
    step_size: Positive = Field(default=1.0, description="the centre's learning rate, in sigmas")

    def _gaussian(
        self, problem: Problem, move: Move, schedule: SigmaSchedule | None = None
    ) -> CheckedStrategy:
        return GaussianES(*self._basics(problem), move, schedule, problem.budget, problem.noisy)


class SimpleESSettings(GaussianSettings):
    selection: Literal["best", "weighted"] = Field(
        default="weighted", description="move to the best candidate, or by the weighted mean"
    )

    def strategy(self, problem: Problem) -> CheckedStrategy:
        return self._gaussian(problem, self._move())

    def _move(self) -> Move:
        if self.selection == "best":
            return KeepBest()
        return WeightedStep(weighting.standardised, self.step_size, mirrored=False)


class HeuristicESSettings(SimpleESSettings):
    schedule: Annotated[str | Schedule, BeforeValidator(checked_schedule)] = Field(
        default="h3*h3", description="what multiplies sigma: h1 to h4 combined, as in h3+0.5*h1"
    )
    raw_scores: bool = Field(
        default=False,
        description="give h1 and h2 the raw loss, not one standardised by the first generation's",
    )

    def strategy(self, problem: Problem) -> CheckedStrategy:
        if problem.budget is None:
            raise InputError("heuristic-es needs a budget, over which to spread its schedule")
        return self._gaussian(problem, self._move(), SigmaSchedule(self.schedule, self.raw_scores))


class ARSSettings(GaussianSettings):
    SEARCH_SPACE = ranges(top_fraction=(0.2, 1))
    top_fraction: Fraction = Field(
        default=0.5, gt=0, description="the share of directions, best first, that make the step"
    )

    def strategy(self, problem: Problem) -> CheckedStrategy:
        weigh = partial(weighting.top_directions, fraction=self.top_fraction)
        return self._gaussian(problem, WeightedStep(weigh, self.step_size, mirrored=True))


class OpenAIESSettings(GaussianSettings):
    def strategy(self, problem: Problem) -> CheckedStrategy:
        adam = Adam(len(problem.centre))
        move = WeightedStep(weighting.centred_ranks, self.step_size, True, adam)
        return self._gaussian(problem, move)


class CustomSettings(StrategySettings):
    strategy_class: type[Strategy]

    def strategy(self, problem: Problem) -> CheckedStrategy:
        return CustomStrategy(self.strategy_class, *self._basics(problem))


def by_name(algo: str | type[Strategy], settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """`algo` and `settings` as a catalogue takes them, in which a user's own class is a setting."""
    if isinstance(algo, type) and issubclass(algo, Strategy):
        return CUSTOM, {**settings, "strategy_class": algo}
    return algo, dict(settings)


# Each with its defaults for minimising a function, where they differ from the declared ones.
_STRATEGIES: dict[str, tuple[type[StrategySettings], dict[str, Any]]] = {
    "auto": (AutoSettings, {}),
    "cma-es": (CMASettings, {}),
    "heuristic-es": (HeuristicESSettings, {}),
    "simple-es": (SimpleESSettings, {}),
    "ars": (ARSSettings, {"step_size": 0.1}),
    "openai-es": (OpenAIESSettings, {"step_size": 0.1}),
}
DEFAULT_STRATEGY = "auto"
MINIMIZE, STRATEGY = (
    Catalogue(
        {name: Entry((job, own), defaults) for name, (own, defaults) in _STRATEGIES.items()},
        custom=Entry((job, CustomSettings), {}),
    )
    for job in (MinimizeSettings, AskTellSettings)
)
