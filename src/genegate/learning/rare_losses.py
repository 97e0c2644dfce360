"""Charging rare, huge losses to the actions that risk them, at their expected value.

An update sees one rollout. A loss that comes once in a thousand steps is missing from most, and
counts for one clipped sample in the rest, so the policy would learn to take the risk. The whole
run's record shows what each action costs on average, and that is what the learner is given.
"""

from collections.abc import Callable

import numpy as np

from genegate.collect.rollout import Rollout
from genegate.networks.actions import ActionCodec
from genegate.networks.normaliser import wild
from genegate.state import Stateful, keys

_RAREST_THAT_A_ROLLOUT_SHOWS = 1 / 250  # a share of the steps
# The observations foretell the losses if one's mean before them is this many standard deviations
# out, and this many standard errors.
_TELLING, _SIGNIFICANT = 1.5, 4.0


class RareLosses(Stateful):
    """Losses that are frequent, or that the observations foretell, are left to the learner."""

    CHECKPOINT = keys(
        steps="_steps",
        largest_usual="_largest_usual",
        count="_count",
        inputs_before="_inputs_before",
        taken="_taken",
        lost="_lost",
    )

    def __init__(self, actions: ActionCodec) -> None:
        self._actions = actions
        self._steps = self._count = 0
        self._largest_usual = 0.0  # of the other rewards, in size
        self._inputs_before = np.zeros(1)  # summed over the losses
        self._taken = self._lost = np.zeros(0)  # for each option: its steps, and its losses' sum

    @property
    def pooling(self) -> bool:
        if not 0 < self._count < _RAREST_THAT_A_ROLLOUT_SHOWS * self._steps:
            return False
        shift = float(np.abs(self._inputs_before).max()) / self._count
        return shift < max(_TELLING, _SIGNIFICANT / self._count**0.5)

    def pooled(self, rollout: Rollout, normalise: Callable[[np.ndarray], np.ndarray]) -> Rollout:
        rewards, earlier_steps = rollout.rewards.ravel(), self._steps
        self._steps += len(rewards)
        sizes = np.abs(rewards)
        if not self._count and sizes.max() <= self._largest_usual:
            return rollout
        huge = wild(sizes[:, None], self._largest_usual)[:, 0]
        self._largest_usual = max(self._largest_usual, float(sizes[~huge].max(initial=0)))
        losses = np.where(huge & (rewards < 0), rewards, 0)
        if not (self._count or losses.any()):
            return rollout
        options, size = self._actions.options(rollout.raw_actions.reshape(len(rewards), -1))
        taken = np.bincount(options.ravel(), minlength=size)
        if not self._count:  # the earlier steps, which lost nothing, count as played alike
            self._taken, self._lost = taken * earlier_steps / len(rewards), np.zeros(size)
        self._taken = self._taken + taken
        self._lost = self._lost + np.bincount(options.ravel(), losses.repeat(len(options[0])), size)
        for step, actor in np.argwhere(losses.reshape(rollout.rewards.shape)):
            self._count += 1
            self._inputs_before = self._inputs_before + normalise(rollout.observations[step, actor])
        if not self.pooling:
            return rollout
        average = self._lost.sum() / self._taken.sum()
        excess = self._lost / np.maximum(self._taken, 1) - average
        expected = average + excess[options].sum(axis=1)
        return rollout._replace(
            rewards=(rewards - losses + expected).reshape(rollout.rewards.shape)
        )
