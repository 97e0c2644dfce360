"""Building one environment: from its registry entry, its class or factory, or an instance."""

import importlib.util
import inspect
import logging
import math
import pickle
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from numbers import Integral
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from genegate.envs import atari, generators
from genegate.envs.habits import trace
from genegate.envs.probing import NEW_API, examine, time_limits_of
from genegate.envs.vector_envs import as_vector, is_vector
from genegate.errors import InputError, missing_extra, unknown_name

Env = gymnasium.Env[Any, Any]

_LIMIT = "max_episode_steps"
_VECTOR_ARGUMENTS = {"num_envs", "vectorization_mode"}
_USUAL_NUM_ENVS = 64
_EXTRAS = ("mujoco", "box2d")


def not_an_environment(thing: Any) -> InputError:
    kind = type(thing).__name__
    if hasattr(thing, "num_envs"):
        return InputError(
            f"{kind} is batched, but is no gymnasium.vector.VectorEnv; wrap it in one"
        )
    if hasattr(thing, "possible_agents"):
        return InputError(f"{kind} is a multi-agent environment, and genegate trains one agent")
    if hasattr(thing[0] if isinstance(thing, tuple) and thing else thing, "default_params"):
        return InputError(
            "this is a gymnax environment, whose state is an argument; wrap it in a gymnasium.Env, "
            "as gymnax.wrappers.GymnaxToGymWrapper does"
        )
    if hasattr(thing, "step"):
        return InputError(f"{kind} is no gymnasium.Env, as with the old Gym API: {NEW_API}")
    return InputError(f"an environment is an id, a class, a factory or a gymnasium.Env, not {kind}")


def find_spec(env_id: str) -> EnvSpec:
    if env_id.endswith(".py"):
        raise InputError(f"name the environment's class or factory too, as in {env_id}:MyEnv")
    if env_id not in gymnasium.registry:
        atari.register_games(env_id)
    if env_id not in gymnasium.registry:
        # Of equally near ids, the one that sorts last is offered, which is the newest version.
        raise InputError(
            f"{unknown_name('environment', env_id, gymnasium.registry)} If a package registers "
            f"it, name that first, as in PACKAGE:{env_id}"
        )
    return gymnasium.registry[env_id]


def build_env(creator: EnvSpec | Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    entry_point = str(creator.entry_point) if isinstance(creator, EnvSpec) else ""
    if "mujoco" in entry_point or not entry_point.startswith("gymnasium.envs."):
        _route_mujoco_warnings()
    try:
        # Every instance then draws the same from them, as the user's own one would have.
        with generators.borrowed():
            if isinstance(creator, EnvSpec):
                if kwargs.keys() & _VECTOR_ARGUMENTS or creator.entry_point is None:
                    return gymnasium.make_vec(creator, **{"num_envs": _USUAL_NUM_ENVS, **kwargs})
                return gymnasium.make(creator, **{"disable_env_checker": True, **kwargs})
            env = _call(creator, kwargs)
    except gymnasium.error.DependencyNotInstalled:
        for extra in _EXTRAS:
            if isinstance(creator, EnvSpec) and extra in entry_point:
                raise missing_extra(creator.id, extra) from None
        raise
    except TypeError as cause:
        unexpected = re.search(r"unexpected keyword argument '(\w+)'", str(cause))
        if unexpected and unexpected[1] in kwargs:
            valid = [_LIMIT, *_parameters(creator)]
            raise unknown_name("environment argument", unexpected[1], valid) from None
        raise
    env = _checked(env)
    if kwargs.get(_LIMIT) is None or _LIMIT in _parameters(creator):
        return env
    if is_vector(env):
        raise InputError(
            f"{_LIMIT} cannot be laid on a vector environment; let its factory take it"
        )
    return _limited(env, kwargs[_LIMIT])


def wrapped(build: Callable[[], Env], wrappers: Sequence[tuple[str, Callable[..., Env]]]) -> Env:
    """The first of the named `wrappers` is the innermost."""
    env = build()
    for name, wrap in wrappers:
        with generators.borrowed():
            env = wrap(env)
        if not (isinstance(env, gymnasium.Env) or is_vector(env)):
            raise InputError(f"{name} must return an environment, not {type(env).__name__}")
    return env


def _checked(env: Any) -> Any:
    if is_vector(env):
        return as_vector(env)
    if not isinstance(env, gymnasium.Env):
        raise not_an_environment(env)
    return env


def _call(creator: Callable[..., Env], kwargs: dict[str, Any]) -> Env:
    """It gets `max_episode_steps` only if it takes that, by name or among any keywords."""
    try:
        return creator(**kwargs)
    except TypeError as cause:
        if f"keyword argument '{_LIMIT}'" not in str(cause) and "takes no arguments" not in str(
            cause
        ):
            raise
    return creator(**{name: value for name, value in kwargs.items() if name != _LIMIT})


def _limited(env: Env, steps: int) -> Env:
    """As in `gymnasium.make`, the limit replaces any other, and -1 is none."""
    if not isinstance(steps, Integral) or (steps < 1 and steps != -1):
        raise InputError(f"{_LIMIT} must be a positive whole number or -1, not {steps!r}")
    for wrapper in (limits := time_limits_of(env)):
        wrapper._max_episode_steps = math.inf if steps == -1 else steps
    return env if limits or steps == -1 else gymnasium.wrappers.TimeLimit(env, steps)


def _parameters(creator: Any) -> list[str]:
    if isinstance(creator, EnvSpec):
        creator = creator.entry_point or creator.vector_entry_point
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


def copier(env: Env) -> Callable[[], Env]:
    """Copies of an instance, provided that they behave as it does.

    MuJoCo and Box2D environments copy only their constructor's arguments, and silently lose
    whatever was changed since.
    """
    advice = "pass a function that builds it instead"
    try:
        copy = partial(pickle.loads, cloudpickle.dumps(env))
        _route_mujoco_warnings()
        tried, first, second = copy(), copy(), copy()
    except Exception as cause:
        raise InputError(f"this environment cannot be copied ({cause}); {advice}") from cause
    with closing(tried), closing(first), closing(second):
        spec = examine(tried, type(env.unwrapped).__name__).bare_spec()
        try:
            original, one, other = (trace(each, spec).shown for each in (env, first, second))
        except Exception as cause:
            raise InputError.caused_by(cause, "trying the environment") from None
    if one == other != original:
        raise InputError(f"copies of this environment lose changes made to it; {advice}")
    return copy
