"""The loop of PPO and A2C, which gated phases turn into G2PPO and G2AC."""

import numpy as np

from genegate.errors import InputError
from genegate.learners.gating import GatedPhases
from genegate.learners.trainer import Value
from genegate.policy.normaliser import Moments
from genegate.policy.policy import Blueprint, Parameters
from genegate.rollout.arena import Arena
from genegate.settings.gradient import GatedSettings, GradientSettings
from genegate.streams import Stream, stream

MAX_BATCH_VALUES = 2**28


def check_batch_size(blueprint: Blueprint, settings: GradientSettings) -> None:
    width = max(blueprint.observations.size, blueprint.actions.size, *settings.hidden)
    if settings.batch_size * width > MAX_BATCH_VALUES:
        raise InputError(
            f"a batch would hold {settings.batch_size:,} steps of {width:,} values, and the limit "
            f"is {MAX_BATCH_VALUES:,} values; lower actors or horizon"
        )


def initial_parameters(blueprint: Blueprint, settings: GradientSettings) -> Parameters:
    observations = blueprint.observations
    normalised = settings.normalize_observations and observations.continuous
    return Parameters(
        blueprint.network.initial(stream(settings.seed, Stream.ACTOR_WEIGHTS), output_gain=0.01),
        np.full(blueprint.actions.spreads, settings.initial_log_std, np.float32),
        gate=None,
        moments=Moments.empty(observations.size) if normalised else None,
    )


class GradientTrainer:
    def __init__(self, arena: Arena, settings: GradientSettings) -> None:
        # JAX takes a second to import: here, that overlaps with the workers' start.
        from genegate.learners.actor_critic import ActorCritic

        self._arena = arena
        self._settings = settings
        self._phases: GatedPhases | None = None
        self.parameters = initial_parameters(arena.blueprint, settings)
        self.steps = 0
        if isinstance(settings, GatedSettings):
            genes = arena.blueprint.network.genes
            self._phases = GatedPhases(settings, genes, arena.episode_limit)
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
