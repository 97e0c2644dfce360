"""From settings and an environment's spaces to a first policy, and the trainer for it."""

from dataclasses import replace
from typing import Any

import numpy as np

from genegate.collect.arena import Arena
from genegate.envs.probing import EnvFacts
from genegate.errors import InputError
from genegate.evolution.strategies import population_size
from genegate.learners.gradient import GradientTrainer
from genegate.learners.policy_search import PolicySearch
from genegate.learners.trainer import Trainer
from genegate.learners.turns import Turns
from genegate.networks.images import dense_width
from genegate.networks.normaliser import Moments
from genegate.networks.observations import ObservationCodec
from genegate.networks.spec import Parameters, PolicySpec
from genegate.policy.policy import Policy
from genegate.settings.algorithms import image_defaults, vector_defaults
from genegate.settings.gradient import GatedSettings, GradientSettings
from genegate.settings.jobs import PolicySearchSettings, TrainSettings
from genegate.settings.strategies import StrategySettings
from genegate.streams import Stream, stream

MAX_BATCH_VALUES = 2**28
_EVOLVED_LOG_STD = -1.0  # evolution learns none, but `stochastic` and `init` need one


def defaults_for(facts: EnvFacts, algo: str) -> dict[str, Any]:
    """The defaults that depend on what the environment shows."""
    observations = ObservationCodec(facts.observation_space)
    if not (images := observations.images):
        return vector_defaults(algo, int(observations.measured.sum()))
    width = max(dense_width(pixels) for _, pixels in images)
    return image_defaults(algo, width, bool(facts.atari_repeat))


def fresh_policy(facts: EnvFacts, settings: TrainSettings) -> Policy:
    kind = settings.policy if isinstance(settings, PolicySearchSettings) else "mlp"
    spec = PolicySpec.of(
        facts.observation_space,
        facts.action_space,
        () if kind == "linear" else settings.hidden,
        settings.scale_actions,
        recurrent=kind == "lstm",
    )
    # Evolution starts from no preference at all; a gradient needs something to pass through.
    gains, log_std = (0.0, 1.0), _EVOLVED_LOG_STD
    if isinstance(settings, GradientSettings):
        gains, log_std = (0.01, settings.input_gain), settings.initial_log_std
    spec = replace(spec, masked=bool(facts.masks))
    if facts.atari_repeat:
        # The likeliest action can leave a game waiting for ever, so the papers score by sampling.
        sampled = isinstance(settings, GradientSettings)
        spec = replace(spec, atari_repeat=facts.atari_repeat, sampled=sampled)
    observations = spec.observations
    normalised = settings.normalize_observations and observations.continuous
    parameters = Parameters(
        spec.network.initial(stream(settings.seed, Stream.ACTOR_WEIGHTS), *gains),
        np.full(spec.actions.log_std_size, log_std, np.float32),
        gate=None,
        moments=Moments.empty(observations.size) if normalised else None,
    )
    return Policy(spec, parameters)


def inherited_settings(policy: Policy) -> dict[str, Any]:
    """The settings that a saved policy fixes for a run that starts from it."""
    spec = policy.spec
    hidden = spec.network.hidden
    kind = "lstm" if spec.network.recurrent else "mlp" if hidden else "linear"
    inherited: dict[str, Any] = {"policy": kind, "scale_actions": spec.scale_actions}
    if spec.observations.continuous:
        inherited["normalize_observations"] = policy.parameters.moments is not None
    return inherited | ({"hidden": hidden} if hidden else {})


def checked_parallelism(spec: PolicySpec, settings: TrainSettings) -> int:
    """Refuse a run that cannot be made. Return how many workers it can keep busy."""
    if isinstance(settings, StrategySettings):
        return population_size(settings, spec.network.size)
    assert isinstance(settings, GradientSettings)
    if spec.network.recurrent:
        raise InputError("only the evolution strategies can train an lstm policy")
    if spec.observations.images and not spec.network.hidden:
        raise InputError("only the evolution strategies can train a linear policy on images")
    width = max(spec.observations.size, spec.actions.size, *settings.hidden)
    if settings.batch_size * width > MAX_BATCH_VALUES:
        raise InputError(
            f"a batch would hold {settings.batch_size:,} steps of {width:,} values, and the limit "
            f"is {MAX_BATCH_VALUES:,} values; lower actors or horizon"
        )
    return settings.actors


def trainer_for(arena: Arena, settings: TrainSettings, start: Parameters, trained: bool) -> Trainer:
    """`trained`: `start` is a saved policy, not a fresh one."""
    if isinstance(settings, PolicySearchSettings):
        return PolicySearch(arena, settings, start)
    assert isinstance(settings, GradientSettings)
    gradient = GradientTrainer(arena, settings, start, trained)
    if isinstance(settings, GatedSettings) and settings.output_search:
        return Turns(arena, settings, gradient)
    return gradient
