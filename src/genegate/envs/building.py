"""Building one environment: from its registry entry, its class or factory, or an instance."""

import importlib.util
import inspect
import logging
import pickle
import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from genegate.envs import atari
from genegate.envs.gymnasium_envs import Instance
from genegate.envs.probing import NEW_API, EnvFacts, examine
from genegate.errors import InputError, missing_extra, unknown_name

Env = gymnasium.Env[Any, Any]

_EXTRAS = ("mujoco", "box2d")
_STEPS_TO_COMPARE = 20


def not_an_environment(thing: Any) -> InputError:
    kind = type(thing).__name__
    if hasattr(thing, "num_envs"):
        return InputError(f"{kind} is a vector environment; pass a single one, and set actors")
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
        raise unknown_name("environment", env_id, gymnasium.registry)
    return gymnasium.registry[env_id]


def build_env(creator: EnvSpec | Callable[..., Env], kwargs: dict[str, Any]) -> Env:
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
        raise not_an_environment(env)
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


def copier(env: Env) -> Callable[[], Env]:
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
    instance, trace = Instance(env, facts.policy_spec((), scale_actions=True)), []
    actions = instance.spec.actions
    instance.reset(0)
    log_std = np.zeros(actions.log_std_size)
    for noise in actions.noise(np.random.default_rng(0), _STEPS_TO_COMPARE, log_std):
        _, over, _ = instance.step(*actions.decode(noise[None] + instance.logit_mask))
        trace.append((instance.row.tobytes(), instance.score))
        if over:
            break
    return trace
