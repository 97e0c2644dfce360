"""The algorithms and presets by name, and how they combine with a user's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo

from genegate.errors import InputError, unknown_name
from genegate.settings.base import Settings
from genegate.settings.gradient import GatedSettings, GradientSettings, PPOSettings
from genegate.settings.jobs import (
    AskTellSettings,
    MinimizeSettings,
    PolicySearchSettings,
    TrainSettings,
)
from genegate.settings.presets import PLAIN_GATES, PLAIN_LEARNER, PRESETS
from genegate.settings.strategies import (
    ARSSettings,
    CMASettings,
    HeuristicESSettings,
    OpenAIESSettings,
    SimpleESSettings,
)

DEFAULT_ALGORITHM, DEFAULT_STRATEGY = "g2ppo", "cma-es"
_WIDE = 64


class Algorithm(NamedTuple):
    parts: tuple[type[Settings], ...]
    defaults: Mapping[str, Any]  # where they differ from the declared ones

    @property
    def fields(self) -> dict[str, FieldInfo]:
        return {name: field for part in self.parts for name, field in part.model_fields.items()}


@cache
def _model(parts: tuple[type[Settings], ...]) -> type[Settings]:
    return type("Settings", parts[::-1], {"__module__": __name__})


@dataclass(frozen=True)
class Catalogue:
    """The algorithms that one job offers."""

    algorithms: Mapping[str, Algorithm]

    def __getitem__(self, algo: str) -> Algorithm:
        if not isinstance(algo, str) or algo not in self.algorithms:
            raise unknown_name("algorithm", str(algo), self.algorithms)
        return self.algorithms[algo]

    def owners(self, setting: str) -> list[str]:
        return [name for name, entry in self.algorithms.items() if setting in entry.fields]

    def checked(
        self,
        algo: str,
        given: Mapping[str, Any],
        preset: str | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Settings:
        """Given settings beat the preset's, which beat `defaults`, which beat the algorithm's."""
        entry = self[algo]
        for name in given:
            if name not in entry.fields and (owners := self.owners(name)):
                raise InputError(f"{name} is a setting of {', '.join(owners)}, not of {algo}")
        implied = {**entry.defaults, **(defaults or {})}
        if preset is not None:
            if preset not in PRESETS:
                raise unknown_name("preset", str(preset), PRESETS)
            if "horizon" not in entry.fields:
                owners = self.owners("horizon")
                raise InputError(f"{preset} is a preset of {', '.join(owners)}, not of {algo}")
            implied |= PRESETS[preset]
        applicable = {name: value for name, value in implied.items() if name in entry.fields}
        return _model(entry.parts).checked({**applicable, **given})


_STRATEGIES = {
    "cma-es": Algorithm((CMASettings,), {}),
    "heuristic-es": Algorithm((HeuristicESSettings,), {}),
    "simple-es": Algorithm((SimpleESSettings,), {}),
    "ars": Algorithm((ARSSettings,), {"step_size": 0.1}),
    "openai-es": Algorithm((OpenAIESSettings,), {"step_size": 0.1}),
}


# Episode scores are noisy and dear, which calls for more candidates and for longer steps.
_POLICY_SEARCH_DEFAULTS: dict[str, dict[str, Any]] = {
    "heuristic-es": {"schedule": "h3"},
    "ars": {"step_size": 0.5},
    "openai-es": {"step_size": 0.3},
}


def _strategies_for(job: type[Settings]) -> dict[str, Algorithm]:
    return {name: Algorithm((job, *parts), own) for name, (parts, own) in _STRATEGIES.items()}


_A2C_DEFAULTS = {"horizon": 32, "optimizer": "rmsprop", "initial_log_std": -0.5, **PLAIN_LEARNER}

TRAIN = Catalogue(
    {
        "g2ppo": Algorithm((PPOSettings, GatedSettings), {}),
        "g2ac": Algorithm((GatedSettings,), _A2C_DEFAULTS),
        "ppo": Algorithm((PPOSettings,), {}),
        "a2c": Algorithm((GradientSettings,), _A2C_DEFAULTS),
        **{
            name: Algorithm(
                parts, {"population": 16, "hidden": (16,), **_POLICY_SEARCH_DEFAULTS.get(name, {})}
            )
            for name, (parts, _) in _strategies_for(PolicySearchSettings).items()
        },
    }
)
MINIMIZE = Catalogue(_strategies_for(MinimizeSettings))
STRATEGY = Catalogue(_strategies_for(AskTellSettings))


def image_defaults(algo: str, width: int, atari: bool) -> dict[str, Any]:
    """What changes where observations are images. `width` is the dense layer's that fits them."""
    fields = TRAIN[algo].fields
    if "policy" in fields:
        return {"policy": "mlp"}
    rewards = {"clip_rewards": True, "normalize_rewards": False} if atari else {}
    learner: dict[str, Any]
    if "epochs" in fields:
        learner = {"horizon": 128, "epochs": 4, "minibatch": 256, "learning_rate": 3e-4}
    else:
        learner = {"actors": 16, "horizon": 5, "gae_lambda": 1.0}
        learner |= {"optimizer": "adam", "learning_rate": 5e-4}
    plain = PLAIN_LEARNER | PLAIN_GATES | {"initial_log_std": -0.5}
    return {"hidden": (width,), "entropy_weight": 0.01, **plain, **learner, **rewards}


def vector_defaults(algo: str, measurements: int) -> dict[str, Any]:
    """What changes with the number of values in Box observations.

    The more there are, the more noise PPO's many passes can fit. So the weights that read them
    decay, and past a point it makes fewer passes, on advantages of lower variance.
    """
    if "epochs" not in TRAIN[algo].fields:
        return {}
    wide = {"epochs": 5, "gamma": 0.99, "gae_lambda": 0.85} if measurements > _WIDE else {}
    return {"input_decay": min(1.0, measurements / 100), **wide}


def train_settings(
    algo: str,
    preset: str | None,
    given: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> TrainSettings:
    if "hidden" in given and "policy" in TRAIN[algo].fields:
        given = {"policy": "mlp", **given}  # a linear policy would ignore it
    settings = TRAIN.checked(algo, given, preset, defaults)
    assert isinstance(settings, TrainSettings)
    return settings
