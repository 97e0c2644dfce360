"""What a training run shows of itself, with `progress=True`."""

import time
from collections.abc import Callable

from genegate.algorithms.registry import needing_fewer_steps
from genegate.envs.probing import EnvFacts
from genegate.runs.metrics import Record
from genegate.training.loop import Training

_SECONDS_BETWEEN_VIEWS = 1.0
_SECONDS_TO_JUDGE_THE_PACE = 1.0
_SLOW_STEP = 1e-3  # seconds


class Watcher:
    """Shows every row, and the time between rows that are far apart."""

    def __init__(self, show: Callable[[Record], None], algo: str, facts: EnvFacts) -> None:
        self._show, self._algo, self._facts = show, algo, facts
        self._due, self._judged = 0.0, False

    def __call__(self, training: Training, is_row: bool) -> None:
        note = None
        if not self._judged and training.paced_seconds >= _SECONDS_TO_JUDGE_THE_PACE:
            self._judged, note = True, self._advice(training)
        if is_row or note or time.perf_counter() >= self._due:
            self._show({**training.record(), "note": note})
            self._due = time.perf_counter() + _SECONDS_BETWEEN_VIEWS

    def _advice(self, training: Training) -> str | None:
        share = training.playing_seconds / training.paced_seconds
        step = share / training.steps_per_second
        # On images the network is much of playing, and replay would add far more than is said.
        if share <= 0.5 or step < _SLOW_STEP or self._facts.observations.images:
            return None
        other = needing_fewer_steps(self._algo, self._facts)
        return other and (
            f"The simulator takes {share:.0%} of the time, {1000 * step:,.1f} ms a step. "
            f"{other} usually needs several times fewer steps, and would add about 0.5 ms to each."
        )
