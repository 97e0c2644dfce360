"""The settings of the evolution strategies, which `train` and `minimize` share."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from genegate.settings.base import Count, Fraction, Positive, Settings
from genegate.settings.schedule import checked_schedule

Schedule = Callable[[float, float], float]


class StrategySettings(Settings):
    population: Count | None = Field(
        default=None,
        ge=2,
        le=100_000,
        description="candidates in a generation; by default, from the dimension",
    )


class CMASettings(StrategySettings):
    pass


class SteppingSettings(StrategySettings):
    step_size: Positive = Field(default=1.0, description="the centre's learning rate, in sigmas")


class SimpleESSettings(SteppingSettings):
    selection: Literal["best", "weighted"] = Field(
        default="weighted", description="move to the best candidate, or by the weighted mean"
    )


class HeuristicESSettings(SimpleESSettings):
    schedule: Annotated[str | Schedule, BeforeValidator(checked_schedule)] = Field(
        default="h3*h3", description="what multiplies sigma: h1 to h4 combined, as in h3+0.5*h1"
    )
    raw_scores: bool = Field(
        default=False, description="give h1 and h2 the loss itself, not its standing in the run"
    )


class ARSSettings(SteppingSettings):
    top_fraction: Fraction = Field(
        default=0.5, gt=0, description="the share of directions, best first, that make the step"
    )


class OpenAIESSettings(SteppingSettings):
    pass
