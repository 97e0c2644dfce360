"""Action codecs: a network's outputs in, a distribution and legal actions out.

Every distribution is sampled by adding noise to the outputs: Gaussian noise to means, Gumbel
noise to logits. So a *sample* has the outputs' shape, and a horizon's noise is drawn at once.
"""

import math
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces

from genegate.errors import InputError
from genegate.policy.layers import Array

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
# Bounds this wide stand for "unbounded", as the largest float32 does in many environments.
_WIDEST_REAL_BOUNDS = 1e18


class ActionCodec(Protocol):
    @property
    def space(self) -> Space[Any]: ...

    size: int  # outputs of the network
    spreads: int  # learnt log standard deviations

    def noise(self, rng: np.random.Generator, steps: int, log_std: np.ndarray) -> np.ndarray:
        """Exploration noise [steps, size]."""

    def decode(self, samples: np.ndarray) -> Iterable[Any]:
        """An action inside the space for each row of `samples` [rows, size]."""

    def log_prob(self, xp: ModuleType, outputs: Array, log_std: Array, samples: Array) -> Array:
        """[rows], for `outputs` and `samples` [rows, size]."""

    def entropy(self, xp: ModuleType, outputs: Array, log_std: Array) -> Array:
        """The mean over rows."""


class BoxActions:
    """A diagonal Gaussian, clipped to the bounds. If `scaled`, outputs of ±1 are the bounds."""

    def __init__(self, space: spaces.Box, scaled: bool) -> None:
        self.space = space
        self.size = self.spreads = math.prod(space.shape)
        self._low, self._high = _compact(space.low), _compact(space.high)
        low, high = self._low.astype(np.float64), self._high.astype(np.float64)
        bounded = scaled & (np.maximum(-low, high) < _WIDEST_REAL_BOUNDS)
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self._centre, self._radius = np.asarray((high + low) / 2), np.asarray((high - low) / 2)
        self._stretched = bool(self._centre.any() or (self._radius != 1).any())
        self._whole = not np.issubdtype(space.dtype, np.floating)
        self._dtype, self._rows_shape = space.dtype, (-1, *space.shape)

    def noise(self, rng: np.random.Generator, steps: int, log_std: np.ndarray) -> np.ndarray:
        noise: np.ndarray = rng.standard_normal((steps, self.size), np.float32) * np.exp(log_std)
        return noise

    def decode(self, samples: np.ndarray) -> Iterable[Any]:
        if self._stretched:
            samples = samples * self._radius + self._centre
        if self._whole:
            samples = np.rint(samples)
        clipped = np.minimum(np.maximum(samples, self._low), self._high)
        actions: np.ndarray = clipped.astype(self._dtype, copy=False).reshape(self._rows_shape)
        return actions if actions.ndim > 1 else map(np.asarray, actions)

    def log_prob(self, xp: ModuleType, outputs: Array, log_std: Array, samples: Array) -> Array:
        z = (samples - outputs) * xp.exp(-log_std)
        return -(0.5 * z**2 + log_std + _LOG_SQRT_2PI).sum(axis=-1)

    def entropy(self, xp: ModuleType, outputs: Array, log_std: Array) -> Array:
        return (log_std + 0.5 + _LOG_SQRT_2PI).sum()


class DiscreteActions:
    """A categorical distribution: the action is the largest entry of the sample."""

    spreads = 0

    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self.space = space
        self.size = int(space.n)
        self._start = int(space.start)

    def noise(self, rng: np.random.Generator, steps: int, log_std: np.ndarray) -> np.ndarray:
        return rng.gumbel(size=(steps, self.size)).astype(np.float32)

    def decode(self, samples: np.ndarray) -> Iterable[Any]:
        return [self._start + index for index in samples.argmax(axis=-1).tolist()]

    def log_prob(self, xp: ModuleType, outputs: Array, log_std: Array, samples: Array) -> Array:
        chosen = samples.argmax(axis=-1, keepdims=True) == xp.arange(self.size)
        return xp.where(chosen, _log_softmax(xp, outputs), 0).sum(axis=-1)

    def entropy(self, xp: ModuleType, outputs: Array, log_std: Array) -> Array:
        log_probs = _log_softmax(xp, outputs)
        return -(xp.exp(log_probs) * log_probs).sum(axis=-1).mean()


def _compact(bound: np.ndarray) -> np.ndarray:
    """A bound as a vector or, where it is the same throughout, as a scalar, which is faster."""
    flat = bound.ravel()
    return flat[0, ...] if (flat == flat[0]).all() else flat


def _log_softmax(xp: ModuleType, logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def action_codec(space: Space[Any], scaled: bool) -> ActionCodec:
    if isinstance(space, spaces.Box):
        return BoxActions(space, scaled)
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(space)
    raise InputError(
        f"actions must be Box or Discrete, not {type(space).__name__}; "
        "a gymnasium.ActionWrapper can offer one of those in its place"
    )
