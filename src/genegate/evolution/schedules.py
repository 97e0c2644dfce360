"""Naumov and Blagov's heuristics, which multiply sigma.

Each is a function of the current loss `f` and of `progress`, their i / N.
"""

import math

import numpy as np

from genegate.errors import InputError
from genegate.settings.schedule import Schedule, parse_schedule
from genegate.state import Stateful, keys

_FLOOR = 1e-8  # h3 and h4 reach zero, where every candidate would be the centre

HEURISTICS: dict[str, Schedule] = {
    "h1": lambda f, progress: (1 + math.tanh(f / 2)) / 2,  # 1 / (1 + exp(-f)), without overflow
    "h2": lambda f, progress: math.atan(f) + math.pi / 2,
    "h3": lambda f, progress: 1 - progress,
    "h4": lambda f, progress: 1 - math.sin(10 * math.pi * progress) ** 2,
}


def schedule_of(text: str) -> Schedule:
    terms = parse_schedule(text)
    return lambda f, progress: sum(
        weight * math.prod(HEURISTICS[name](f, progress) for name in names)
        for weight, names in terms
    )


class SigmaSchedule(Stateful):
    """Follows a search's loss, and says what multiplies sigma.

    Unless `raw`, `f` is the loss in standard deviations from the mean of the first generation
    whose losses differed. On raw losses h1 and h2 saturate, and depend on the objective's units.
    """

    CHECKPOINT = keys(reference="_reference", f="_f")

    def __init__(self, schedule: str | Schedule, raw: bool) -> None:
        self._schedule = schedule if callable(schedule) else schedule_of(schedule)
        self._reference = (0.0, 1.0) if raw else None
        self._f = 0.0

    def observe(self, current: float, losses: np.ndarray) -> None:
        if self._reference is None:
            finite = losses[np.isfinite(losses)]
            if len(finite) and (span := np.ptp(finite)):
                self._reference = finite.mean(), span * (finite / span).std()
        if self._reference is not None and math.isfinite(current):
            mean, spread = self._reference
            self._f = float((current - mean) / spread)

    def multiplier(self, progress: float) -> float:
        try:
            h = float(self._schedule(self._f, progress))
        except Exception as cause:
            raise InputError.caused_by(cause, "schedule(f, progress)") from None
        if not 0 <= h < math.inf:
            raise InputError(f"the schedule returned {h}, and must be finite and not negative")
        return max(h, _FLOOR)
