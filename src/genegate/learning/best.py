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

    Once `validate` is set, it alone decides what is held. Its episodes may be another
    environment's, so their returns are kept apart from those of challenges.
    """

    CHECKPOINT = keys(
        source="source",
        protected="protected",
        seeds="_seeds",
        returns="returns",
        validation_returns="validation_returns",
    )

    def __init__(self, held: Parameters | None) -> None:
        self.held = held  # a checkpoint keeps it as a policy of its own
        self.protected = held is not None
        self.source: Source = "init" if self.protected else "learner"
        self.returns: list[float] = []  # of the best policy, in its last challenge
        self._seeds: list[int] = []
        self.validate: Callable[[Parameters], list[float]] | None = None  # on fixed episodes
        self.validation_returns: list[float] = []  # of the held policy; empty until they are known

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
        if self.validate is not None:
            self.offer(candidate, source)
            if self.held is candidate:
                self._seeds, self.returns = seeds, returns
        elif source == "learner" and not self.protected:
            if self.held is None or sum(returns) >= sum(self.returns):
                self.held, self.source, self.returns = None, source, returns
        elif clear_gain(returns, self.returns):
            self.held, self.source, self.returns = candidate, source, returns
        return returns

    def offer(self, candidate: Parameters, source: Source) -> list[float]:
        """Hold `candidate` if it validates as well as the best policy. Return its returns."""
        assert self.validate is not None
        returns = self.validate(candidate)
        if self.held is not None:
            rival = self.validation_returns = self.validation_returns or self.validate(self.held)
            as_well = sum(returns) >= sum(rival)
            if not (clear_gain(returns, rival) if self.source == "init" else as_well):
                return returns
        self.held, self.source, self.validation_returns = candidate, source, returns
        self._seeds = []  # it has played no challenge
        return returns
