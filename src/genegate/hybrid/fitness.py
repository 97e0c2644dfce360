"""One generation's scores: each chromosome's fitness, and how much of it may be luck."""

from collections.abc import Iterator, Sequence

import numpy as np

from genegate.envs.vector import EpisodeEnd
from genegate.state import Stateful, keys

_ELITE_SCORES_KEPT = 16


class FitnessTable(Stateful):
    """Chromosomes play in heats, as many at a time as there are actors.

    An episode counts only if it both began and ended in the heat.
    """

    CHECKPOINT = keys(
        heat="_heat",
        steps="steps",
        scores="_scores",
        rewards="_rewards",
        episodes_touched="_episodes_touched",
        elite_scores="_elite_scores",
    )

    def __init__(self, chromosomes: int, actors: int) -> None:
        self._actors = actors
        self._heat = self.steps = 0  # the steps are each actor's, in this heat
        self._scores: list[list[float]] = [[] for _ in range(chromosomes)]
        self._rewards = np.zeros(chromosomes)
        self._episodes_touched = np.ones(chromosomes)
        self._elite_scores: list[float] = []  # the last of the elite phase

    @property
    def playing(self) -> slice:
        return slice(self._heat * self._actors, (self._heat + 1) * self._actors)

    @property
    def episodes(self) -> int:
        """How many every chromosome of this heat has finished."""
        return min(map(len, self._scores[self.playing]))

    def record_elite(self, ends: Sequence[EpisodeEnd], steps_before: int) -> None:
        scores = [end.score for end in _begun_within(ends, steps_before)]
        self._elite_scores = (self._elite_scores + scores)[-_ELITE_SCORES_KEPT:]

    def record(self, rewards: np.ndarray, ends: Sequence[EpisodeEnd]) -> None:
        first = self.playing.start
        for end in _begun_within(ends, self.steps):
            self._scores[first + end.actor].append(end.score)
        for end in ends:
            self._episodes_touched[first + end.actor] += 1
        self._rewards[self.playing] += rewards.sum(axis=0)
        self.steps += len(rewards)

    def next_heat(self) -> bool:
        """Returns whether there is one."""
        self._heat, self.steps = self._heat + 1, 0
        return self._heat * self._actors < len(self._scores)

    def fitness(self, wanted: int) -> np.ndarray:
        """The mean score over the same number of episodes for each chromosome.

        If one has finished none, all are judged on their reward for each episode that they
        touched, whole or not.
        """
        count = min(wanted, *map(len, self._scores))
        if count == 0:
            return self._rewards / self._episodes_touched
        return np.array([np.mean(scores[:count]) for scores in self._scores])

    def noise(self, wanted: int) -> float:
        """The standard error of the difference between two chromosomes' fitness.

        One episode each shows nothing of luck, so that is then read from the elite's own
        episodes or, failing those, from the spread of all but the best chromosome.
        """
        count = min(wanted, *map(len, self._scores))
        if count > 1:
            variance = np.mean([np.var(scores[:count], ddof=1) for scores in self._scores]) / count
        elif count == 1 and len(self._elite_scores) > 2:
            variance = np.var(self._elite_scores, ddof=1)
        else:
            others = np.sort(self.fitness(wanted))[:-1]
            variance = others.var(ddof=min(1, len(others) - 1))
        return float(np.sqrt(2 * variance))


def began_within(end: EpisodeEnd, steps_before: int) -> bool:
    """Whether its episode began in its rollout, or in the `steps_before` that."""
    return end.length <= steps_before + end.step + 1


def _begun_within(ends: Sequence[EpisodeEnd], steps_before: int) -> Iterator[EpisodeEnd]:
    return (end for end in ends if began_within(end, steps_before))
