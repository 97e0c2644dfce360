"""What a checkpoint keeps of an object: plain data and arrays, never a pickle."""

from typing import Any, ClassVar

import numpy as np

State = dict[str, Any]


class Stateful:
    """Keeps the attributes that `KEPT` names.

    Those names, less a leading underscore, are part of the checkpoint's format.
    """

    KEPT: ClassVar[tuple[str, ...]] = ()

    def state(self) -> State:
        state = {}
        for name in self.KEPT:
            value = getattr(self, name)
            if isinstance(value, np.random.Generator):
                value = value.bit_generator.state
            state[name.lstrip("_")] = value.state() if isinstance(value, Stateful) else value
        return state

    def restore(self, state: State) -> None:
        """Continue from `state`, on an object that was built as the saved one was."""
        for name in self.KEPT:
            current, saved = getattr(self, name), state[name.lstrip("_")]
            if isinstance(current, np.random.Generator):
                current.bit_generator.state = saved
            elif isinstance(current, Stateful):
                current.restore(saved)
            else:
                setattr(self, name, saved)
