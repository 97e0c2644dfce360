"""What all learners in JAX share: a device, and arrays that checkpoints keep."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from genegate.algorithms.compilation import gpu_for
from genegate.errors import InputError, RunError
from genegate.evolution.ranges import Log
from genegate.lazy import jax
from genegate.learning.learner import Learner, Metrics, RolloutSettings
from genegate.networks.layers import Array
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Fraction, Positive, ranges
from genegate.state import State

Arrays = dict[str, Any]  # trees of arrays, by their keys in a checkpoint


class CompiledSettings(RolloutSettings):
    SEARCH_SPACE = ranges(learning_rate=Log(1e-4, 1e-2), gamma=(0.9, 0.999))
    learning_rate: Positive = Field(
        default=1e-3, description="the first learning rate, which falls linearly over the budget"
    )
    gamma: Fraction = Field(default=0.995, description="the discount")
    clip_rewards: bool = Field(default=False, description="learn from each reward's sign alone")
    device: Literal["auto", "cpu", "gpu"] = Field(
        default="auto", description="where updates run; auto takes a GPU only for large networks"
    )


class CompiledLearner(Learner):
    @classmethod
    def uses_gpu(cls, spec: PolicySpec, settings: Any) -> bool:
        return gpu_for(settings.device, spec.network) is not None

    def __init__(self, spec: PolicySpec, settings: Any, start: Parameters) -> None:
        self.spec, self.settings = spec, settings
        self.device = gpu_for(settings.device, spec.network) or jax.devices("cpu")[0]
        self.arrays: Arrays = {}
        self._parameters = start
        self._metrics: dict[str, Array] = {}

    @property
    def parameters(self) -> Parameters:
        return self._parameters

    def metrics(self) -> Metrics:
        return {name: float(value) for name, value in self._metrics.items()}

    def state(self) -> State:
        leaves = {key: jax.device_get(jax.tree.leaves(tree)) for key, tree in self.arrays.items()}
        return super().state() | {"arrays": leaves, "metrics": self.metrics()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._metrics = state["metrics"]
        for key, tree in self.arrays.items():
            (fresh, structure), saved = jax.tree.flatten(tree), state["arrays"].get(key, ())
            if [*map(np.shape, fresh)] != [*map(np.shape, saved)]:
                raise InputError(
                    "the checkpoint does not fit the run's settings; were they edited?"
                )
            leaves = [np.asarray(old, new.dtype) for old, new in zip(saved, fresh, strict=True)]
            self.arrays[key] = jax.tree.unflatten(structure, leaves)


def checked_weights(weights: Array) -> np.ndarray:
    if not np.isfinite(weights := np.asarray(weights)).all():
        raise RunError("learning diverged: the weights are not finite; lower learning_rate")
    return np.asarray(weights)


def initial_optimiser_state(optimiser: Any, weights: Any, fill: float = 0) -> Any:
    """Made in NumPy, which saves compiling the optimiser's `init`."""
    shapes = jax.eval_shape(optimiser.init, weights)
    return jax.tree.map(lambda each: np.full(each.shape, fill, each.dtype), shapes)
