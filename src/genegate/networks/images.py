"""Which observations are images, and the convolutions that fit them."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from genegate.networks.layers import Conv, Pixels

_SHORTEST_SIDE = 4
_MOST_CELLS = 128  # in the last convolution's output, which a dense layer has to read

# By the image's shorter side: the convolutions as (filters, kernel, stride), and the width of
# the dense layer after them. The first is the network of Mnih and others (2015).
_PLANS = (
    (60, [(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),
    (20, [(16, 4, 2), (32, 4, 2)], 256),
    (0, [(16, 3, 1)], 128),
)
_HALVING = (64, 4, 2)


def pixels_of(space: Space[Any]) -> Pixels | None:
    """The input layer for an image space, or None for any other.

    An image is a bounded Box of 3 or 4 axes, or of 2 if it is uint8 or runs from 0 to 1. Its
    height and width are the neighbouring axes whose shorter one is longest; the rest are channels.
    """
    if not (isinstance(space, spaces.Box) and 2 <= len(space.shape) <= 4 and space.is_bounded()):
        return None
    shape, low, high = space.shape, float(space.low.min()), float(space.high.max())
    if len(shape) == 2 and space.dtype != np.uint8 and (low, high) != (0, 1):
        return None
    rows = max(range(len(shape) - 1), key=lambda axis: sorted(shape[axis : axis + 2]))
    if min(shape[rows : rows + 2]) < _SHORTEST_SIDE or not 0 < high - low <= 2**16:
        return None
    others = (axis for axis in range(len(shape)) if axis not in (rows, rows + 1))
    return Pixels(shape, (rows, rows + 1, *others), low, high)


def _plan(pixels: Pixels) -> tuple[list[tuple[int, int, int]], int]:
    side = min(pixels.grid[:2])
    return next((convs, width) for least, convs, width in _PLANS if side >= least)


def dense_width(pixels: Pixels) -> int:
    return _plan(pixels)[1]


def convolutions(pixels: Pixels) -> list[Pixels | Conv]:
    """The input layer, and convolutions that leave a dense layer a bounded number of cells."""
    layers: list[Pixels | Conv] = [pixels]
    grid, waiting = pixels.grid, list(_plan(pixels)[0])
    while waiting or math.prod(grid[:2]) > _MOST_CELLS:
        conv = Conv(*grid, *(waiting.pop(0) if waiting else _HALVING))
        layers.append(conv)
        grid = conv.grid
    return layers
