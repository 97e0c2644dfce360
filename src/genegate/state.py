"""What a checkpoint keeps of an object: plain data and arrays, never a pickle."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

State = dict[str, Any]


@dataclass(frozen=True)
class Ring:
    """Bytes [capacity, width] that are only ever added to, so that saving them is an append.

    Row n of the `added` so far lies at n % capacity.
    """

    rows: np.ndarray
    added: int
    outdated: bool = False  # whether its rows are of an environment that has since changed


def with_rings_outdated(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: with_rings_outdated(value) for key, value in state.items()}
    return replace(state, outdated=True) if isinstance(state, Ring) else state


def keys(**attribute_by_key: str) -> Mapping[str, str]:
    """Declares a checkpoint's keys. They are part of its format; the attributes' names are not."""
    return attribute_by_key


class Stateful:
    """Saves and restores the attributes that `CHECKPOINT` declares."""

    CHECKPOINT: ClassVar[Mapping[str, str]] = {}

    def state(self) -> State:
        state = {}
        for key, attribute in self.CHECKPOINT.items():
            value = getattr(self, attribute)
            if isinstance(value, np.random.Generator):
                value = value.bit_generator.state
            state[key] = value.state() if isinstance(value, Stateful) else value
        return state

    def restore(self, state: State) -> None:
        """Continue from `state`, on an object that was built as the saved one was."""
        for key, attribute in self.CHECKPOINT.items():
            current = getattr(self, attribute)
            if isinstance(current, np.random.Generator):
                current.bit_generator.state = state[key]
            elif isinstance(current, Stateful):
                current.restore(state[key])
            else:
                setattr(self, attribute, state[key])
