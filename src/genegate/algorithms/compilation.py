"""Choosing a device, and compiling for it while leaving the host program's JAX as it was."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from genegate.compile_cache import through_cache
from genegate.errors import InputError
from genegate.lazy import jax
from genegate.networks.network import Network

_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA stops at 256-bit vectors unless asked. Cores without wider ones ignore this.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    "gpu": {"xla_gpu_deterministic_ops": True},
}
_WEIGHTS_WORTH_A_GPU = 50_000


def gpu_for(wanted: str, network: Network) -> Any:
    """The GPU to learn on, or None. A small update takes longer to send there than to compute."""
    if wanted == "cpu" or (wanted == "auto" and network.size < _WEIGHTS_WORTH_A_GPU):
        return None
    if jax.default_backend() == "gpu":
        return jax.devices()[0]
    if wanted == "gpu":
        raise InputError("device cannot be 'gpu': JAX finds none, and needs the cuda extra to")
    return None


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

        def compile_all() -> list[Any]:
            with ThreadPoolExecutor() as threads:
                return list(threads.map(lambda one: one.compile(compiler_options=options), lowered))

        for each, executable in zip(functions, through_cache(compile_all), strict=True):
            each._by_structure[structure] = executable
