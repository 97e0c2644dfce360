"""Atari's preprocessing in NumPy, so that a policy can act on the emulator's raw screens."""

from collections import deque
from functools import cache
from typing import Any

import numpy as np

_LUMINANCE = np.array([0.2989, 0.5870, 0.1140], np.float32)


@cache
def _shrinking(source: int, target: int) -> np.ndarray:
    """The matrix [target, source] that averages over the area that each new pixel covers."""
    edges, starts = np.linspace(0, source, target + 1)[:, None], np.arange(source)
    overlap = np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)
    matrix: np.ndarray = overlap.clip(0) * (target / source)
    return matrix.astype(np.float32)


def is_screen(observation: Any) -> bool:
    return bool(np.shape(observation)[1:] == (160, 3))


class Screens:
    """Turns one game's screens into stacks of `shape`, one for every `repeat` screens."""

    def __init__(self, shape: tuple[int, ...], repeat: int) -> None:
        self._stack = np.zeros(shape, np.uint8)
        self._repeat = repeat
        # The brighter of the last two, because some games draw a sprite every other frame.
        self._latest: deque[np.ndarray] = deque(maxlen=2)
        self._seen = 0

    def add(self, screen: np.ndarray) -> np.ndarray | None:
        """The new stack, or None while the last action is still to be repeated."""
        self._latest.append(np.rint(screen @ _LUMINANCE))
        self._seen += 1
        if (self._seen - 1) % self._repeat:
            return None
        grey = np.maximum.reduce(self._latest)
        rows, columns = map(_shrinking, grey.shape, self._stack.shape[1:])
        self._stack = np.roll(self._stack, -1, axis=0)
        self._stack[-1] = np.rint(rows @ grey @ columns.T)
        return self._stack
