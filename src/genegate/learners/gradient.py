"""The loop of PPO and A2C, which gated phases turn into G2PPO and G2AC."""

from typing import TYPE_CHECKING

import numpy as np

from genegate.collect.arena import Arena
from genegate.learners.experience import Collector, WorkerCollector
from genegate.learners.gating import GatedPhases
from genegate.learners.trainer import Trainer, Value
from genegate.networks.network import Network
from genegate.networks.spec import Parameters
from genegate.settings.gradient import GatedSettings, GradientSettings
from genegate.state import State, keys

if TYPE_CHECKING:
    from genegate.learners.actor_critic import ActorCritic


class GradientTrainer(Trainer):
    CHECKPOINT = keys(steps="steps", phases="_phases", learner="_learner", collector="_collector")

    def __init__(
        self, arena: Arena, settings: GradientSettings, start: Parameters, trained: bool
    ) -> None:
        self._arena = arena
        self._settings = settings
        self._phases: GatedPhases | None = None
        self.parameters = start
        self.steps = 0
        if isinstance(settings, GatedSettings):
            genes = arena.spec.network.genes
            self._phases = GatedPhases(settings, genes, arena.episode_limit)
            if trained:
                self._phases.descend_from(
                    np.ones(genes, bool) if start.gate is None else start.gate
                )
            self.parameters = self.parameters._replace(gate=self._phases.elite)
        self._learner, self._collector = _learner_and_collector(arena, settings, self.parameters)

    def state(self) -> State:
        return super().state() | {"actors": self._arena.actor_states()}

    def restore(self, state: State) -> None:
        self._arena.restore_actors(state["actors"])
        super().restore(state)

    def advance(self) -> list[float]:
        settings, phases, parameters = self._settings, self._phases, self.parameters
        gates = phases.acting_gates if phases else None
        horizon = self._collector.collect(parameters, gates)
        if phases is None or phases.learning:
            learning_rate = settings.learning_rate * (1 - self.steps / settings.steps)
            parameters = parameters._replace(moments=horizon.moments)
            parameters = self._learner.learn(parameters, horizon.experience, learning_rate)
        if phases is not None:
            phases.observe(horizon.rewards, horizon.endings)
            parameters = parameters._replace(gate=phases.elite)
        self.parameters = parameters
        self.steps += settings.batch_size
        return [ending.score for ending in horizon.endings]

    def metrics(self) -> dict[str, Value]:
        learnt = {name: float(value) for name, value in self._learner.metrics.items()}
        return {**(self._phases.metrics() if self._phases else {}), **learnt}


def _learner_and_collector(
    arena: Arena, settings: GradientSettings, start: Parameters
) -> tuple["ActorCritic", Collector]:
    # JAX takes a second to import: here, that overlaps with the workers' start.
    from genegate.learners.actor_critic import ActorCritic
    from genegate.learners.compilation import on_cpu
    from genegate.learners.pixels import PixelCollector, SharedUpdate
    from genegate.learners.trunk import Trunk
    from genegate.learners.update import Update

    spec, network = arena.spec, arena.spec.network
    if network.convolutional:
        trunk = Trunk(network, on_cpu())
        shared = SharedUpdate(spec, Network.of(network.genes, (), 1), settings, trunk)
        stepper = arena.stepper(settings.actors, settings.seed)
        return ActorCritic(shared, start), PixelCollector(stepper, spec, trunk, settings)
    observations = spec.observations
    critic = Network.of(
        observations.size,
        settings.hidden,
        1,
        observations.images,
        activation=settings.critic_activation,
    )
    apart = Update(spec, critic, settings)
    collector = WorkerCollector(arena, settings.actors, settings.horizon, settings.seed)
    return ActorCritic(apart, start), collector
