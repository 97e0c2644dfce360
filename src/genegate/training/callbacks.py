"""The user's functions, which see each row of metrics and may stop the run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from genegate.errors import InputError
from genegate.learning.learner import Metrics
from genegate.policy.policy import Policy


@dataclass(frozen=True)
class Event:
    """What a callback is given. If it returns True, the run stops, and is saved and scored."""

    steps: int
    metrics: Metrics  # the row of `metrics.csv`
    policy: Policy  # the run's best so far, which further training leaves as it is


Callback = Callable[[Event], object]


def checked_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    if not isinstance(callbacks, Iterable) or not all(map(callable, listed := [*callbacks])):
        raise InputError(f"callbacks must be a list of functions, not {callbacks!r}")
    return listed


def any_stops(callbacks: Iterable[Callback], event: Event) -> bool:
    """Call them all. Only True stops a run, as a lambda may return whatever it called."""
    answers = [callback(event) for callback in callbacks]
    return any(answer is True or answer is np.True_ for answer in answers)
