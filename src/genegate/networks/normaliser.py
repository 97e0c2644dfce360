"""Running means and variances that a wild reading cannot spoil, and standardising by them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genegate.networks.layers import Array
from genegate.state import Stateful, keys

CLIP = 10.0
# A feature whose spread is this small beside its mean has varied only by rounding.
_ROUNDING = 1e-12
# Readings are wild if they are few, and this many times further out than all the rest.
_WILD_GAP, _WILD_SHARE = 50, 0.1
# Mean absolute deviation, in standard deviations: 0.8 for a Gaussian, 0.6 if a tenth are wild.
_HEAVY_TAILED = 0.65


class Moments(NamedTuple):
    samples: Array
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, size: int) -> "Moments":
        """Moments that leave values as they are, and vanish in the first merge."""
        return cls(0.0, np.zeros(size), np.ones(size))

    @classmethod
    def of(cls, rows: np.ndarray, known: "Moments | None" = None) -> "Moments":
        """Wild readings count as their column's median. `known` are the moments so far."""
        mean = rows.mean(axis=0, dtype=np.float64)
        offsets = rows - mean
        variance = np.einsum("ij,ij->j", offsets, offsets) / len(rows)
        usual = known.variance if known and known.samples else np.zeros_like(variance)
        suspects = np.flatnonzero(variance > 4 * usual)
        if len(suspects):
            deviation = np.abs(offsets[:, suspects]).mean(axis=0)
            suspects = suspects[deviation < _HEAVY_TAILED * np.sqrt(variance[suspects])]
        if len(suspects):
            values = rows[:, suspects].astype(np.float64)
            median = np.median(values, axis=0)
            far = wild(np.abs(values - median), np.sqrt(usual[suspects]))
            tame, changed = np.where(far, median, values), far.any(axis=0)
            mean[suspects[changed]] = tame[:, changed].mean(axis=0)
            variance[suspects[changed]] = tame[:, changed].var(axis=0)
        return cls(float(len(rows)), mean, variance)

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        """`merge`, for many at once. A part too short to show its wild reading is itself wild."""
        samples, means, variances = map(np.array, zip(*parts, strict=True))
        median = np.median(means, axis=0)
        far = wild(np.hypot(means - median, np.sqrt(variances)), 0)
        means, variances = np.where(far, median, means), np.where(far, 0, variances)
        share = (samples / samples.sum())[:, None]
        mean = means[0] + (share * (means - means[0])).sum(axis=0)  # exact for a constant
        return cls(samples.sum(), mean, (share * (variances + (means - mean) ** 2)).sum(axis=0))

    def scale(self) -> np.ndarray:
        """What standardises each column. A constant one gets 0."""
        # No fixed epsilon, which would flatten values near 1e-6.
        spread = np.sqrt(self.variance)
        scale: np.ndarray = 1 / np.where(spread > _ROUNDING * np.abs(self.mean), spread, np.inf)
        return scale

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples together, in NumPy or JAX."""
        samples = self.samples + other.samples
        share, shift = other.samples / samples, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return Moments(samples, self.mean + share * shift, variance)


class TailAwareMoments(Stateful):
    """Moments whose variance is raised for a feature that is seldom active, as a contact force is.

    Standardised as usual, its rare values would dwarf all other inputs. A Gaussian's stays.
    """

    CHECKPOINT = keys(plain="_plain", fourth="_fourth")

    def __init__(self, start: Moments) -> None:
        self._plain, self._fourth = start, 3 * start.variance**2

    def add(self, rows: np.ndarray) -> Moments:
        known = Moments(*self._plain)
        self._plain = plain = known.merge(Moments.of(rows, known))
        squares = np.square(rows - plain.mean)
        squares[squares > _WILD_GAP**2 * plain.variance] = 0
        fourth = np.einsum("ij,ij->j", squares, squares) / len(rows)
        self._fourth = self._fourth + len(rows) / plain.samples * (fourth - self._fourth)
        widened = self._fourth / (3 * np.where(plain.variance > 0, plain.variance, np.inf))
        return plain._replace(variance=np.maximum(plain.variance, widened))


def wild(distances: np.ndarray, usual: Array) -> np.ndarray:
    """Which of `distances` [rows, columns] lie beyond a wide gap, and far beyond `usual`.

    The first departure from a constant is no gap: a rare signal looks just so.
    """
    furthest = np.sort(distances, axis=0)[-2 - int(_WILD_SHARE * len(distances)) :]
    below = np.maximum(furthest[:-1], usual)
    beyond = (furthest[1:] > _WILD_GAP * below) & (below > 0)
    far: np.ndarray = distances >= np.where(beyond, furthest[1:], np.inf).min(0, initial=np.inf)
    return far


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
        mean, scale = moments.mean, moments.scale()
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

    def offsets(self, offsets: np.ndarray, origin: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The same in single precision, in place, for some `columns` less their `origin`."""
        if self.mean is None:
            offsets += origin.astype(np.float32)
            return offsets
        highest: Array = np.broadcast_to(self.highest, columns.shape)[columns].astype(np.float32)
        if (highest == CLIP).all():
            highest = np.float32(CLIP)  # NumPy clips at one number several times as fast
        offsets -= (self.mean[columns] - origin).astype(np.float32)
        offsets *= self.scale[columns].astype(np.float32)
        clipped: np.ndarray = np.clip(offsets, -highest, highest, out=offsets)
        return clipped
