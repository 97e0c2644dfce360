"""Observation codecs: an environment's observation in, a flat vector out."""

import math
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces

from genegate.errors import InputError
from genegate.policy.images import pixels_of
from genegate.policy.layers import Pixels


class ObservationCodec(Protocol):
    @property
    def space(self) -> Space[Any]: ...

    size: int
    dtype: np.dtype[Any]
    continuous: bool  # whether standardising helps
    pixels: Pixels | None  # the input layer, for an image

    def write(self, observation: Any, row: np.ndarray) -> None:
        """Copy an observation into `row` [size], so the environment may reuse its array."""

    def reads(self, space: Space[Any]) -> bool:
        """Whether observations from `space` fit this codec."""


class BoxObservations:
    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        self.size = math.prod(space.shape)
        self.pixels = pixels_of(space)
        self.continuous = self.pixels is None
        small = self.pixels is not None and space.dtype == np.uint8
        self.dtype = np.result_type(space.dtype, np.uint8 if small else np.float32)

    def write(self, observation: Any, row: np.ndarray) -> None:
        values = np.asarray(observation)
        if values.size != self.size:
            raise InputError(
                f"an observation has shape {values.shape}, but its space has {self.space.shape}"
            )
        row[...] = values if values.ndim == 1 else values.ravel()

    def reads(self, space: Space[Any]) -> bool:
        return isinstance(space, spaces.Box) and space.shape == self.space.shape


class DiscreteObservations:
    """One-hot."""

    continuous = False
    pixels: Pixels | None = None
    dtype: np.dtype[Any] = np.dtype(np.float32)

    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self.space = space
        self.size = int(space.n)
        self._start = int(space.start)

    def write(self, observation: Any, row: np.ndarray) -> None:
        index = int(observation) - self._start
        if not 0 <= index < self.size:
            raise InputError(f"the observation {observation} is outside its space, {self.space}")
        row.fill(0)
        row[index] = 1

    def reads(self, space: Space[Any]) -> bool:
        return bool(space == self.space)


def observation_codec(space: Space[Any]) -> ObservationCodec:
    if isinstance(space, spaces.Box):
        return BoxObservations(space)
    if isinstance(space, spaces.Discrete):
        return DiscreteObservations(space)
    raise InputError(
        f"observations must be Box or Discrete, not {type(space).__name__}; "
        "gymnasium.wrappers.FlattenObservation turns most spaces into a Box"
    )
