"""The keeper of a run's best policy."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from genegate.networks.spec import Parameters
from genegate.state import Stateful, keys

Source = Literal["init", "learner", "evolution"]
Play = Callable[[Parameters, list[int]], list[float]]  # the return of each seed's episode


def clear_gain(returns: Sequence[float], rival: Sequence[float]) -> bool:
    """Whether the mean gain over a rival, on the same episodes, exceeds its standard error."""
    gains = np.subtract(returns, rival)
    return bool(gains.mean() > gains.std() / np.sqrt(max(1, len(gains) - 1)))


class BestPolicy(Stateful):
    """A run's policy is the learner's latest, unless this holds one that has done better.

    A held policy gives way only to a clear gain, with one exception. A run that began from no
    saved policy has nothing to protect, so there its learner takes over again by doing as well.
    """

    CHECKPOINT = keys(source="source", protected="protected", seeds="_seeds", returns="returns")

    def __init__(self, held: Parameters | None) -> None:
        self.held = held  # a checkpoint keeps it as a policy of its own
        self.protected = held is not None
        self.source: Source = "init" if self.protected else "learner"
        self.returns: list[float] = []  # of the best policy, in its last challenge
        self._seeds: list[int] = []

    def of(self, latest: Parameters) -> Parameters:
        return self.held or latest

    def challenge(
        self, candidate: Parameters, source: Source, seeds: list[int], play: Play
    ) -> list[float]:
        """Let `candidate` replace the best policy if it wins on `seeds`. Return its returns.

        If no policy is held, the learner's latest must have been the last to challenge on them.
        """
        returns = play(candidate, seeds)
        if self.held is not None and seeds != self._seeds:
            self.returns = play(self.held, seeds)
        self._seeds = seeds
        if source == "learner" and not self.protected:
            if self.held is None or sum(returns) >= sum(self.returns):
                self.held, self.source, self.returns = None, source, returns
        elif clear_gain(returns, self.returns):
            self.held, self.source, self.returns = candidate, source, returns
        return returns
