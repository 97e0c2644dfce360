"""The settings of the gradient learners, and of the gates that can wrap them."""

from typing import Literal, Self

from pydantic import Field, model_validator

from genegate.settings.base import Count, Fraction, Positive
from genegate.settings.jobs import TrainSettings


class GradientSettings(TrainSettings):
    actors: Count = Field(default=8, le=4096, description="environments played side by side")
    horizon: Count = Field(default=256, le=10**6, description="steps an actor between updates")
    optimizer: Literal["adam", "rmsprop"] = Field(default="adam", description="the optimiser")
    learning_rate: Positive = Field(
        default=1e-3, description="the first learning rate, which falls linearly to zero"
    )
    gamma: Fraction = Field(default=0.995, description="the discount")
    gae_lambda: Fraction = Field(default=0.95, description="lambda of the advantage estimate")
    entropy_weight: float = Field(default=0.0, ge=0, description="weight of the entropy bonus")
    value_weight: Positive = Field(default=0.5, description="weight of the critic's loss")
    max_grad_norm: Positive = Field(
        default=0.5, description="each network's gradient is clipped to this norm"
    )
    initial_log_std: float = Field(
        default=-0.7, ge=-20, le=20, description="first log standard deviation of Box actions"
    )
    log_std_rate: float = Field(
        default=0.5, ge=0, description="the log standard deviations' share of the learning rate"
    )
    input_gain: Positive = Field(
        default=0.2, description="scales the first weights of each network's first layer"
    )
    input_decay: float = Field(
        default=0.0,
        ge=0,
        le=100,
        description="decay of the weights that read Box observations; by default, from their size",
    )
    critic_activation: Literal["relu", "tanh"] = Field(
        default="relu", description="of the critic's hidden layers, where it has its own"
    )
    clip_rewards: bool = Field(default=False, description="learn from each reward's sign alone")
    normalize_rewards: bool = Field(
        default=True, description="scale rewards by the returns' spread, and clip them at 10"
    )

    @property
    def batch_size(self) -> int:
        return self.actors * self.horizon


class PPOSettings(GradientSettings):
    epochs: Count = Field(default=10, le=1000, description="passes over each batch")
    minibatch: Count = Field(default=256, description="samples in one gradient step")
    clip: Positive = Field(default=0.2, description="how far the probability ratio may leave 1")


class GatedSettings(GradientSettings):
    open_probability: Fraction = Field(
        default=0.95, gt=0, description="the chance that a gene starts open"
    )
    crossover: Fraction = Field(default=0.8, description="the chance that a child has two parents")
    mutation: Fraction = Field(default=0.01, description="the chance that a child's gene flips")
    elite_steps: Count | None = Field(
        default=None, description="steps an actor in the elite phase; by default, from the budget"
    )
    ga_episodes: Count | None = Field(
        default=None,
        description="episodes an actor in the GA+elite phase; by default, from the budget",
    )
    margin: float = Field(
        default=3.0, ge=0, description="standard errors by which a gate must beat the elite"
    )
    output_search: bool = Field(
        default=True, description="when gradients stall, evolve a new output layer while that pays"
    )
    ablation: Literal["none", "random", "separated"] = Field(
        default="none",
        description="random draws all gates afresh; separated learns only in the elite phase",
    )

    @model_validator(mode="after")
    def _has_a_population(self) -> Self:
        if self.actors < 2:
            raise ValueError("actors must be at least 2 with gates: each plays one chromosome")
        return self
