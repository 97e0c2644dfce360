"""Finding out whether instances are independent, and episodes fixed by their seed."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from genegate.envs.generators import OwnGenerators
from genegate.envs.gymnasium_envs import Env, Instance
from genegate.errors import InputError
from genegate.networks.spec import PolicySpec

TRACED_STEPS = 12
_DEEPEST_ATTRIBUTE = 3
_MOST_ITEMS = 64


class Trace(NamedTuple):
    """The start of one episode, under the same random, legal actions every time."""

    rows: np.ndarray  # [steps + 1, size]: what it observed
    shown: str  # a digest of those, and of what it paid
    hidden: str  # a digest of the environment's attributes, just after its reset

    @property
    def signature(self) -> tuple[str, str]:
        return self.shown, self.hidden


def trace(env: Env, spec: PolicySpec, bystander: Env | None = None) -> Trace:
    """A `bystander` plays another episode in between."""
    instance, *others = (
        Instance(OwnGenerators(each), spec, np.float64)
        for each in (env, bystander)
        if each is not None
    )
    actions, rng = spec.actions, np.random.default_rng(0)
    instance.reset(0)
    hidden, rows, scores = repr([*_attributes(env, set())]), [instance.row.copy()], []
    for other in others:
        other.reset(1)
    for noise in actions.noise(rng, TRACED_STEPS, np.zeros(actions.log_std_size))[:, None]:
        for other in others:
            if other.step(*actions.decode(other.logit_mask - noise))[1]:
                other.reset(2)
        over = instance.step(*actions.decode(instance.logit_mask + noise))[1]
        instance.check_row()
        rows.append(instance.row.copy())
        scores.append(instance.score)
        if over:
            break
    seen = np.array(rows)
    return Trace(seen, _digest(seen.tobytes() + repr(scores).encode()), _digest(hidden.encode()))


def stands_alone(env: Env, build: Callable[[], Env], spec: PolicySpec, alone: Trace | None) -> bool:
    """Whether a second instance cannot be made, or disturbs a trace that otherwise repeats."""
    try:
        second = build()
    except Exception:
        return True
    if second.unwrapped is env.unwrapped:
        raise InputError(
            "the factory returns the same environment every time, which all actors would step at "
            "once; build a new one inside it, or pass the instance itself"
        )
    try:
        with closing(second):
            disturbed = trace(env, spec, second)
    except Exception:
        return True
    return alone is not None and disturbed.shown != alone.shown


def _attributes(value: Any, visited: set[int], depth: int = 0) -> Iterator[Any]:
    """Its numbers and the sizes of its collections, which show a cursor that a reset moves on."""
    if isinstance(value, int | float | np.number | np.bool_):
        yield value
    elif isinstance(value, np.ndarray):
        yield value.tolist() if value.size <= _MOST_ITEMS and value.dtype != object else value.shape
    elif isinstance(value, Mapping | list | tuple) and len(value) <= _MOST_ITEMS:
        yield len(value)
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if name == "env":  # a wrapper's: that is no deeper
                yield from _attributes(item, visited, depth - 1)
            elif depth < _DEEPEST_ATTRIBUTE and name not in ("_cached_spec", "spec"):
                yield from _attributes(item, visited, depth + 1)
    elif isinstance(value, Sized) and type(value).__module__ in ("builtins", "collections"):
        yield len(value)
    elif hasattr(value, "__dict__") and not callable(value) and id(value) not in visited:
        visited.add(id(value))
        yield from _attributes(dict(vars(value)), visited, depth)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
