"""JAX's compilation cache: bounded, self-repairing, and switched on only while we compile."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from genegate.lazy import jax

Compiled = TypeVar("Compiled")

MOST_BYTES = 256 * 2**20
_lock = threading.Lock()  # JAX's options are the whole process's


def through_cache(compile_: Callable[[], Compiled]) -> Compiled:
    """Call `compile_`, again if the cache fails it. A host program's own cache is used as it is."""
    with _lock:
        if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
            # Whoever can write the cache can run code here, so it is the user's, never a run's.
            folder = platformdirs.user_cache_path("genegate") / "jax"
            # JAX never replaces a damaged entry, and its error does not say which one it is.
            with suppress(Exception), _cache_in(folder):
                return compile_()
            with suppress(Exception), _cache_in(folder):
                for entry in folder.glob("[!.]*"):  # all but the lock
                    entry.unlink(missing_ok=True)
                return compile_()
        # The disk is full or read-only, or the error is not the cache's and is now raised.
        return compile_()


@contextmanager
def _cache_in(folder: Path) -> Iterator[None]:
    ours = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": MOST_BYTES,  # which also makes JAX lock the folder
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_raise_persistent_cache_errors": True,
    }
    before = {name: getattr(jax.config, name) for name in ours}
    try:
        _configure(ours)
        yield
    finally:
        _configure(before)


def _configure(options: dict[str, Any]) -> None:
    from jax.experimental.compilation_cache import compilation_cache

    for name, value in options.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX otherwise reads these options only once
