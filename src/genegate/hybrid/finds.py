"""How much reward a run has found, which says whether it still has to look for some."""

import numpy as np

from genegate.collect.rollout import Rollout
from genegate.state import Stateful, keys

_FIRST_STEPS = 512
_USUAL = 0.9  # the quantile of their rewards that a find has to beat
_ROUNDING = 1e-3  # of a typical reward
_FITS, _TRUSTED = 4, 0.7  # each fit of the prices drops the steps that the last explained worst


class Finds(Stateful):
    """A find is a step that pays more than nothing, or more than most of the run's first steps.

    So is a true ending that is worth seeking, as every step costs, or worth avoiding, as it costs
    more than any step. What a Box action costs wherever it is taken is left out, as sparing that
    leads nowhere. A dense reward gives dozens of finds at once.
    """

    CHECKPOINT = keys(count="_count", first="_first", prices="_prices", bar="_bar", floor="_floor")

    def __init__(self, box_actions: bool) -> None:
        self._box_actions = box_actions
        self._first: list[list[np.ndarray]] = []  # of each rollout, until the bar is set
        self._prices = np.zeros(0)
        self._bar: float | None = None
        self._floor = 0.0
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
            self._calibrate(*steps)
        assert self._bar is not None
        efforts, rewards, endings = steps
        net = rewards - efforts @ self._prices
        found = (net > self._bar) | (endings & ((self._bar < 0) | (net < self._floor)))
        self._count += int(found.sum())

    def _calibrate(self, efforts: np.ndarray, rewards: np.ndarray, endings: np.ndarray) -> None:
        self._prices = _prices(efforts, rewards)
        net, sizes = rewards - efforts @ self._prices, np.abs(rewards[rewards != 0])
        margin = _ROUNDING * np.median(sizes) if len(sizes) else 0
        self._bar = float(min(0, np.quantile(net, _USUAL, method="lower")) + margin)
        self._floor = float(net[~endings].min(initial=0) - margin)


def _prices(efforts: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Trimmed least squares, so that a few penalties or prizes do not pass for prices."""
    with_constant = np.column_stack([efforts, np.ones(len(efforts))])
    trusted = np.ones(len(rewards), bool)
    for _ in range(_FITS):
        fitted: np.ndarray = np.linalg.lstsq(with_constant[trusted], rewards[trusted])[0]
        errors = np.abs(rewards - with_constant @ fitted)
        trusted = errors <= np.quantile(errors, _TRUSTED)
    return fitted[:-1]
