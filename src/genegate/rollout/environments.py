"""From whatever a user calls an environment to fresh instances of it, in any process."""

import importlib.util
import inspect
import logging
import pickle
import re
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from genegate import usercode
from genegate.errors import Error, InputError, missing_extra, unknown_name
from genegate.policy.policy import Blueprint, Origin
from genegate.rollout import atari
from genegate.rollout.env_args import format_env_args
from genegate.rollout.lanes import Lane, Lanes
from genegate.rollout.probing import NEW_API, EnvFacts, examine

Env = gymnasium.Env[Any, Any]
EnvLike = str | Env | Callable[..., Env]

_EXTRAS = ("mujoco", "box2d")
_STEPS_TO_COMPARE = 20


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
        spec = _find_spec(reference)
        if game := atari.Protocol.of(spec, kwargs):
            return EnvSource(label, origin, partial(atari.Game, game), game)
        # Workers get the registry's entry, because an id registered here is unknown there.
        return EnvSource(label, origin, partial(_build, spec, kwargs))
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
        return EnvSource(label, None, partial(_build, _copier(env), {}))
    if callable(env):
        name = getattr(env, "__name__", "")
        label = name if name.isidentifier() else "the environment"
        return EnvSource(label, None, partial(_build, env, kwargs))
    raise _not_an_environment(env)


def _not_an_environment(thing: Any) -> InputError:
    kind = type(thing).__name__
    if hasattr(thing, "num_envs"):
        return InputError(f"{kind} is a vector environment; pass a single one, and set actors")
    if hasattr(thing, "step"):
        return InputError(f"{kind} is no gymnasium.Env, as with the old Gym API: {NEW_API}")
    return InputError(f"an environment is an id, a class, a factory or a gymnasium.Env, not {kind}")


def _find_spec(env_id: str) -> EnvSpec:
    if env_id.endswith(".py"):
        raise InputError(f"name the environment's class or factory too, as in {env_id}:MyEnv")
    if env_id not in gymnasium.registry:
        atari.register_games(env_id)
    if env_id not in gymnasium.registry:
        # Of equally near ids, the one that sorts last is offered, which is the newest version.
        raise unknown_name("environment", env_id, gymnasium.registry)
    return gymnasium.registry[env_id]


def _build_from_module(reference: str, kwargs: dict[str, Any]) -> Env:
    location, _, name = reference.rpartition(":")
    module = usercode.load_module(location)
    if hasattr(module, name):
        found = getattr(module, name)
        return _build(found, kwargs) if callable(found) else env_source(found, kwargs).build()
    if name in gymnasium.registry:
        return _build(gymnasium.registry[name], kwargs)
    raise unknown_name("environment", name, [*vars(module), *gymnasium.registry])


def _build(creator: EnvSpec | Callable[..., Env], kwargs: dict[str, Any]) -> Env:
    entry_point = str(creator.entry_point) if isinstance(creator, EnvSpec) else ""
    if "mujoco" in entry_point or not entry_point.startswith("gymnasium.envs."):
        _route_mujoco_warnings()
    try:
        if isinstance(creator, EnvSpec):
            return gymnasium.make(creator, **{"disable_env_checker": True, **kwargs})
        own = dict(kwargs)
        takes_limit = "max_episode_steps" in _parameters(creator)
        limit = None if takes_limit else own.pop("max_episode_steps", None)
        env = creator(**own)
    except gymnasium.error.DependencyNotInstalled:
        for extra in _EXTRAS:
            if isinstance(creator, EnvSpec) and extra in entry_point:
                raise missing_extra(creator.id, extra) from None
        raise
    except TypeError as cause:
        unexpected = re.search(r"unexpected keyword argument '(\w+)'", str(cause))
        if unexpected and unexpected[1] in kwargs:
            valid = ["max_episode_steps", *_parameters(creator)]
            raise unknown_name("environment argument", unexpected[1], valid) from None
        raise
    if not isinstance(env, gymnasium.Env):
        raise _not_an_environment(env)
    return env if limit is None else gymnasium.wrappers.TimeLimit(env, limit)


def _parameters(creator: Any) -> list[str]:
    if isinstance(creator, EnvSpec):
        creator = creator.entry_point
    function = load_env_creator(creator) if isinstance(creator, str) else creator
    return list(inspect.signature(function).parameters)


def _route_mujoco_warnings() -> None:
    """Log MuJoCo's warnings, which it would otherwise write to a file in the working folder."""
    if importlib.util.find_spec("mujoco") is None:
        return
    import mujoco

    def log(message: str) -> None:
        if "deprecated" not in message:  # those are about Gymnasium's models, not the run
            logging.getLogger("genegate").warning("MuJoCo: %s", message)

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(log)


def _copier(env: Env) -> Callable[[], Env]:
    """Copies of an instance, provided that they behave as it does.

    MuJoCo and Box2D environments copy only their constructor's arguments, and silently lose
    whatever was changed since.
    """
    advice = "pass a function that builds it instead"
    facts = examine(env, type(env.unwrapped).__name__)
    try:
        copy = partial(pickle.loads, cloudpickle.dumps(env))
        _route_mujoco_warnings()
        first, second = copy(), copy()
    except Exception as cause:
        raise InputError(f"this environment cannot be copied ({cause}); {advice}") from cause
    with closing(first), closing(second):
        try:
            original, one, other = (_trace(each, facts) for each in (env, first, second))
        except Exception as cause:
            raise InputError.caused_by(cause, "trying the environment") from None
    if one == other != original:
        raise InputError(f"copies of this environment lose changes made to it; {advice}")
    return copy


def _trace(env: Env, facts: EnvFacts) -> list[tuple[bytes, float]]:
    """What the first steps of one episode show and pay, under the same random, legal actions."""
    blueprint = Blueprint.of(facts.observation_space, facts.action_space, (), scale_actions=True)
    lane, actions = Lane(env, blueprint, facts.masks), blueprint.actions
    view, trace = Lanes([lane], masked=True), []
    lane.begin(0)
    noise = actions.noise(np.random.default_rng(0), _STEPS_TO_COMPARE, np.zeros(actions.spreads))
    for sample in noise:
        _, over, _ = lane.step(*actions.decode(sample + view.penalties))
        trace.append((lane.row.tobytes(), lane.score))
        if over:
            break
    return trace
