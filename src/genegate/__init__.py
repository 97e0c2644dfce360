"""Evolutionary reinforcement learning: train control policies by gradient, evolution or both."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from genegate.errors import Error, InputError, RunError

if TYPE_CHECKING:
    from genegate.collect.episodes import Evaluation
    from genegate.evolution.ranges import Choice, Int, Log
    from genegate.evolution.strategy import Strategy
    from genegate.jobs.compare import Comparison, compare
    from genegate.jobs.evaluate import evaluate, load
    from genegate.jobs.execution import Run
    from genegate.jobs.export import export
    from genegate.jobs.minimize import minimize, strategy
    from genegate.jobs.minimum import Minimum
    from genegate.jobs.report import report
    from genegate.jobs.resume import resume
    from genegate.jobs.train import train
    from genegate.jobs.tune import Tuned, tune
    from genegate.policy.policy import Policy
    from genegate.studies.reproduce import reproduce
    from genegate.training.callbacks import Event

__version__ = "0.1.0"
__all__ = [
    "Choice",
    "Comparison",
    "Error",
    "Evaluation",
    "Event",
    "InputError",
    "Int",
    "Log",
    "Minimum",
    "Policy",
    "Run",
    "RunError",
    "Strategy",
    "Tuned",
    "compare",
    "evaluate",
    "export",
    "load",
    "minimize",
    "report",
    "reproduce",
    "resume",
    "strategy",
    "train",
    "tune",
]

# Imported on first use, so that `genegate --help` and worker processes start quickly.
_NAMES_IN = {
    "evolution.ranges": ("Choice", "Int", "Log"),
    "evolution.strategy": ("Strategy",),
    "jobs.compare": ("Comparison", "compare"),
    "jobs.report": ("report",),
    "jobs.evaluate": ("evaluate", "load"),
    "jobs.minimize": ("minimize", "strategy"),
    "jobs.minimum": ("Minimum",),
    "jobs.execution": ("Run",),
    "jobs.export": ("export",),
    "jobs.resume": ("resume",),
    "jobs.train": ("train",),
    "jobs.tune": ("Tuned", "tune"),
    "policy.policy": ("Policy",),
    "collect.episodes": ("Evaluation",),
    "studies.reproduce": ("reproduce",),
    "training.callbacks": ("Event",),
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'genegate' has no attribute {name!r}")
    return getattr(import_module(f"genegate.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
