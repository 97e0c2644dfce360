"""JAX and Optax, imported at their first use.

They take a second to import. Reading an algorithm's settings should not wait for that, and a run
spends it while its workers start.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["jax", "jnp", "optax"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        # JAX would take three quarters of a GPU's memory at its first use.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import optax
else:
    jax, jnp, optax = map(_LazyModule, ("jax", "jax.numpy", "optax"))
