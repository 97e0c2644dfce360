"""How much reward a run has found, which says whether it still has to look for some."""

import numpy as np

from genegate.collect.rollout import Rollout
from genegate.state import Stateful, keys

_FIRST_STEPS = 512
_USUAL = 0.9  # the quantile of their rewards that a find has to beat
_ROUNDING = 1e-3  # of the largest of those rewards


class Finds(Stateful):
    """A find is a step that pays more than nothing, or more than most of the run's first steps.

    Where every step costs, a true ending is one too. What a Box action costs wherever it is taken
    is left out, as sparing that leads nowhere. A dense reward gives dozens of finds at once.
    """

    CHECKPOINT = keys(count="_count", first="_first", prices="_prices", bar="_bar")

    def __init__(self, box_actions: bool) -> None:
        self._box_actions = box_actions
        self._first: list[list[np.ndarray]] = []  # of each rollout, until the bar is set
        self._prices = np.zeros(0)
        self._bar: float | None = None
        self._count = 0

    @property
    def count(self) -> int | None:
        """None until it has seen enough steps to tell."""
        return None if self._bar is None else self._count

    def add(self, rollout: Rollout) -> None:
        real = np.ones_like(rollout.lost_lives) if rollout.idle is None else ~rollout.idle
        actions = rollout.raw_actions[real][:, : None if self._box_actions else 0].astype(float)
        efforts = np.hstack([actions, np.abs(actions), actions**2])
        steps = [efforts, rollout.rewards[real], rollout.flags()[0][real]]
        if self._bar is None:
            self._first.append(steps)
            if sum(len(each[0]) for each in self._first) < _FIRST_STEPS:
                return
            steps, self._first = [*map(np.concatenate, zip(*self._first, strict=True))], []
            self._bar = self._first_bar(*steps[:2])
        efforts, rewards, endings = steps
        found = (rewards - efforts @ self._prices > self._bar) | (endings & (self._bar < 0))
        self._count += int(found.sum())

    def _first_bar(self, efforts: np.ndarray, rewards: np.ndarray) -> float:
        self._prices = np.linalg.lstsq(efforts - efforts.mean(axis=0), rewards - rewards.mean())[0]
        usual = np.quantile(rewards - efforts @ self._prices, _USUAL, method="lower")
        return float(min(0, usual) + _ROUNDING * np.abs(rewards).max())
