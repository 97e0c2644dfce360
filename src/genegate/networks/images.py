"""Which observations are images, and the convolutions that fit them."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from genegate.networks.layers import Conv, Pixels

Kind = Literal["values", "picture", "grid"]
Convolutions = Literal["nature", "light"]

_SHORTEST_SIDE = 4
_SHORTEST_SIDE_OF_A_GRID = 20  # a dense network learns a smaller one sooner
_PICTURE_BOUNDS = (0, 1), (-1, 1), (0, 255)
_SHARE_OF_BOUNDS_SEEN = 0.25
_MOST_CELLS = 128  # in the last convolution's output, which a dense layer has to read

_LARGE, _MIDDLING = 60, 20  # an image's shorter side

# Each plan is the convolutions as (filters, kernel, stride), and the width of the dense layer.
_Plan = tuple[list[tuple[int, int, int]], int]
_LARGE_PLANS: dict[Convolutions, _Plan] = {
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),  # Mnih and others (2015)
    # Its first kernels do not overlap, so it multiplies each pixel once, yet leaves none out.
    "light": ([(16, 6, 6), (32, 4, 2)], 256),
}
_MIDDLING_PLAN: _Plan = [(16, 4, 2), (32, 4, 2)], 256
_SMALL_PLAN: _Plan = [(16, 3, 1)], 128
_HALVING = (64, 4, 2)


def image_axes(space: Space[Any]) -> tuple[int, ...] | None:
    """The axes of the height, the width and the channels, if `space` has an image's shape.

    Its height and width are the neighbouring axes whose shorter one is longest.
    """
    if not (isinstance(space, spaces.Box) and 2 <= len(shape := space.shape) <= 4):
        return None
    rows = max(range(len(shape) - 1), key=lambda axis: sorted(shape[axis : axis + 2]))
    if min(shape[rows : rows + 2]) < _SHORTEST_SIDE:
        return None
    return rows, rows + 1, *(axis for axis in range(len(shape)) if axis not in (rows, rows + 1))


def kind_of(space: Any, seen: np.ndarray) -> Kind:
    """How to read a space, given some of its values.

    A picture is scaled by its bounds, so they must be a picture's, and the values must bear them
    out. Anything else is standardised: a large grid before convolutions, and the rest as a vector.
    """
    if (axes := image_axes(space)) is None:
        return "values"
    low, high = bounds = float(space.low.min()), float(space.high.max())
    inside = bounds in _PICTURE_BOUNDS and low <= seen.min() and seen.max() <= high
    has_channels = len(axes) > 2
    could_be_picture = has_channels or space.dtype == np.uint8 or bounds == (0, 1)
    if could_be_picture and inside and np.ptp(seen) >= _SHARE_OF_BOUNDS_SEEN * (high - low):
        return "picture"
    large = min(space.shape[axis] for axis in axes[:2]) >= _SHORTEST_SIDE_OF_A_GRID
    return "grid" if large and could_be_picture else "values"


def pixels_of(space: Any, kind: Kind, frames: int = 1) -> Pixels | None:
    """The layer that reads a picture or a grid. Stacked frames are more channels."""
    if kind == "values" or (axes := image_axes(space)) is None:
        return None
    bounds = (space.low.min(), space.high.max()) if kind == "picture" else (0, 1)
    shape = space.shape
    if frames > 1:
        height, width, *channels = (axis + 1 for axis in axes)
        shape, axes = (frames, *shape), (height, width, 0, *channels)
    return Pixels(shape, axes, *map(float, bounds))


def is_large(pixels: Pixels) -> bool:
    return min(pixels.grid[:2]) >= _LARGE


def _plan(pixels: Pixels, choice: Convolutions) -> _Plan:
    if is_large(pixels):
        return _LARGE_PLANS[choice]
    return _MIDDLING_PLAN if min(pixels.grid[:2]) >= _MIDDLING else _SMALL_PLAN


def dense_width(images: Sequence[tuple[int, Pixels]], choice: Convolutions) -> int:
    return max(_plan(pixels, choice)[1] for _, pixels in images)


def choice_that_begins_with(conv: Conv) -> Convolutions | None:
    shape = conv.filters, conv.kernel, conv.stride
    return next((name for name, (convs, _) in _LARGE_PLANS.items() if convs[0] == shape), None)


def image_layers(pixels: Pixels, choice: Convolutions) -> list[Pixels | Conv]:
    """The input layer, and convolutions that leave a dense layer a bounded number of cells."""
    layers: list[Pixels | Conv] = [pixels]
    grid, waiting = pixels.grid, list(_plan(pixels, choice)[0])
    while waiting or math.prod(grid[:2]) > _MOST_CELLS:
        conv = Conv(*grid, *(waiting.pop(0) if waiting else _HALVING))
        layers.append(conv)
        grid = conv.grid
    return layers
