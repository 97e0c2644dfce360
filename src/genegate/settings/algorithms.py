"""The algorithms and presets by name, and how they combine with a user's settings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from genegate.errors import InputError, unknown_name
from genegate.settings.gradient import (
    GatedPPOSettings,
    GatedSettings,
    GradientSettings,
    PPOSettings,
)
from genegate.settings.jobs import TrainSettings


class Algorithm(NamedTuple):
    settings: type[TrainSettings]
    defaults: Mapping[str, Any]  # where they differ from the declared ones


_A2C_DEFAULTS = {"horizon": 32, "optimizer": "rmsprop", "learning_rate": 1e-3}

DEFAULT_ALGORITHM = "g2ppo"
ALGORITHMS = {
    "g2ppo": Algorithm(GatedPPOSettings, {}),
    "g2ac": Algorithm(GatedSettings, _A2C_DEFAULTS),
    "ppo": Algorithm(PPOSettings, {}),
    "a2c": Algorithm(GradientSettings, _A2C_DEFAULTS),
}

# A preset spells out every value, so that no change of a default can move it.
PRESETS: dict[str, dict[str, Any]] = {
    "g2n-mujoco": {
        "actors": 8,
        "horizon": 512,
        "hidden": (64, 64),
        "optimizer": "adam",
        "learning_rate": 3e-4,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "entropy_weight": 0.0,
        "value_weight": 0.5,
        "max_grad_norm": 0.5,
        "initial_log_std": 0.0,
        "scale_actions": False,
        "normalize_observations": True,
        "normalize_rewards": True,
        "epochs": 10,
        "minibatch": 64,
        "clip": 0.2,
        "open_probability": 0.8,
        "crossover": 0.8,
        "mutation": 0.03,
        "elite_steps": 10_240,
        "ga_episodes": 5,
    },
}


def algorithms_with(setting: str) -> list[str]:
    return [name for name, entry in ALGORITHMS.items() if setting in entry.settings.model_fields]


def train_settings(algo: str, preset: str | None, given: Mapping[str, Any]) -> TrainSettings:
    """Check a run's settings. Given ones beat the preset's, which beat the algorithm's."""
    if algo not in ALGORITHMS:
        raise unknown_name("algorithm", str(algo), ALGORITHMS)
    if preset is not None and preset not in PRESETS:
        raise unknown_name("preset", str(preset), PRESETS)
    model, defaults = ALGORITHMS[algo]
    for name in given:
        if name not in model.model_fields and (owners := algorithms_with(name)):
            raise InputError(f"{name} is a setting of {', '.join(owners)}, not of {algo}")
    preset_values = PRESETS[preset] if preset else {}
    applicable = {name: preset_values[name] for name in preset_values.keys() & model.model_fields}
    return model.checked({**defaults, **applicable, **given})
