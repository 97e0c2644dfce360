"""Compiling with JAX, through a cache, and leaving the host program's JAX as it was."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from genegate.compile_cache import through_cache

# XLA stops at 256-bit vectors unless asked. Cores without wider ones ignore this.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def on_cpu() -> bool:
    # JAX would take three quarters of a GPU's memory at its first use, for two small networks.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return jax.default_backend() == "cpu"


def compile_all(
    functions: Sequence[Callable[..., Any]], *example: Any, donate: int | None = None
) -> list[Callable[..., Any]]:
    """Compile each function for arguments shaped like `example`, and for no others.

    The argument at `donate` is used up by a call, which may write its results over it.
    """
    options = _CPU_OPTIONS if on_cpu() else {}
    lowered = [jax.jit(function, donate_argnums=donate).lower(*example) for function in functions]

    def compile_lowered() -> list[Callable[..., Any]]:
        with ThreadPoolExecutor() as threads:
            return list(threads.map(lambda each: each.compile(compiler_options=options), lowered))

    return through_cache(compile_lowered)
