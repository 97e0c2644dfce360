"""The loop of PPO and A2C, which gated phases turn into G2PPO and G2AC."""

import numpy as np

from genegate.learners.gating import GatedPhases
from genegate.learners.trainer import Value
from genegate.policy.policy import Parameters
from genegate.rollout.arena import Arena
from genegate.settings.gradient import GatedSettings, GradientSettings


class GradientTrainer:
    def __init__(
        self, arena: Arena, settings: GradientSettings, start: Parameters, trained: bool
    ) -> None:
        # JAX takes a second to import: here, that overlaps with the workers' start.
        from genegate.learners.actor_critic import ActorCritic

        self._arena = arena
        self._settings = settings
        self._phases: GatedPhases | None = None
        self.parameters = start
        self.steps = 0
        if isinstance(settings, GatedSettings):
            genes = arena.blueprint.network.genes
            self._phases = GatedPhases(settings, genes, arena.episode_limit)
            if trained:
                self._phases.descend_from(
                    np.ones(genes, bool) if start.gate is None else start.gate
                )
            self.parameters = self.parameters._replace(gate=self._phases.elite)
        self._learner = ActorCritic(arena.blueprint, self.parameters, settings)
        arena.seat_actors(settings.actors, settings.seed)

    def advance(self) -> list[float]:
        settings, phases, parameters = self._settings, self._phases, self.parameters
        gates = phases.acting_gates if phases else None
        horizon = self._arena.play_horizon(parameters, settings.horizon, gates)
        if phases is None or phases.learning:
            learning_rate = settings.learning_rate * (1 - self.steps / settings.steps)
            parameters = self._learner.learn(parameters, horizon, learning_rate)
        if phases is not None:
            phases.observe(horizon.rewards, horizon.endings)
            parameters = parameters._replace(gate=phases.elite)
        self.parameters = parameters
        self.steps += settings.batch_size
        return [ending.score for ending in horizon.endings]

    def metrics(self) -> dict[str, Value]:
        learnt = {name: float(value) for name, value in self._learner.metrics.items()}
        return {**(self._phases.metrics() if self._phases else {}), **learnt}
