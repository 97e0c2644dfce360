"""Trying an environment out, so that its faults and habits are known before any work starts."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from genegate.envs.generators import GlobalState, OwnGenerators, global_state
from genegate.envs.goals import is_goal_conditioned
from genegate.envs.gymnasium_envs import Env
from genegate.envs.habits import TRACED_STEPS, stands_alone, trace
from genegate.envs.vector_envs import VectorEnv, VectorEnvs, is_vector, parts_have
from genegate.errors import Error, InputError, RunError
from genegate.networks.actions import MASK_KEY, ActionCodec
from genegate.networks.network import NetworkKind
from genegate.networks.observations import ObservationCodec
from genegate.networks.spaces import sized_part
from genegate.networks.spec import PolicySpec
from genegate.settings.jobs import TrainSettings

NEW_API = (
    "subclass gymnasium.Env, with reset(*, seed=None, options=None) returning (observation, info) "
    "and step returning (observation, reward, terminated, truncated, info); "
    "the shimmy package wraps old Gym environments"
)


class EnvFacts(NamedTuple):
    observations: ObservationCodec
    action_space: gymnasium.Space[Any]
    episode_limit: int | None
    masked: bool = False
    observes_mask: bool = False  # whether the mask is a part of the observation
    double_precision: bool = False  # whether observations come so, whatever their space says
    goal_conditioned: bool = False
    one_instance: bool = False  # whether two cannot play at once
    signature: tuple[str, str] | None = None  # of its trace; None if that does not repeat
    generators: GlobalState | None = None  # from which the first instance was built
    atari_repeat: int | None = None  # for an Atari game: raw screens to each action
    num_envs: int | None = None  # of a vector environment
    left_out: Sequence[str] = ()  # the parts of an observation that have no fixed size

    @property
    def observation_space(self) -> gymnasium.Space[Any]:
        return self.observations.space

    def policy_spec(self, settings: TrainSettings, kind: NetworkKind = "mlp") -> PolicySpec:
        shape = settings.hidden, settings.scale_actions, kind, settings.convolutions
        spec = PolicySpec.of(self.observations, self.action_space, *shape)
        return replace(self.masking(spec), atari_repeat=self.atari_repeat)

    def stacking(self, frames: int) -> "EnvFacts":
        if frames > 1 and self.atari_repeat:
            raise InputError("an Atari game's frames are stacked already; leave frame_stack out")
        return self._replace(observations=self.observations.stacking(frames))

    def row_dtype(self, spec: PolicySpec) -> np.dtype[Any]:
        precise = self.double_precision and spec.observations.continuous
        return np.dtype(np.float64) if precise else spec.observations.dtype

    def masking(self, spec: PolicySpec) -> PolicySpec:
        return replace(spec, masked=self.masked, observes_mask=self.observes_mask)

    def bare_spec(self) -> PolicySpec:
        """For stepping the environment with no policy, reading every value as it is."""
        return self.masking(PolicySpec.bare(self.observation_space, self.action_space))


def examine(env: Env, label: str, build: Callable[[], Env] | None = None) -> EnvFacts:
    """With `build`, it is also tried beside a second instance."""
    prefix = "single_" * is_vector(env)
    for space in (f"{prefix}observation_space", f"{prefix}action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise InputError(f"{label} needs a space from gymnasium.spaces as its {space}")
    for wrapper in wrappers_of(env):
        if getattr(wrapper, "update_running_mean", False):
            raise _keeps_statistics(type(wrapper).__name__)
    start = global_state()
    try:
        if prefix:
            return _try_vector(env, label)._replace(generators=start)
        facts = _try_one_step(OwnGenerators(env), label)
        spec = facts.bare_spec()
        first, again = trace(env, spec), trace(env, spec)
    except Error:
        raise
    except Exception as cause:
        raise RunError.caused_by(cause, label) from None
    alone = again if first.shown == again.shown else None
    return facts._replace(
        observations=facts.observations.having_seen(first.rows),
        one_instance=build is not None and stands_alone(env, build, spec, alone),
        signature=first.signature if first.signature == again.signature else None,
        generators=start,
    )


def _keeps_statistics(wrapper: str) -> InputError:
    return InputError(
        f"{wrapper} keeps running statistics that no saved policy would "
        "have; leave that wrapper out, as genegate normalises observations and rewards"
    )


def wrappers_of(env: Env) -> Iterator[Env]:
    while isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield env
        env = env.env


def time_limits_of(env: Env) -> list[Any]:
    return [each for each in wrappers_of(env) if isinstance(each, gymnasium.wrappers.TimeLimit)]


def _try_vector(env: VectorEnv, label: str) -> EnvFacts:
    if parts_have(env, "update_running_mean"):
        raise _keeps_statistics(f"a wrapper inside {label}")
    spec = PolicySpec.bare(env.single_observation_space, env.single_action_space)
    observed = (MASK_KEY,) in spec.observations.paths and len(spec.actions.mask_columns) > 0
    observed = observed and not parts_have(env, "action_masks")
    envs = VectorEnvs(env, replace(spec, observes_mask=observed), np.float64)
    envs.reset(range(envs.count))
    rows, rng = [envs.observations], np.random.default_rng(0)
    for _ in range(TRACED_STEPS):
        noise = spec.actions.noise(rng, envs.count, np.zeros(spec.actions.log_std_size))
        envs.step(noise if envs.logit_masks is None else noise + envs.logit_masks)
        rows.append(envs.observations)
    seen, made = np.concatenate(rows), env.unwrapped.spec
    limit = None
    if isinstance(made, EnvSpec):
        limit = made.kwargs.get("max_episode_steps", made.max_episode_steps)
    return EnvFacts(
        spec.observations.having_seen(seen),
        env.single_action_space,
        None if limit == -1 else limit,
        masked=envs.logit_masks is not None,
        observes_mask=observed,
        double_precision=not np.array_equal(seen, seen.astype(np.float32)),
        num_envs=envs.count,
        left_out=sized_part(env.single_observation_space, "observation")[1],
    )


def _try_one_step(env: Env, label: str) -> EnvFacts:
    observations = ObservationCodec(env.observation_space)
    actions = ActionCodec(env.action_space, scaled=True)
    old_api = InputError(f"{label} follows the old Gym API: {NEW_API}")
    try:
        first = env.reset(seed=0)
    except TypeError as cause:
        if any(f"keyword argument '{name}'" in str(cause) for name in ("seed", "options")):
            raise old_api from None
        raise
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        raise old_api
    observation, info = first
    values = [field.value_in(observation) for field in observations.fields]
    maskable, by_method = len(actions.mask_columns) > 0, env.has_wrapper_attr("action_masks")
    observed = isinstance(observation, Mapping) and (MASK_KEY,) in observations.paths
    observed = observed and maskable and not by_method
    outputs, masks = np.zeros((1, actions.size), np.float32), observation if observed else info
    if maskable:
        mask = env.get_wrapper_attr("action_masks")() if by_method else masks.get(MASK_KEY)
        actions.write_mask(mask, outputs[0])
    try:
        result = env.step(next(iter(actions.decode(outputs))))
    except ValueError as cause:  # a wrapper unpacks the result first
        if "expected 5, got 4" in str(cause):
            raise old_api from None
        raise
    if len(result) != 5:
        raise old_api
    values += [field.value_in(result[0]) for field in observations.fields]
    boxes = (
        v for v, field in zip(values, 2 * observations.fields, strict=True) if field.continuous
    )
    # `spec` has the limit only for registered ids.
    limit = min((each._max_episode_steps for each in time_limits_of(env)), default=None)
    return EnvFacts(
        observations,
        env.action_space,
        None if limit == math.inf else limit,
        masked=maskable and (by_method or MASK_KEY in masks or MASK_KEY in (result[4] or ())),
        observes_mask=observed,
        goal_conditioned=is_goal_conditioned(env, result[0]),
        double_precision=not all(np.can_cast(value.dtype, np.float32) for value in boxes),
        left_out=sized_part(env.observation_space, "observation")[1],
    )
