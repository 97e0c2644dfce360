"""What an algorithm that learns from rollouts implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from genegate.collect.collector import Collector
from genegate.collect.rollout import ForwardPass, Rollout
from genegate.envs.probing import EnvFacts
from genegate.networks.exploration import Exploration
from genegate.networks.network import Network
from genegate.networks.priors import Priors
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Count
from genegate.settings.jobs import TrainSettings
from genegate.state import Stateful

Metrics = Mapping[str, float | str | None]


class RolloutSettings(TrainSettings):
    actors: Count = Field(default=8, le=4096, description="environments played side by side")
    horizon: Count = Field(
        default=256, le=10**6, description="steps that each actor takes between updates"
    )
    output_search: bool = Field(
        default=False, description="when learning stalls, evolve a new output layer while that pays"
    )
    pool_rare_losses: bool = Field(
        default=True, description="charge rare, huge losses to actions at their expected value"
    )

    @property
    def batch_size(self) -> int:
        return self.actors * self.horizon


class Learner(Stateful, ABC):
    """Takes raw rollouts, and is the only owner of the policy's weights."""

    Settings: ClassVar[type[RolloutSettings]]
    DEFAULTS: ClassVar[Mapping[str, Any]] = {}  # where they differ from those that are declared
    TAKES_PRESETS: ClassVar = False
    TRAINS_MEMORY: ClassVar = False  # whether it can train a recurrent policy
    # Set by a learner whose policy should act beside it, in one batch, and not in the workers.
    forward_pass: Callable[[Parameters], ForwardPass] | None = None

    @classmethod
    def defaults_for(cls, facts: EnvFacts, steps: int) -> dict[str, Any]:
        """The defaults that follow the environment and the budget."""
        return {}

    @classmethod
    def defaults_on_large_images(cls, facts: EnvFacts) -> dict[str, Any]:
        """Laid over those, unless the Nature network is asked for."""
        return {}

    @classmethod
    def defaults_with_memory(
        cls, facts: EnvFacts, steps: int, without: Mapping[str, Any]
    ) -> dict[str, Any]:
        """For a recurrent policy, laid over the defaults `without` one."""
        return {}

    @classmethod
    @abstractmethod
    def first_policy(cls, facts: EnvFacts, settings: Any) -> tuple[PolicySpec, Parameters]: ...

    @classmethod
    def adopted(cls, spec: PolicySpec) -> PolicySpec:
        """A saved policy's spec, as this learner goes on training it."""
        return spec

    @classmethod
    def check(cls, spec: PolicySpec, settings: Any) -> None:
        """Refuse what it cannot learn."""

    @classmethod
    def uses_gpu(cls, spec: PolicySpec, settings: Any) -> bool:
        return False

    @abstractmethod
    def __init__(self, spec: PolicySpec, settings: Any, start: Parameters) -> None: ...

    @property
    @abstractmethod
    def parameters(self) -> Parameters:
        """The latest policy."""

    @property
    def acting(self) -> Parameters:
        """What the actors play, with `exploration`."""
        return self.parameters

    @property
    def exploration(self) -> Exploration:
        return Exploration()

    def attach(self, collector: Collector) -> None:
        """Called once, for a learner that has questions for the environment."""

    def skip_rollout(self) -> None:
        """Called in place of `update`, for a rollout that it is not to learn from."""

    @abstractmethod
    def update(self, rollout: Rollout, gates: np.ndarray | None, progress: float) -> None:
        """`gates` [individuals, genes] has the elite first. `progress` runs from 0 to 1."""

    @abstractmethod
    def metrics(self) -> Metrics:
        """Its own columns of `metrics.csv`."""


class ReplayLearner(Learner):
    """Learns from each step many times over, whoever took it, so gates can explore for it."""

    # Whether each gate learns to cancel its prior where there is data. If not, only the elite
    # learns, and the explorers are altered copies of it.
    EVERY_GATE_LEARNS: ClassVar = False
    priors: Priors | None = None  # those of the gates that `update` is given, while they explore

    @property
    @abstractmethod
    def warming_up(self) -> bool:
        """Whether its actors still act at random."""

    @property
    @abstractmethod
    def dithering_steps(self) -> float:
        """For how long, from the start, it looks for reward by taking random actions."""

    @property
    @abstractmethod
    def slight_exploration(self) -> Exploration:
        """What its actors add while gates do the exploring."""

    @abstractmethod
    def random_network(self, rng: np.random.Generator) -> tuple[Network, np.ndarray]:
        """One for priors, with its weights. It has the policy's inputs, genes and outputs."""
