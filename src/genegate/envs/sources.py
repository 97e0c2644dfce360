"""From whatever a user calls an environment to fresh instances of it, in any process."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium

from genegate import usercode
from genegate.envs import atari
from genegate.envs.arguments import format_env_args
from genegate.envs.building import Env, build_env, copier, find_spec, not_an_environment
from genegate.envs.probing import EnvFacts, examine
from genegate.errors import Error, InputError, unknown_name
from genegate.policy.policy import Origin

EnvLike = str | Env | Callable[..., Env]


@dataclass(frozen=True)
class EnvSource:
    """A recipe for an environment, which can be sent to workers."""

    label: str
    origin: Origin | None  # None where text cannot name it
    build: Callable[[], Env]
    atari: "atari.Protocol | None" = None

    def probe(self) -> EnvFacts:
        """Build one instance, so that a wrong name or argument fails before any work starts."""
        try:
            env = self.build()
        except Error:
            raise
        except Exception as cause:
            raise InputError.caused_by(cause, f"creating {self.label}") from None
        with closing(env):
            facts = examine(env, self.label)
        if self.atari is None:
            return facts
        return facts._replace(
            episode_limit=self.atari.episode_limit, atari_repeat=self.atari.screens_in_a_step
        )


def env_source(env: EnvLike, kwargs: Mapping[str, Any] | None = None) -> EnvSource:
    kwargs = dict(kwargs or {})
    if isinstance(env, str):
        reference = usercode.absolute(env.strip().removeprefix("ale_py:"))
        env_args = format_env_args(kwargs)
        origin = None if env_args is None else Origin(reference, env_args)
        label = reference.rpartition(":")[2]
        if ":" in reference:
            return EnvSource(label, origin, partial(_build_from_module, reference, kwargs))
        spec = find_spec(reference)
        if game := atari.Protocol.of(spec, kwargs):
            return EnvSource(label, origin, partial(atari.Game, game), game)
        # Workers get the registry's entry, because an id registered here is unknown there.
        return EnvSource(label, origin, partial(build_env, spec, kwargs))
    if isinstance(env, gymnasium.Env):
        if kwargs:
            raise InputError("env_kwargs cannot change an instance; pass its id or class instead")
        label = env.spec.id if env.spec else type(env.unwrapped).__name__
        if (
            env.spec
            and not env.spec.additional_wrappers
            and (game := atari.Protocol.of(env.spec, {}))
        ):
            return EnvSource(label, None, partial(atari.Game, game), game)
        return EnvSource(label, None, partial(build_env, copier(env), {}))
    if callable(env):
        name = getattr(env, "__name__", "")
        label = name if name.isidentifier() else "the environment"
        return EnvSource(label, None, partial(build_env, env, kwargs))
    raise not_an_environment(env)


def _build_from_module(reference: str, kwargs: dict[str, Any]) -> Env:
    location, _, name = reference.rpartition(":")
    module = usercode.load_module(location)
    if hasattr(module, name):
        found = getattr(module, name)
        return build_env(found, kwargs) if callable(found) else env_source(found, kwargs).build()
    if name in gymnasium.registry:
        return build_env(gymnasium.registry[name], kwargs)
    raise unknown_name("environment", name, [*vars(module), *gymnasium.registry])
