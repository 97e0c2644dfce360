"""Whether a learner has stalled, read from the episodes that it plays anyway."""

import statistics
from typing import NamedTuple

from genegate.state import Stateful, keys


class Stall(NamedTuple):
    """When a learner counts as stalled."""

    fewest_windows: int = 4
    later_gain: float = 0.25  # that of the later half of the windows, as a share of the whole


class Plateau(Stateful):
    """The mean score in each `window` of steps. A window lasts until it has an episode."""

    CHECKPOINT = keys(
        means="means",
        episode_length="episode_length",
        first_score="first_score",
        steps="_steps",
        sum="_sum",
        episodes="_episodes",
    )

    def __init__(self, window: int, stall: Stall) -> None:
        self._window, self._stall = window, stall
        self.means: list[float] = []
        self.episode_length = 0.0
        self.first_score = 0.0  # the mean of the first episodes
        self._steps, self._sum, self._episodes = 0, 0.0, 0

    def record(self, steps: int, scores: list[float]) -> bool:
        """Returns whether that closed a window."""
        if scores and not (self.means or self._episodes):
            self.first_score = statistics.fmean(scores)
        self._steps += steps
        self._sum += sum(scores)
        self._episodes += len(scores)
        if self._steps < self._window or not self._episodes:
            return False
        self.means.append(self._sum / self._episodes)
        self.episode_length = self._steps / self._episodes
        self._steps, self._sum, self._episodes = 0, 0.0, 0
        return True

    def stalled(self, best: float | None = None) -> bool:
        """`best`: a higher score than its own that the run has reached."""
        if len(self.means) < self._stall.fewest_windows:
            return False
        later_gain = self.means[-1] - self.means[(len(self.means) - 1) // 2]
        whole_gain = (self.means[-1] if best is None else best) - self.first_score
        return later_gain <= self._stall.later_gain * abs(whole_gain)
