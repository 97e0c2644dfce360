"""Compiling with JAX, through a cache, and leaving the host program's JAX as it was."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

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
    with _cache(), ThreadPoolExecutor() as threads:
        return list(threads.map(lambda each: each.compile(compiler_options=options), lowered))


@contextmanager
def _cache() -> Iterator[None]:
    # Whoever can write the cache can run code here, so it is the user's own and never a run's.
    folder = platformdirs.user_cache_path("genegate") / "jax"
    ours = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: getattr(jax.config, name) for name in ours}
    if before["jax_compilation_cache_dir"]:
        yield
        return
    try:
        _configure(ours)
        yield
    finally:
        _configure(before)


def _configure(options: dict[str, Any]) -> None:
    for name, value in options.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX otherwise reads these options only once
