"""Walking, rebuilding and storing Gymnasium spaces, however they are nested."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from genegate.errors import InputError

Arrays = dict[str, np.ndarray]
Path = tuple[str | int, ...]

_LEAVES = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
_INSTEAD = {
    spaces.Graph: "pad it to a fixed number of nodes, and give its features and edges as a Box",
    spaces.Sequence: "pad it to a fixed length, as a Box beside a MultiBinary of what is there",
    spaces.Text: "encode it as a fixed number of tokens in a MultiDiscrete, or embed it in a Box",
}


class Leaf(NamedTuple):
    name: str  # as in observation['arm'][0]
    path: Path
    space: Any


def leaves(space: Space[Any], name: str, path: Path = ()) -> list[Leaf]:
    """The spaces of fixed size within `space`, in its own order."""
    if isinstance(space, _LEAVES):
        return [Leaf(name, path, space)]
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        advice = _INSTEAD.get(type(space), "describe it with Box, Discrete, Dict and their kin")
        raise InputError(
            f"{name} is a {type(space).__name__} space, which has no fixed size: {advice}"
        )
    found = []
    for key, child in _children(space):
        if not isinstance(key, str | int):
            raise InputError(f"{name} has the key {key!r}; keys must be text or whole numbers")
        found += leaves(child, f"{name}[{key!r}]", (*path, key))
    return found


def sized_part(space: Space[Any], name: str) -> tuple[Space[Any], list[str]]:
    """`space` without the parts of a Dict that have no fixed size, and the names of those."""
    if not isinstance(space, spaces.Dict):
        return space, []
    kept, left_out = [], []
    for key, child in space.spaces.items():
        child, inner = sized_part(child, f"{name}[{key!r}]")
        if _is_sized(child):
            kept.append((key, child))
        left_out += inner if _is_sized(child) else [f"{name}[{key!r}]"]
    return (spaces.Dict(kept), left_out) if kept and left_out else (space, [])


def _is_sized(space: Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(_is_sized(child) for _, child in _children(space))
    return isinstance(space, _LEAVES)


def _children(space: Any) -> list[tuple[Any, Space[Any]]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def nested(space: Space[Any], values: Iterator[Any]) -> Any:
    """One value for each leaf, put into the shape of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: nested(child, values) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(child, values) for child in space.spaces)
    return next(values)


def row_of(batch: Any, row: int) -> Any:
    """One environment's part of what a vector environment returned, however that is nested."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, row) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(part, row) for part in batch)
    return batch[row]


def choices(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of a Discrete, MultiDiscrete or MultiBinary: its count and first value."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2).ravel(), np.zeros(space.shape, int).ravel()
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(counts).astype(int), np.ravel(space.start).astype(int)


def describe(space: Space[Any], name: str, arrays: Arrays) -> dict[str, Any]:
    """`space` as JSON. Its arrays are added to `arrays`, under names that begin with `name`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = [
            [key, describe(child, f"{name}.{index}", arrays)]
            for index, (key, child) in enumerate(_children(space))
        ]
        return {"kind": "dict" if isinstance(space, spaces.Dict) else "tuple", "children": children}
    if isinstance(space, spaces.Box):
        arrays |= {f"{name}.low": space.low, f"{name}.high": space.high}
        return {"kind": "box"}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "multibinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.MultiDiscrete):
        arrays |= {f"{name}.nvec": space.nvec, f"{name}.start": space.start}
        return {"kind": "multidiscrete"}
    assert isinstance(space, spaces.Discrete)
    return {
        "kind": "discrete",
        "n": int(space.n),
        "start": int(space.start),
        "dtype": str(space.dtype),
    }


def build(description: dict[str, Any], name: str, arrays: Arrays) -> Space[Any]:
    """The inverse of `describe`."""
    children = [
        (key, build(child, f"{name}.{index}", arrays))
        for index, (key, child) in enumerate(description.get("children", ()))
    ]
    match description["kind"]:
        case "dict":
            return spaces.Dict(children)  # pairs, unlike a dict, keep their order
        case "tuple":
            return spaces.Tuple(child for _, child in children)
        case "box":
            low, high = arrays[f"{name}.low"], arrays[f"{name}.high"]
            return spaces.Box(low, high, dtype=low.dtype.type)
        case "multibinary":
            return spaces.MultiBinary(description["n"])
        case "multidiscrete":
            nvec = arrays[f"{name}.nvec"]
            return spaces.MultiDiscrete(nvec, nvec.dtype.type, start=arrays[f"{name}.start"])
    space = spaces.Discrete(description["n"], start=description["start"])
    space.dtype = np.dtype(description["dtype"])  # which Gymnasium 1.1 takes as no argument
    space.n, space.start = space.n.astype(space.dtype), space.start.astype(space.dtype)
    return space
