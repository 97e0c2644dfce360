"""A generation's candidates, in forms that are cheap to send to a worker."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

# Seeding a generator costs as much as drawing this many numbers, so short rows share one.
_NUMBERS_FOR_EACH_SEED = 4096


class Population(Protocol):
    def __len__(self) -> int: ...

    def part(self, rows: slice) -> "Population": ...

    def vectors(self) -> np.ndarray:
        """A new array [candidates, dimensions]."""


@dataclass(frozen=True)
class Listed:
    """Candidates spelt out."""

    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, rows: slice) -> "Listed":
        return Listed(self.rows[rows])

    def vectors(self) -> np.ndarray:
        return self.rows.copy()


@dataclass(frozen=True)
class Perturbed:
    """Candidate k is `centre + sigma * signs[k] * noise(seed, directions[k])`.

    A sign of 0 gives the centre itself. Only the seed travels; the receiver draws the noise.
    """

    centre: np.ndarray
    sigma: float
    seed: int
    directions: np.ndarray  # ascending
    signs: np.ndarray

    @classmethod
    def draw(
        cls, centre: np.ndarray, sigma: float, seed: int, size: int, mirrored: bool, centred: bool
    ) -> "Perturbed":
        """`size` candidates, in pairs of opposites if `mirrored`, after the centre if `centred`."""
        return cls(centre, sigma, seed, *_layout(size, mirrored, centred))

    def __len__(self) -> int:
        return len(self.signs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Perturbed, (self.centre, self.sigma, self.seed, self.directions, self.signs)

    def part(self, rows: slice) -> "Perturbed":
        return Perturbed(
            self.centre, self.sigma, self.seed, self.directions[rows], self.signs[rows]
        )

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each candidate's offset from the centre, in sigmas."""
        dimensions = len(self.centre)
        block = max(1, _NUMBERS_FOR_EACH_SEED // dimensions)
        first, last = self.directions[0] // block * block, self.directions[-1]
        noise = np.empty((last + 1 - first, dimensions), np.float32)
        for start in range(0, len(noise), block):
            rng = np.random.default_rng([self.seed, first + start])
            rng.standard_normal(out=noise[start : start + block], dtype=np.float32)
        offsets: np.ndarray = noise[self.directions - first]
        offsets *= self.signs[:, None]
        return offsets

    def vectors(self) -> np.ndarray:
        vectors: np.ndarray = np.multiply(self.offsets, self.sigma, dtype=np.float64)
        vectors += self.centre
        return vectors


@lru_cache(maxsize=4)
def _layout(size: int, mirrored: bool, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """The directions and signs, which every generation shares."""
    index = np.arange(-centred, size)
    directions, signs = (index // 2, 1 - index % 2 * 2) if mirrored else (index, 1)
    return directions.clip(0), (signs * (index >= 0)).astype(np.int8)
