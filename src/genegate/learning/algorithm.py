"""What the registry holds for each algorithm: all that the jobs need to know of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from genegate.collect.collector import Collector
from genegate.envs.probing import EnvFacts
from genegate.learning.best import BestPolicy
from genegate.learning.trainer import Trainer
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.catalogue import Entry


class Algorithm(Entry, ABC):
    runs_on_ray = False  # whether its workers may forget everything between calls

    @abstractmethod
    def defaults_for(self, facts: EnvFacts, given: Mapping[str, Any], steps: int) -> dict[str, Any]:
        """The defaults that follow the environment, the settings given and the budget."""

    @abstractmethod
    def first_policy(self, facts: EnvFacts, settings: Any) -> tuple[PolicySpec, Parameters]: ...

    def adopted(self, spec: PolicySpec) -> PolicySpec:
        """A saved policy's spec, as this algorithm goes on training it."""
        return spec

    @abstractmethod
    def parallelism(self, spec: PolicySpec, facts: EnvFacts, settings: Any) -> int:
        """How many workers it can keep busy. Refuses a run that cannot be made."""

    def uses_gpu(self, spec: PolicySpec, settings: Any) -> bool:
        return False

    @abstractmethod
    def trainer(
        self, collector: Collector, settings: Any, start: Parameters, best: BestPolicy
    ) -> Trainer: ...
