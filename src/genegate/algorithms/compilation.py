"""Choosing a device, and compiling for it while leaving the host program's JAX as it was."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import platformdirs

from genegate.errors import InputError
from genegate.lazy import jax
from genegate.networks.network import Network

_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA stops at 256-bit vectors unless asked. Cores without wider ones ignore this.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    "gpu": {"xla_gpu_deterministic_ops": True},
}
_WEIGHTS_WORTH_A_GPU = 50_000


def device_for(wanted: str, network: Network) -> Any:
    # JAX would take three quarters of a GPU's memory at its first use.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if wanted == "auto" and network.size >= _WEIGHTS_WORTH_A_GPU:
        return jax.devices()[0]
    try:
        return jax.devices("gpu" if wanted == "gpu" else "cpu")[0]
    except RuntimeError:
        raise InputError(f"JAX finds no {wanted}; a GPU needs the cuda extra") from None


class Compiled:
    """A function, compiled at its first call for arguments of those shapes and no others.

    The argument at `donate` is used up by a call, which may write its results over it.
    """

    def __init__(
        self, function: Callable[..., Any], device: Any, donate: int | None = None
    ) -> None:
        self._function, self._device = jax.jit(function, donate_argnums=donate), device
        self._by_structure: dict[Any, Callable[..., Any]] = {}  # masks may first appear mid-run

    def __call__(self, *arguments: Any) -> Any:
        structure = jax.tree.structure(arguments)
        if structure not in self._by_structure:
            self.prepare([self], *arguments)
        return self._by_structure[structure](*arguments)

    @staticmethod
    def prepare(functions: Sequence["Compiled"], *arguments: Any) -> None:
        """Compile several functions of the same arguments side by side."""
        structure, device = jax.tree.structure(arguments), functions[0]._device
        if structure in functions[0]._by_structure:
            return
        with jax.default_device(device):
            lowered = [each._function.lower(*arguments) for each in functions]
        options = _OPTIONS.get(device.platform)
        with _cache(), ThreadPoolExecutor() as threads:
            compiled = threads.map(lambda each: each.compile(compiler_options=options), lowered)
            for each, executable in zip(functions, compiled, strict=True):
                each._by_structure[structure] = executable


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
    from jax.experimental.compilation_cache import compilation_cache

    compilation_cache.reset_cache()  # JAX otherwise reads these options only once
