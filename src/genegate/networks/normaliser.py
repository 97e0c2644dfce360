"""Running means and variances, and standardising by them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genegate.networks.layers import Array

CLIP = 10.0
# A feature whose spread is this small beside its mean has varied only by rounding.
_ROUNDING = 1e-12


class Moments(NamedTuple):
    samples: Array
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, size: int) -> "Moments":
        """Moments that leave values as they are, and vanish in the first merge."""
        return cls(0.0, np.zeros(size), np.ones(size))

    @classmethod
    def of(cls, rows: np.ndarray) -> "Moments":
        mean = rows.mean(axis=0, dtype=np.float64)
        offsets = rows - mean
        return cls(float(len(rows)), mean, np.einsum("ij,ij->j", offsets, offsets) / len(rows))

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        """`merge`, for many at once."""
        samples, means, variances = map(np.array, zip(*parts, strict=True))
        share = (samples / samples.sum())[:, None]
        mean = means[0] + (share * (means - means[0])).sum(axis=0)  # exact for a constant
        return cls(samples.sum(), mean, (share * (variances + (means - mean) ** 2)).sum(axis=0))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples together, in NumPy or JAX."""
        samples = self.samples + other.samples
        share, shift = other.samples / samples, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return Moments(samples, self.mean + share * shift, variance)


class Normaliser:
    """Turns observation vectors into network inputs. Without moments, it only casts them.

    It leaves the `raw` columns alone. Told how many `rows` every call will have, it is about
    twice as fast on a few.
    """

    def __init__(
        self, moments: Moments | None, raw: np.ndarray | None, rows: int | None = None
    ) -> None:
        self.mean = None
        if moments is None:
            return
        # No fixed epsilon, which would flatten values near 1e-6. A constant feature reads 0.
        spread, mean = np.sqrt(moments.variance), moments.mean
        scale = 1 / np.where(spread > _ROUNDING * np.abs(mean), spread, np.inf)
        self.highest = np.array(CLIP) if raw is None else np.where(raw, np.inf, CLIP)
        self._lowest = np.asarray(-self.highest)
        if raw is not None:
            mean, scale = np.where(raw, 0, mean), np.where(raw, 1, scale)
        self.mean, self.scale = (
            array if rows is None else array[None].repeat(rows, axis=0) for array in (mean, scale)
        )

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self.mean is None:
            return observations.astype(np.float32)
        x = observations - self.mean
        x *= self.scale
        # Several times faster than np.clip on small arrays.
        inputs: np.ndarray = np.maximum(np.minimum(x, self.highest, out=x), self._lowest, out=x)
        return inputs.astype(np.float32)
