"""The global generators of `numpy.random` and `random`, which some environments draw from."""

import random
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

NUMPY, PYTHON = BOTH = "numpy", "python"
GlobalState = dict[str, Any]


def global_state() -> GlobalState:
    return {NUMPY: np.random.get_state(legacy=False), PYTHON: random.getstate()}  # noqa: NPY002


def used_since(state: GlobalState) -> set[str]:
    now = global_state()
    used = {NUMPY: _as_bytes(now[NUMPY]) != _as_bytes(state[NUMPY])}
    used[PYTHON] = now[PYTHON] != state[PYTHON]
    return {name for name in BOTH if used[name]}


def _as_bytes(numpy_state: dict[str, Any]) -> list[Any]:
    values = numpy_state["has_gauss"], *numpy_state["state"].values()
    return [value.tobytes() if isinstance(value, np.ndarray) else value for value in values]


@contextmanager
def borrowed(start: GlobalState | None = None) -> Iterator[None]:
    """Leave the global generators as they were found. Within, they go on from `start`."""
    before = global_state()
    try:
        if start is not None:
            put(start)
        yield
    finally:
        put(before)


def seed_globals(seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


def put(state: GlobalState) -> None:
    if state[NUMPY]["bit_generator"] == type(get_bit_generator()).__name__:
        np.random.set_state(state[NUMPY])  # noqa: NPY002
    random.setstate(state[PYTHON])


class OwnGenerators(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives an environment its own copy of the global generators, seeded with each episode.

    `seed` is that of the episode under way, which must not have drawn from them yet.
    """

    def __init__(self, env: Any, names: Collection[str] = BOTH, seed: int = 0) -> None:
        super().__init__(env)
        self._names = names
        self._seed(seed)

    def _seed(self, seed: int | None) -> None:
        self._numpy, self._python = np.random.MT19937(seed), random.Random(seed).getstate()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._seed(seed)
        return self._swapped(self.env.reset, seed=seed)

    def step(self, action: Any) -> Any:
        return self._swapped(self.env.step, action)

    def _swapped(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        host_numpy = get_bit_generator()
        set_bit_generator(self._numpy)
        # Python's can only be copied, which takes many times as long.
        if host_python := PYTHON in self._names and random.getstate():
            random.setstate(self._python)
        try:
            return method(*arguments, **keywords)
        finally:
            set_bit_generator(host_numpy)
            if host_python:
                self._python = random.getstate()
                random.setstate(host_python)
