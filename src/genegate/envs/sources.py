"""From whatever a user calls an environment to fresh instances of it, in any process."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium

from genegate import usercode
from genegate.envs import atari
from genegate.envs.arguments import format_env_args
from genegate.envs.building import Env, build_env, copier, find_spec, not_an_environment, wrapped
from genegate.envs.probing import EnvFacts, examine
from genegate.envs.vector_envs import Lent, VectorEnv, as_vector, is_vector
from genegate.errors import Error, InputError, unknown_name
from genegate.fingerprints import Reference, Survey, fingerprint, survey
from genegate.policy.policy import WRAPPERS, Origin
from genegate.usercode.canonical import canonical
from genegate.usercode.files import loaded_files, module_name, with_imports
from genegate.usercode.pinning import Pinned
from genegate.usercode.snapshots import Snapshot, snapshot_of

Wrappers = Sequence[str | Callable[[Any], Any]]


class Code(tuple[Snapshot, ...]):
    """An environment's files, and its wrappers'."""

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as stack:
            for snapshot in self:
                stack.enter_context(snapshot.active())
            yield


@dataclass(frozen=True)
class EnvSource:
    """A recipe for an environment, which can be sent to workers."""

    label: str
    origin: Origin | None  # None where text cannot name it
    build: Callable[..., Env]
    atari: "atari.Protocol | None" = None
    fingerprint: str = ""  # of its code and arguments
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # Keep it active while instances play in this process, for the imports that they make late.
    code: Code = field(default_factory=Code)
    validation: "EnvSource | None" = None  # the same, with `validation_kwargs` laid over `kwargs`
    validation_kwargs: Mapping[str, Any] = field(default_factory=dict)
    said: set[str] = field(default_factory=set)

    def say_once(self, message: str) -> None:
        """However many runs of a comparison share this source."""
        if message not in self.said:
            self.said.add(message)
            logging.getLogger("genegate").warning("%s", message)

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


EnvLike = str | Env | VectorEnv | Callable[..., Env | VectorEnv] | EnvSource


def label_of(env: EnvLike) -> str:
    if isinstance(env, EnvSource):
        return env.label
    if isinstance(env, str):
        return env.strip().rpartition(":")[2]
    if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
        return getattr(env.spec, "id", None) or type(env.unwrapped).__name__
    name = getattr(env, "__name__", "")
    return name if name.isidentifier() else "the environment"


def with_wrappers(kwargs: Mapping[str, Any] | None, wrappers: Wrappers | None) -> dict[str, Any]:
    """As one of the environment's arguments, they are recorded, and distrusted, as those are."""
    if wrappers is None:
        return dict(kwargs or {})
    if not isinstance(wrappers, list | tuple):
        raise InputError(f"wrappers must be a list, not {wrappers!r}")
    named = [usercode.absolute(each) if isinstance(each, str) else each for each in wrappers]
    return {**(kwargs or {}), WRAPPERS: named}


def env_source(env: EnvLike, kwargs: Mapping[str, Any] | None = None) -> EnvSource:
    """Pin `env` as it is now. A source is returned as it is, with the arguments that it has."""
    kwargs = dict(kwargs or {})
    if isinstance(env, EnvSource):
        return env
    if wrappers := kwargs.pop(WRAPPERS, None):
        return _with(env_source(env, kwargs), wrappers)
    if isinstance(env, str):
        reference = usercode.absolute(env.strip().removeprefix("ale_py:"))
        env_args = format_env_args(kwargs)
        if ":" in reference:
            source = _from_module(reference, kwargs, _build_from_module)
        else:
            source = _from_id(reference, kwargs)
        return replace(source, origin=None if env_args is None else Origin(reference, env_args))
    if isinstance(env, gymnasium.Env) or is_vector(env):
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


def _with(source: EnvSource, wrappers: Wrappers) -> EnvSource:
    if source.atari:
        raise InputError(
            "an Atari id is played by ALE's own vector environment, which takes no wrappers; "
            "pass a function that builds and wraps the game instead"
        )
    pinned = [_pinned_wrapper(each) for each in wrappers]
    kwargs = {**source.kwargs, WRAPPERS: wrappers}
    env_args = format_env_args(kwargs)
    return EnvSource(
        source.label,
        Origin(source.origin.env, env_args) if source.origin and env_args else None,
        partial(wrapped, source.build, [(each.label, each.build) for each in pinned]),
        fingerprint=fingerprint([each.fingerprint for each in (source, *pinned)]),
        kwargs=kwargs,
        code=Code(snapshot for each in (source, *pinned) for snapshot in each.code),
    )


def _pinned_wrapper(wrapper: Any) -> EnvSource:
    """A source whose `build` takes the environment to wrap."""
    if callable(wrapper):
        return _pinned(getattr(wrapper, "__name__", "a wrapper"), wrapper, survey(wrapper), {})
    if not (isinstance(wrapper, str) and ":" in wrapper):
        raise InputError(
            f"a wrapper is file.py:Name, package.module:Name or a callable, not {wrapper!r}"
        )
    return _from_module(wrapper, {}, _wrap_from_module)


def _pinned(
    label: str, build: Callable[..., Any], found: Survey, kwargs: dict[str, Any]
) -> EnvSource:
    files = loaded_files(found.modules)
    # What this process has imported already is the code that the caller means.
    late = Code([Snapshot({n: file for n, file in files.items() if n not in sys.modules})])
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


def _from_instance(env: Any) -> EnvSource:
    if is_vector(env):  # it may hold processes or a GPU, so it is never copied
        return _pinned(label_of(env), partial(Lent, as_vector(env)), survey(env), {})
    if (spec := env.spec) and not spec.additional_wrappers:
        limit = {"max_episode_steps": spec.max_episode_steps} if spec.max_episode_steps else {}
        if game := atari.Protocol.of(spec, limit):
            source = _pinned(spec.id, partial(atari.Game, game), survey(game), {})
            return replace(source, atari=game)
    found = survey(env)
    return _pinned(label_of(env), partial(build_env, copier(env), {}), found, {})


def _from_module(reference: str, kwargs: dict[str, Any], build: Callable[..., Env]) -> EnvSource:
    location, _, name = reference.rpartition(":")
    code = snapshot_of(location)
    text = canonical(code.files_at_start, module_name(location), name)
    found = survey(name, text or location, kwargs)  # a library counts by its name
    source = _pinned(name, partial(build, code, location, name, kwargs), found, kwargs)
    return replace(source, build=Pinned(source.build, code), code=Code([code]))


def _wrap_from_module(code: Snapshot, location: str, name: str, _: Any, env: Env) -> Env:
    with code.active():
        module = code.load(location)
        if not hasattr(module, name):
            raise unknown_name("wrapper", name, dir(module))
        wrapper: Callable[[Env], Env] = getattr(module, name)
        return wrapper(env)


def _build_from_module(code: Snapshot, location: str, name: str, kwargs: dict[str, Any]) -> Any:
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
