"""Hindsight experience replay (Andrychowicz and others, 2017), for goal-conditioned environments.

Each episode is also remembered as if its goal had been something that it did achieve.
"""

from collections.abc import Iterator

import numpy as np

from genegate.algorithms.replay import OBSERVATION, STEP, TERMINAL, Steps
from genegate.collect.collector import Collector
from genegate.collect.rollout import Rollout
from genegate.envs.goals import ACHIEVED, DESIRED
from genegate.networks.spec import PolicySpec
from genegate.state import Stateful, keys

_GOALS_FOR_AN_EPISODE = 8  # each is reached halfway on average, so 4 steps for each real one
_LONGEST_STRETCH = 1000  # steps, after which an episode that goes on is relabelled as far as it is


class Hindsight(Stateful):
    CHECKPOINT = keys(unfinished="_unfinished")

    def __init__(self, spec: PolicySpec, actors: int, rng: np.random.Generator) -> None:
        self._fields = {field.path: field for field in spec.observations.fields}
        self._frames, self._rng = spec.observations.frames, rng
        self._unfinished: list[Steps | None] = [None] * actors  # each actor's episode so far
        self._collector: Collector | None = None

    def attach(self, collector: Collector) -> None:
        self._collector = collector if collector.facts.goal_conditioned else None

    def relabelled(self, rollout: Rollout, steps: Steps) -> Iterator[Steps]:
        """New versions of the episodes that ended in `rollout`, whose rows are `steps`."""
        if self._collector is None:
            return
        ends = np.flatnonzero(steps.kinds != STEP) + 1
        pieces = iter(zip([0, *ends], ends, strict=False))
        for actor, earlier in enumerate(self._unfinished):
            for finished in [True] * sum(end.actor == actor for end in rollout.ends) + [False]:
                rows = slice(*next(pieces))
                episode = _joined(earlier, Steps(*(array[rows] for array in steps)))
                earlier = None if finished or len(episode.kinds) > _LONGEST_STRETCH else episode
                if earlier is None and len(episode.kinds) > 1:
                    yield from self._with_other_goals(episode)
            self._unfinished[actor] = earlier

    def _with_other_goals(self, episode: Steps) -> Iterator[Steps]:
        """Only the goal's part of a reward changes, so a cost of effort stays."""
        assert self._collector is not None
        desired = self._fields[DESIRED,]
        achieved = episode.observations[1:, self._fields[ACHIEVED,].newest]
        lengths = self._rng.integers(len(achieved), size=_GOALS_FOR_AN_EPISODE) + 1
        goals = [
            episode.observations[:-1, desired.newest],
            *(achieved[[n - 1] * n] for n in lengths),
        ]
        reached = np.concatenate([achieved[: len(each)] for each in goals])
        outcomes = self._collector.goal_outcomes(reached, np.concatenate(goals))
        real, *others = np.split(outcomes, np.cumsum([len(each) for each in goals])[:-1])
        for length, (rewards, terminated) in zip(lengths, (each.T for each in others), strict=True):
            steps = Steps(*(array[: length + 1].copy() for array in episode))
            steps.observations[:, desired.columns] = np.tile(achieved[length - 1], self._frames)
            steps.rewards[:-1] += rewards - real[:length, 0]
            steps.kinds[:] = [*np.where(terminated, TERMINAL, STEP), OBSERVATION]
            steps.rewards[-1] = 0
            yield steps


def _joined(earlier: Steps | None, later: Steps) -> Steps:
    """A resumed actor may have begun afresh, and then its earlier steps lead nowhere."""
    if earlier is None or not np.array_equal(earlier[0][-1], later.observations[0]):
        return later
    return Steps(*(np.concatenate([a[:-1], b]) for a, b in zip(earlier, later, strict=True)))
