"""Evolutionary reinforcement learning: train control policies by gradient, evolution or both."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from genegate.errors import Error, InputError, RunError

if TYPE_CHECKING:
    from genegate.jobs.evaluate import evaluate, load
    from genegate.jobs.train import Run, train
    from genegate.policy.policy import Policy
    from genegate.rollout.episodes import Evaluation

__version__ = "0.1.0"
__all__ = [
    "Error",
    "Evaluation",
    "InputError",
    "Policy",
    "Run",
    "RunError",
    "evaluate",
    "load",
    "train",
]

# Imported on first use, so that `genegate --help` and worker processes start quickly.
_MODULE_OF = {
    "Evaluation": "rollout.episodes",
    "Policy": "policy.policy",
    "Run": "jobs.train",
    "evaluate": "jobs.evaluate",
    "load": "jobs.evaluate",
    "train": "jobs.train",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'genegate' has no attribute {name!r}")
    return getattr(import_module(f"genegate.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
