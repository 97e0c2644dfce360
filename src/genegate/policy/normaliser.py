"""Running means and variances, and standardising by them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genegate.policy.layers import Array

CLIP = 10.0
_LOWEST, _HIGHEST = np.array(-CLIP), np.array(CLIP)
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

    Told how many `rows` every call will have, it is about twice as fast on a few.
    """

    def __init__(self, moments: Moments | None, rows: int | None = None) -> None:
        self._mean = None
        if moments is not None:
            # No fixed epsilon, which would flatten values near 1e-6. A constant feature reads 0.
            spread = np.sqrt(moments.variance)
            scale = 1 / np.where(spread > _ROUNDING * np.abs(moments.mean), spread, np.inf)
            self._mean, self._scale = (
                array if rows is None else array[None].repeat(rows, axis=0)
                for array in (moments.mean, scale)
            )

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self._mean is None:
            return observations.astype(np.float32)
        x = observations - self._mean
        x *= self._scale
        # Several times faster than np.clip on small arrays.
        inputs: np.ndarray = np.maximum(np.minimum(x, _HIGHEST, out=x), _LOWEST, out=x)
        return inputs.astype(np.float32)
