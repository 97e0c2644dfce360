"""From whatever a user calls an environment to fresh instances of it, in any process."""

import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium

from genegate import usercode
from genegate.envs import atari
from genegate.envs.arguments import format_env_args
from genegate.envs.building import Env, build_env, copier, find_spec, not_an_environment
from genegate.envs.probing import EnvFacts, examine
from genegate.errors import Error, InputError, unknown_name
from genegate.fingerprints import Reference, Survey, survey
from genegate.policy.policy import Origin
from genegate.usercode.canonical import canonical
from genegate.usercode.files import loaded_files, module_name, with_imports
from genegate.usercode.pinning import Pinned
from genegate.usercode.snapshots import Snapshot, snapshot_of


@dataclass(frozen=True)
class EnvSource:
    """A recipe for an environment, which can be sent to workers."""

    label: str
    origin: Origin | None  # None where text cannot name it
    build: Callable[[], Env]
    atari: "atari.Protocol | None" = None
    fingerprint: str = ""  # of its code and arguments
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # Keep it active while instances play in this process, for the imports that they make late.
    code: Snapshot = field(default_factory=lambda: Snapshot({}))
    validation: "EnvSource | None" = None  # the same, with `validation_kwargs` laid over `kwargs`
    validation_kwargs: Mapping[str, Any] = field(default_factory=dict)

    def probe(self) -> EnvFacts:
        """Build one instance, so that a wrong name or argument fails before any work starts."""
        try:
            with self.code.active():
                env = self.build()
        except Error:
            raise
        except Exception as cause:
            raise InputError.caused_by(cause, f"creating {self.label}") from None
        with self.code.active(), closing(env):
            facts = examine(env, self.label, None if self.atari else self.build)
        if self.atari is None:
            return facts
        return facts._replace(
            episode_limit=self.atari.episode_limit, atari_repeat=self.atari.screens_in_a_step
        )


EnvLike = str | Env | Callable[..., Env] | EnvSource


def label_of(env: EnvLike) -> str:
    if isinstance(env, EnvSource):
        return env.label
    if isinstance(env, str):
        return env.strip().rpartition(":")[2]
    if isinstance(env, gymnasium.Env):
        return env.spec.id if env.spec else type(env.unwrapped).__name__
    name = getattr(env, "__name__", "")
    return name if name.isidentifier() else "the environment"


def env_source(env: EnvLike, kwargs: Mapping[str, Any] | None = None) -> EnvSource:
    """Pin `env` as it is now. A source is returned as it is, with the arguments that it has."""
    kwargs = dict(kwargs or {})
    if isinstance(env, EnvSource):
        return env
    if isinstance(env, str):
        reference = usercode.absolute(env.strip().removeprefix("ale_py:"))
        env_args = format_env_args(kwargs)
        source = (_from_module if ":" in reference else _from_id)(reference, kwargs)
        return replace(source, origin=None if env_args is None else Origin(reference, env_args))
    if isinstance(env, gymnasium.Env):
        if kwargs:
            raise InputError("env_kwargs cannot change an instance; pass its id or class instead")
        return _from_instance(env)
    if callable(env):
        return _pinned(label_of(env), partial(build_env, env, kwargs), survey(env, kwargs), kwargs)
    raise not_an_environment(env)


def with_validation(source: EnvSource, env: EnvLike, kwargs: Mapping[str, Any] | None) -> EnvSource:
    """`source`, which was made from `env`, with a validation environment if there are `kwargs`."""
    if not kwargs or source.validation is not None:
        return source
    validation = env_source(env, {**source.kwargs, **kwargs})
    return replace(source, validation=validation, validation_kwargs=dict(kwargs))


def _pinned(
    label: str, build: Callable[[], Env], found: Survey, kwargs: dict[str, Any]
) -> EnvSource:
    files = loaded_files(found.modules)
    # What this process has imported already is the code that the caller means.
    late = Snapshot({name: file for name, file in files.items() if name not in sys.modules})
    pinned = Pinned(build, Snapshot(files))
    return EnvSource(label, None, pinned, fingerprint=found.fingerprint, kwargs=kwargs, code=late)


def _from_id(env_id: str, kwargs: dict[str, Any]) -> EnvSource:
    spec = find_spec(env_id)
    creator: Any = spec.entry_point
    if isinstance(creator, str) and with_imports([creator.partition(":")[0]]):  # the user's own
        creator = Reference(creator)
    found = survey(env_id, creator, spec.kwargs | kwargs, spec.max_episode_steps)
    if game := atari.Protocol.of(spec, kwargs):
        return replace(_pinned(env_id, partial(atari.Game, game), found, kwargs), atari=game)
    # Workers get the registry's entry, because an id registered here is unknown there.
    return _pinned(env_id, partial(build_env, spec, kwargs), found, kwargs)


def _from_instance(env: Env) -> EnvSource:
    if (spec := env.spec) and not spec.additional_wrappers:
        limit = {"max_episode_steps": spec.max_episode_steps} if spec.max_episode_steps else {}
        if game := atari.Protocol.of(spec, limit):
            source = _pinned(spec.id, partial(atari.Game, game), survey(game), {})
            return replace(source, atari=game)
    found = survey(env)
    return _pinned(label_of(env), partial(build_env, copier(env), {}), found, {})


def _from_module(reference: str, kwargs: dict[str, Any]) -> EnvSource:
    location, _, name = reference.rpartition(":")
    code = snapshot_of(location)
    text = canonical(code.files_at_start, module_name(location), name)
    found = survey(name, text or location, kwargs)  # a library counts by its name
    source = _pinned(name, partial(_build_from_module, code, location, name, kwargs), found, kwargs)
    return replace(source, build=Pinned(source.build, code), code=code)


def _build_from_module(code: Snapshot, location: str, name: str, kwargs: dict[str, Any]) -> Env:
    with code.active():
        module = code.load(location)
        if hasattr(module, name):
            found = getattr(module, name)
            if callable(found):
                return build_env(found, kwargs)
            return env_source(found, kwargs).build()
        if name in gymnasium.registry:
            return build_env(gymnasium.registry[name], kwargs)
    raise unknown_name("environment", name, [*vars(module), *gymnasium.registry])
