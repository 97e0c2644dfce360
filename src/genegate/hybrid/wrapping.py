"""Making a whole algorithm of any learner, with gates and the output search or without."""

from collections.abc import Mapping
from typing import Any

from genegate.collect.collector import Collector
from genegate.envs.probing import EnvFacts
from genegate.errors import InputError
from genegate.hybrid.explorers import ExplorerSettings, ExploringTrainer
from genegate.hybrid.gates import GatedSettings, GatedTrainer
from genegate.hybrid.output_search import OutputSearch
from genegate.learning.algorithm import Algorithm
from genegate.learning.best import BestPolicy
from genegate.learning.learner import Learner, ReplayLearner
from genegate.learning.trainer import RolloutTrainer, Trainer
from genegate.networks.images import dense_width, is_large
from genegate.networks.layers import RECURRENT
from genegate.networks.spec import Parameters, PolicySpec

MAX_BATCH_VALUES = 2**28
_SHORTEST_HORIZON = 16  # to which a wide vector environment shortens the default


def plain_and_gated(learner: type[Learner], plain: str, gated: str) -> dict[str, Algorithm]:
    return {gated: Learning(learner, gated=True), plain: Learning(learner, gated=False)}


class Learning(Algorithm):
    def __init__(self, learner: type[Learner], gated: bool) -> None:
        gates = ExplorerSettings if issubclass(learner, ReplayLearner) else GatedSettings
        parts = (learner.Settings, gates) if gated else (learner.Settings,)
        super().__init__(parts, {"output_search": gated, **learner.DEFAULTS})
        self._learner, self._gated = learner, gated
        self.takes_presets = learner.TAKES_PRESETS

    def defaults_for(self, facts: EnvFacts, given: Mapping[str, Any], steps: int) -> dict[str, Any]:
        defaults = self._learner.defaults_for(facts, steps)
        if facts.observations.images:  # whole episodes, in NumPy, would cost more than they found
            defaults |= {"output_search": False}
        large = any(is_large(pixels) for _, pixels in facts.observations.images)
        if large and given.get("convolutions") != "nature":
            defaults |= self._learner.defaults_on_large_images(facts)
        if large and {**defaults, **given}.get("convolutions") == "light":
            defaults |= {"hidden": (dense_width(facts.observations.images, "light"),)}
        if given.get("policy") in RECURRENT:
            defaults |= self._learner.defaults_with_memory(facts, steps, defaults)
        if actors := 1 if facts.one_instance else facts.num_envs:
            # As many steps between updates as the usual actors would take.
            usual: Any = self.model.model_construct(**{**self.defaults, **defaults})
            horizon = max(usual.batch_size // actors, min(usual.horizon, _SHORTEST_HORIZON))
            defaults |= {"actors": actors, "horizon": horizon}
        return defaults

    def first_policy(self, facts: EnvFacts, settings: Any) -> tuple[PolicySpec, Parameters]:
        return self._learner.first_policy(facts, settings)

    def adopted(self, spec: PolicySpec) -> PolicySpec:
        return self._learner.adopted(spec)

    def parallelism(self, spec: PolicySpec, facts: EnvFacts, settings: Any) -> int:
        if facts.one_instance and settings.actors > 1:
            raise InputError(
                "two instances of this environment cannot play at once, so actors must be 1"
            )
        if facts.num_envs and settings.actors != facts.num_envs:
            raise InputError(
                f"this vector environment has {facts.num_envs:,} environments, so actors must be "
                f"that, not {settings.actors:,}"
            )
        if spec.observations.images and not spec.network.hidden:
            raise InputError("only the evolution strategies can train a linear policy on images")
        self._learner.check(spec, settings)
        if spec.network.recurrent and not self._learner.TRAINS_MEMORY:
            raise InputError(
                f"this algorithm cannot train a policy with memory ({spec.network.kind}); "
                "g2ppo, ppo, g2ac, a2c and the evolution strategies can"
            )
        width = max(spec.observations.size, spec.actions.size, *settings.hidden)
        if settings.batch_size * width > MAX_BATCH_VALUES:
            raise InputError(
                f"a batch would hold {settings.batch_size:,} steps of {width:,} values, and the "
                f"limit is {MAX_BATCH_VALUES:,} values; lower actors or horizon"
            )
        return int(settings.actors)

    def uses_gpu(self, spec: PolicySpec, settings: Any) -> bool:
        return self._learner.uses_gpu(spec, settings)

    def trainer(
        self, collector: Collector, settings: Any, start: Parameters, best: BestPolicy
    ) -> Trainer:
        learner = self._learner(collector.spec, settings, start)
        trainer: RolloutTrainer
        if self._gated and isinstance(learner, ReplayLearner):
            trainer = ExploringTrainer(collector, learner, settings)
        elif self._gated:
            trainer = GatedTrainer(collector, learner, settings, trained=best.protected)
        else:
            trainer = RolloutTrainer(collector, learner, settings)
        if settings.output_search:
            return OutputSearch(trainer, collector, settings, best)
        return trainer
