"""Gymnasium's vector environments in any autoreset mode, and EnvPool's, as a `VecEnv`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import DTypeLike

from genegate.envs.vector import EpisodeEnd, TimeStep, numbers_in
from genegate.errors import InputError, RunError
from genegate.networks.actions import MASK_KEY
from genegate.networks.spaces import row_of
from genegate.networks.spec import PolicySpec

VectorEnv = Any  # a gymnasium.vector.VectorEnv
_OF_SINGLE_ENVS = SyncVectorEnv | AsyncVectorEnv


def is_vector(env: Any) -> bool:
    return isinstance(env, gymnasium.vector.VectorEnv) or _is_envpool(env)


def as_vector(env: Any) -> VectorEnv:
    return _EnvPool(env) if _is_envpool(env) else env


def _is_envpool(env: Any) -> bool:
    return hasattr(type(env), "all_env_ids")


def parts_have(env: VectorEnv, name: str) -> bool:
    """Whether it is made of single environments, which have this attribute."""
    inner = env.unwrapped
    return isinstance(inner, _OF_SINGLE_ENVS) and all(inner.call("has_wrapper_attr", name))


class _EnvPool(gymnasium.vector.VectorEnv):
    """A pool is seeded only when it is made, and gives the spaces of a single environment."""

    def __init__(self, pool: Any) -> None:
        if pool.is_async or gymnasium.Env not in type(pool).__mro__:
            raise InputError('make the EnvPool with env_type="gymnasium", and with no batch_size')
        self._pool, self.num_envs = pool, len(pool)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.render_mode = pool.render_mode
        self.single_observation_space = pool.observation_space
        self.single_action_space = pool.action_space
        self.observation_space = batch_space(pool.observation_space, len(pool))
        self.action_space = batch_space(pool.action_space, len(pool))

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        return self._pool.reset()

    def step(self, actions: Any) -> Any:
        return self._pool.step(actions)

    def render(self) -> Any:
        return self._pool.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()


class Lent(gymnasium.vector.VectorWrapper):
    """The user's own instance, which is theirs to close."""

    def close(self, **kwargs: Any) -> None:
        pass


class VectorEnvs:
    """Each step gives new arrays, in which all that the environment returned has been checked."""

    def __init__(self, env: VectorEnv, spec: PolicySpec, dtype: DTypeLike) -> None:
        self.env, self.spec, self.count = env, spec, int(env.num_envs)
        # The attribute first: Gymnasium's own two write theirs into metadata that a class shares.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._maskable = len(spec.actions.mask_columns) > 0
        self._mask_method = getattr(env.unwrapped, "action_masks", None)
        if parts_have(env, "action_masks"):
            self._mask_method = lambda: list(env.unwrapped.call("action_masks"))
        self.observations = np.zeros((self.count, spec.observations.size), dtype)
        self.logit_masks: np.ndarray | None = None

    def reset(self, seeds: Sequence[int], cut_at: int | None = None, once: bool = False) -> None:
        """With `once`, only the first episode of one environment for each seed is reported.

        It is then ended at `cut_at` steps, as by a time limit.
        """
        self._seed, self._steps, self._cut_at, self._once = seeds[0], 0, cut_at, once
        self._reporting = np.arange(self.count) < len(seeds)
        self._scores = np.zeros(self.count)
        self._began = np.zeros(self.count, int)  # each episode's step before its first
        self._idle = nobody = np.zeros(self.count, bool)
        self.finished = False
        each = np.resize(seeds, self.count).tolist()
        seed = each if isinstance(self.env.unwrapped, _OF_SINGLE_ENVS) else each[0]
        observations, info = self.env.reset(seed=seed)
        self._begin(~nobody, observations, info)

    def step(self, raw_actions: np.ndarray) -> TimeStep:
        actions = self.spec.actions.batch(raw_actions)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._steps += 1
        terminated = self._each("terminated", terminated, bool)
        over = terminated | self._each("truncated", truncated, bool)
        rewards, idle = self._each("the reward", rewards, np.float64), self._idle
        before, self.observations = self.observations, self._rows(self.observations, observations)
        if np.count_nonzero(idle):
            rewards[idle], over[idle] = 0, False
            self.spec.observations.begin(self.observations, idle)
        if not np.isfinite(rewards).all():
            actor = int(np.isfinite(rewards).argmin())
            raise self._fault(f"the reward is {rewards[actor]}", actor)
        self._scores += rewards
        self._read_masks(observations, info, over)
        ends = []
        if np.count_nonzero(over) or self._steps == self._cut_at:
            ending = self._reporting & (over | (self._steps == self._cut_at))
            for actor in ending.nonzero()[0].tolist():
                ends.append(self._end(actor, over[actor], terminated[actor], before, info))
            if self._once:
                self._reporting &= ~ending
                self.finished = not self._reporting.any()
            self._restart(over, observations, info)
        if self._mode is not AutoresetMode.NEXT_STEP:
            return TimeStep(rewards, ends)
        self._idle = over
        return TimeStep(rewards, ends, idle=idle)

    def _end(
        self, actor: int, over: bool, terminated: bool, before: np.ndarray, info: dict[str, Any]
    ) -> EpisodeEnd:
        replaced = over and self._mode is AutoresetMode.SAME_STEP  # by the next episode's start
        own = _info_of(info.get("final_info", {}) if replaced else info, actor, self.count)
        row = mask = None
        if not terminated:
            row = self.observations[actor].copy()
            mask = np.zeros(self.spec.actions.size, np.float32)
            if replaced:
                row = self._final_row(actor, before[actor].copy(), mask, info, own)
            elif self.logit_masks is not None:
                mask = self.logit_masks[actor].copy()
        score, length = float(self._scores[actor]), self._steps - int(self._began[actor])
        return EpisodeEnd(0, actor, score, length, row, mask, numbers_in(own))

    def _final_row(
        self, actor: int, row: np.ndarray, mask: np.ndarray, info: Any, own: dict[str, Any]
    ) -> np.ndarray:
        if "final_obs" not in info:
            raise self._fault("a time limit in same-step mode needs info['final_obs']", actor)
        observation = row_of(info["final_obs"], actor)
        self.spec.observations.write(observation, row)
        if problem := self.spec.observations.not_finite(row):
            raise self._fault(problem, actor)
        with suppress(InputError):  # no action follows, so it owes no mask
            masks = observation if self.spec.observes_mask else own
            self.spec.actions.write_mask(masks.get(MASK_KEY), mask)
        return row

    def _restart(self, over: np.ndarray, observations: Any, info: dict[str, Any]) -> None:
        self._scores[over] = 0
        self._began[over] = self._steps + (self._mode is AutoresetMode.NEXT_STEP)
        if self._mode is AutoresetMode.SAME_STEP:
            self._begin(over, observations, info)
        elif self._mode is AutoresetMode.DISABLED and over.any():
            self._begin(over, *self.env.reset(options={"reset_mask": over.copy()}))

    def _begin(self, which: np.ndarray, observations: Any, info: dict[str, Any]) -> None:
        rows = self._rows(self.observations, observations)
        self.spec.observations.begin(rows)
        self.observations = np.where(which[:, None], rows, self.observations)
        self._read_masks(observations, info, np.zeros_like(which), which)

    def _rows(self, before: np.ndarray, observations: Any) -> np.ndarray:
        try:
            rows = self.spec.observations.following(before, observations)
        except InputError as cause:
            raise self._fault(str(cause)) from None
        if rows.dtype.kind == "f" and not np.isfinite(rows).all():
            actor = int(np.isfinite(rows).all(axis=1).argmin())
            raise self._fault(str(self.spec.observations.not_finite(rows[actor])), actor)
        return rows

    def _read_masks(
        self, observations: Any, info: dict[str, Any], over: np.ndarray, which: Any = ...
    ) -> None:
        if not self._maskable:
            return
        source = observations if self.spec.observes_mask else info
        masks = self._mask_method() if self._mask_method else source.get(MASK_KEY)
        if self.logit_masks is None:
            if masks is None:
                return
            self.logit_masks = np.zeros((self.count, self.spec.actions.size), np.float32)
        self.logit_masks[which] = 0
        given = info.get(f"_{MASK_KEY}") if source is info and not self._mask_method else None
        for actor in np.arange(self.count)[which].tolist() if masks is not None else ():
            if given is None or given[actor]:
                try:
                    self.spec.actions.write_mask(row_of(masks, actor), self.logit_masks[actor])
                except InputError as cause:
                    if not over[actor]:  # else no action follows, so it owes no mask
                        raise self._fault(str(cause), actor) from None

    def _each(self, name: str, values: Any, dtype: DTypeLike) -> np.ndarray:
        array = np.array(values, dtype)
        if array.size != self.count:
            raise self._fault(f"{name} has shape {array.shape}, not ({self.count},)")
        return array.ravel()

    def _fault(self, problem: str, actor: int | None = None) -> RunError:
        where = "" if actor is None else f" in environment {actor}"
        return RunError(
            f"{problem}{where}, {self._steps} steps after a reset with seed {self._seed}"
        )


def _info_of(info: Any, actor: int, count: int) -> dict[str, Any]:
    """One environment's entries. Gymnasium marks those that have `name` under `_name`."""
    if not isinstance(info, dict):
        return info[actor] or {}
    # NumPy reads another library's arrays whole. An entry of another length is about all of them.
    return {
        name: np.asarray(values)[actor]
        for name, values in info.items()
        if getattr(values, "shape", ())[:1] == (count,) and not str(name).startswith("_")
        if f"_{name}" not in info or info[f"_{name}"][actor]
    }
