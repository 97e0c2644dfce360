"""The observation codec: an observation of any fixed-size space in, one flat vector out."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from genegate.errors import InputError
from genegate.networks.images import Kind, image_axes, kind_of, pixels_of
from genegate.networks.spaces import Leaf, choices, leaves, sized_part

MAX_OBSERVATION_SIZE = 2**24


class Field:
    """One leaf's columns: its values or, for Discrete and MultiDiscrete, their one-hot codes.

    They come once for each of the stacked `frames`, the oldest first.
    """

    def __init__(self, leaf: Leaf, start: int, kind: Kind, frames: int) -> None:
        self.name, self.path, self.space = leaf
        self.kind, self.pixels = kind, pixels_of(self.space, kind, frames)
        self.one_hot = isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)
        self.frame_size = math.prod(self.space.shape)
        if self.one_hot:
            self._counts, self._firsts = choices(self.space)
            self._offsets = self._counts.cumsum() - self._counts
            self.frame_size = int(self._counts.sum())
        self.size = frames * self.frame_size
        self.columns = slice(start, start + self.size)
        self.newest = slice(self.columns.stop - self.frame_size, self.columns.stop)
        self.continuous = isinstance(self.space, spaces.Box) and kind != "picture"

    def encoded(self, value: Any) -> np.ndarray:
        code = np.zeros(self.frame_size, np.float32)
        if not self.space.shape:
            index = int(value) - int(self.space.start)
            inside = 0 <= index < self.frame_size and int(value) == value
        else:
            places = np.ravel(value).astype(int) - self._firsts
            whole = places + self._firsts == np.ravel(value)
            inside = (whole & (places >= 0) & (places < self._counts)).all()
            index = places + self._offsets
        if not inside:
            raise InputError(f"{self.name} is {value}, which is outside its space, {self.space}")
        code[index] = 1
        return code

    def value_in(self, observation: Any) -> np.ndarray:
        return self.checked(self.part_of(observation))

    def batch_in(self, observations: Any) -> np.ndarray:
        """[rows, frame size], from observations that are batched as a vector environment's are."""
        values, shape = np.asarray(self.part_of(observations)), self.space.shape
        if not values.ndim or not len(values):
            raise InputError(f"{self.name} has shape {values.shape}, which is no batch of {shape}")
        if values.shape[1:] != shape or (values.dtype != self.space.dtype and self.pixels):
            values = np.array([self.checked(value) for value in values])
        if self.one_hot:
            return np.array([self.encoded(value) for value in values.reshape(-1, *shape)])
        return values.reshape(len(values), -1)

    def part_of(self, observation: Any) -> Any:
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError):
            raise InputError(f"{self.name} is in the space, but not in the observation") from None
        return observation

    def checked(self, value: Any) -> np.ndarray:
        values, space = np.asarray(value), self.space
        if values.shape != space.shape:
            ours, theirs = ([n for n in shape if n != 1] for shape in (space.shape, values.shape))
            if math.prod(ours) != values.size or (
                ours != theirs and min(map(len, (ours, theirs))) > 1
            ):
                raise InputError(
                    f"{self.name} has shape {values.shape}, but its space has {space.shape}"
                )
        if values.dtype != space.dtype and space.dtype == np.uint8 and image_axes(space):
            with np.errstate(invalid="ignore"):
                if (values.astype(np.uint8) != values).any():
                    raise InputError(
                        f"{self.name} has {values.dtype} values from {values.min():g} to "
                        f"{values.max():g}, which the dtype of its space, uint8, cannot hold"
                    )
        return values


class ObservationCodec:
    """`kinds` says how to read each leaf of the space; by default, as plain values.

    A row holds the last `frames` observations. Parts of a Dict with no fixed size are left out.
    """

    def __init__(self, space: Space[Any], kinds: Sequence[Kind] = (), frames: int = 1) -> None:
        space = sized_part(space, "observation")[0]
        self.space, self.frames = space, frames
        self.fields: list[Field] = []
        self.size = 0
        for index, leaf in enumerate(leaves(space, "observation")):
            self.fields.append(Field(leaf, self.size, kinds[index] if kinds else "values", frames))
            self.size += self.fields[-1].size
        if not 0 < self.size <= MAX_OBSERVATION_SIZE:
            raise InputError(
                f"an observation needs 1 to {MAX_OBSERVATION_SIZE:,} values, not {self.size:,}"
            )
        self.paths = [field.path for field in self.fields]
        self.images = [(f.columns.start, f.pixels) for f in self.fields if f.pixels]
        # The columns that hold a Box's values, and no pixels or one-hot codes.
        self.continuous_columns = np.concatenate(
            [np.full(f.size, f.continuous) for f in self.fields]
        )
        self.continuous = bool(self.continuous_columns.any())
        # The columns that standardising leaves alone, where it applies only to some.
        self.raw = (
            ~self.continuous_columns
            if self.continuous and not self.continuous_columns.all()
            else None
        )
        dtypes = [field.space.dtype for field in self.fields if isinstance(field.space, spaces.Box)]
        self.is_one_picture = [field.kind for field in self.fields] == ["picture"]
        small = self.is_one_picture and dtypes == [np.uint8]
        self.dtype = np.result_type(np.uint8 if small else np.float32, *dtypes)
        self._readers = [
            (f.path, f.encoded if f.one_hot else f.checked if len(f.space.shape) > 1 else None)
            for f in self.fields
        ]
        self._vector_shape = space.shape if len(space.shape or ()) == 1 else None
        # An observation of this shape, if there is one, is a row as it stands.
        plain = isinstance(space, spaces.Box) and frames == 1
        self.plain_shape = self._vector_shape if plain else None
        # Copies an observation into a row [size], so that the environment may reuse its arrays.
        self.write: Callable[[Any, np.ndarray], None]
        self.write = self._write_box if isinstance(space, spaces.Box) else self._write_fields
        if frames > 1:
            self._write_frame, self.write = self.write, self._write_stacked
            # For each column, its source: in a row followed by a new frame; in the newest frame.
            columns = np.arange(self.size + self.size // frames)
            self.shifted, self.newest = columns[: self.size].copy(), columns[: self.size].copy()
            for field in self.fields:
                self.shifted[field.columns] += field.frame_size
                new = columns[self.size + field.columns.start // frames :][: field.frame_size]
                self.shifted[field.newest] = new
                self.newest[field.columns] = np.tile(columns[field.newest], frames)

    def stacking(self, frames: int) -> "ObservationCodec":
        return ObservationCodec(self.space, [field.kind for field in self.fields], frames)

    def following(self, rows: np.ndarray, observations: Any) -> np.ndarray:
        """New rows [rows, size], once a batch of `observations` has followed `rows`."""
        parts = [field.batch_in(observations) for field in self.fields]
        for field, part in zip(self.fields, parts, strict=True):
            if len(part) != len(rows):
                raise InputError(f"{field.name} has {len(part)} rows, not {len(rows)}")
        earlier = [rows] if self.frames > 1 else []
        joined = np.concatenate([*earlier, *parts], axis=1, dtype=rows.dtype, casting="unsafe")
        return joined.take(self.shifted, axis=1) if earlier else joined

    def begin(self, rows: np.ndarray, which: Any = ...) -> None:
        """An episode's first observation also stands for the frames before it."""
        if self.frames > 1:
            rows[which] = rows[which][..., self.newest]

    def having_seen(self, rows: np.ndarray) -> "ObservationCodec":
        """The codec that suits observations like `rows`, which this one wrote."""
        kinds = [kind_of(field.space, rows[:, field.columns]) for field in self.fields]
        return ObservationCodec(self.space, kinds)

    def reads(self, space: Space[Any]) -> bool:
        """Whether observations from `space` fit. A Box may have other bounds."""
        ours, theirs = (
            {
                path: leaf.shape if isinstance(leaf, spaces.Box) else leaf
                for _, path, leaf in leaves(each, "observation")
            }
            for each in (self.space, sized_part(space, "observation")[0])
        )
        return ours == theirs

    def not_finite(self, row: np.ndarray) -> str | None:
        """Where `row` first holds NaN or infinity, in words."""
        for field in self.fields:
            values = row[field.newest]
            for at in np.flatnonzero(~np.isfinite(values))[:1]:
                index = [int(i) for i in np.unravel_index(at, field.space.shape)]
                return f"{field.name}{index or ''} is {values[at]}"
        return None

    def _write_stacked(self, observation: Any, row: np.ndarray) -> None:
        frame = np.empty(self.size // self.frames, row.dtype)
        self._write_frame(observation, frame)
        row[...] = np.concatenate([row, frame])[self.shifted]

    def _write_box(self, observation: Any, row: np.ndarray) -> None:
        values = np.asarray(observation)
        row[...] = (
            values if values.shape == self._vector_shape else self.fields[0].checked(values).ravel()
        )

    def _write_fields(self, observation: Any, row: np.ndarray) -> None:
        parts = []
        try:
            for path, encode in self._readers:
                value = observation
                for key in path:
                    value = value[key]
                parts.append(value if encode is None else encode(value))
            np.concatenate(parts, axis=None, out=row, casting="unsafe")
        except (LookupError, TypeError, ValueError):
            for field in self.fields:
                field.value_in(observation)
            raise
