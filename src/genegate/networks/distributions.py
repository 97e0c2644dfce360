"""The distribution of one leaf of an action space.

Each is sampled by adding noise to the network's outputs: Gaussian noise to means, Gumbel noise
to logits. That sum is the *raw action*, and a whole rollout's noise can be drawn at once.
"""

import math
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from genegate.errors import InputError
from genegate.networks.layers import Array
from genegate.networks.spaces import choices

MAX_OUTPUTS = 2**20
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
# Bounds this wide stand for "unbounded", as the largest float32 does in many environments.
_WIDEST_REAL_BOUND = 1e18
_NO_OPTION = np.float32(-2e30)  # below even a masked one


class Gaussian:
    """Diagonal, and clipped to a Box. If `scaled`, outputs of -1 and 1 are the bounds."""

    def __init__(self, space: spaces.Box, scaled: bool) -> None:
        self.size = self.log_std_size = math.prod(space.shape)
        self.low, self.high = _compact(space.low), _compact(space.high)
        low, high = self.low.astype(np.float64), self.high.astype(np.float64)
        has_low, has_high = (scaled & (np.abs(end) < _WIDEST_REAL_BOUND) for end in (low, high))
        # With one bound, outputs start beside it, where they are not all clipped.
        low = np.where(has_low, low, np.where(has_high, high - 2, -1))
        high = np.where(has_high, high, low + 2)
        self.centre, self.radius = np.asarray((high + low) / 2), np.asarray((high - low) / 2)
        ends = self.centre - self.radius, self.centre + self.radius
        self.spans_its_bounds = np.allclose(ends[0], self.low) and np.allclose(ends[1], self.high)
        self.whole = not np.issubdtype(space.dtype, np.floating)
        self._stretched = bool(self.centre.any() or (self.radius != 1).any())
        self._dtype, self._rows_shape = space.dtype, (-1, *space.shape)

    def noise(self, rng: np.random.Generator, steps: int, log_std: np.ndarray) -> np.ndarray:
        noise: np.ndarray = rng.standard_normal((steps, self.size), np.float32) * np.exp(log_std)
        return noise

    def decode(self, raw_actions: np.ndarray) -> Iterable[Any]:
        actions = self.batch(raw_actions)
        return actions if actions.ndim > 1 else map(np.asarray, actions)

    def batch(self, raw_actions: np.ndarray) -> np.ndarray:
        if self._stretched:
            raw_actions = raw_actions * self.radius + self.centre
        if self.whole:
            raw_actions = np.rint(raw_actions)
        clipped = np.minimum(np.maximum(raw_actions, self.low), self.high)
        actions: np.ndarray = clipped.astype(self._dtype, copy=False).reshape(self._rows_shape)
        return actions

    def options(self, raw_actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.digitize(raw_actions, [-1 / 3, 1 / 3]), np.full(self.size, 3)

    def log_prob(self, xp: ModuleType, outputs: Array, log_std: Array, raw_actions: Array) -> Array:
        z = (raw_actions - outputs) * xp.exp(-log_std)
        return -(0.5 * z**2 + log_std + _LOG_SQRT_2PI).sum(axis=-1)

    def entropy(self, xp: ModuleType, outputs: Array, log_std: Array) -> Array:
        return (log_std + 0.5 + _LOG_SQRT_2PI).sum()


class Categoricals:
    """A choice for each entry of a MultiDiscrete or MultiBinary: its largest raw option."""

    log_std_size = 0

    def __init__(self, space: Any) -> None:
        self.counts, self.firsts = choices(space)
        self.size = int(self.counts.sum())
        if (padded := len(self.counts) * int(self.counts.max())) > 16 * MAX_OUTPUTS:
            raise InputError(f"actions need 1 to {MAX_OUTPUTS:,} outputs, not {padded:,}")
        self._dtype, self._rows_shape = space.dtype, (-1, *space.shape)
        options = np.arange(self.counts.max())
        # [choices, options]: each option's column, and what rules out those that are padding.
        exists = options < self.counts[:, None]
        self.columns = np.where(exists, (self.counts.cumsum() - self.counts)[:, None] + options, 0)
        self.padding = np.where(exists, np.float32(0), _NO_OPTION)

    def noise(self, rng: np.random.Generator, steps: int, log_std: np.ndarray) -> np.ndarray:
        return rng.gumbel(size=(steps, self.size)).astype(np.float32)

    def decode(self, raw_actions: np.ndarray) -> Iterable[Any]:
        return self.batch(raw_actions)

    def batch(self, raw_actions: np.ndarray) -> np.ndarray:
        chosen = self._by_choice(raw_actions).argmax(axis=-1) + self.firsts
        actions: np.ndarray = chosen.astype(self._dtype).reshape(self._rows_shape)
        return actions

    def options(self, raw_actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chosen = self._by_choice(raw_actions).argmax(axis=-1)
        return chosen.reshape(len(raw_actions), -1), self.counts

    def chosen(self, xp: ModuleType, values: Array, preferences: Array) -> Array:
        """[rows, choices]: the value of the option that each choice prefers."""
        preferences = self._by_choice(preferences)
        best = preferences.argmax(axis=-1, keepdims=True) == xp.arange(preferences.shape[-1])
        return xp.where(best, self._by_choice(values), 0).sum(axis=-1).reshape(len(values), -1)

    def log_prob(self, xp: ModuleType, outputs: Array, log_std: Array, raw_actions: Array) -> Array:
        raw_actions, log_probs = (
            self._by_choice(raw_actions),
            _log_softmax(xp, self._by_choice(outputs)),
        )
        chosen = raw_actions.argmax(axis=-1, keepdims=True) == xp.arange(raw_actions.shape[-1])
        return xp.where(chosen, log_probs, 0).reshape(len(outputs), -1).sum(axis=-1)

    def entropy(self, xp: ModuleType, outputs: Array, log_std: Array) -> Array:
        log_probs = _log_softmax(xp, self._by_choice(outputs))
        return -(xp.exp(log_probs) * log_probs).reshape(len(outputs), -1).sum(axis=-1).mean()

    def _by_choice(self, values: Array) -> Array:
        return values[:, self.columns] + self.padding


class Categorical(Categoricals):
    """A Discrete: one choice, which needs no regrouping, and is a plain int."""

    def decode(self, raw_actions: np.ndarray) -> Iterable[Any]:
        first, indices = self.firsts.item(), raw_actions.argmax(axis=-1).tolist()
        return [first + index for index in indices] if first else [*indices]

    def _by_choice(self, values: Array) -> Array:
        return values


def _compact(bound: np.ndarray) -> np.ndarray:
    """A bound as a vector or, where it is the same throughout, as a scalar, which is faster."""
    flat = bound.ravel()
    return flat[0, ...] if len(flat) and (flat == flat[0]).all() else flat


def _log_softmax(xp: ModuleType, logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))
