"""Where a policy plays: environments spread over workers, behind one object."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from genegate.policy.policy import Blueprint, Parameters
from genegate.rollout.environments import Env, EnvSource
from genegate.rollout.episodes import LONGEST_EPISODE, Episode, EpisodePlayer, Evaluation
from genegate.rollout.horizons import Actors, Horizon
from genegate.streams import episode_seeds
from genegate.workers.pool import Pool, shares


class _Player:
    """What each worker holds. Whole episodes have their own environments, apart from training."""

    def __init__(self, build: Callable[[], Env], blueprint: Blueprint, limit: int | None) -> None:
        self._new_actors = partial(Actors, build, blueprint)
        self._actors: Actors | None = None
        self._episodes = EpisodePlayer(build, blueprint, limit)

    def seat(self, seed: int, indices: range) -> None:
        self._actors = self._new_actors(seed, indices)

    def horizon(self, parameters: Parameters, steps: int) -> Horizon:
        assert self._actors is not None
        return self._actors.play(parameters, steps)

    def episodes(
        self, parameters: Parameters, seeds: Sequence[int], stochastic: bool
    ) -> list[Episode]:
        return self._episodes.play(parameters, seeds, stochastic)

    def close(self) -> None:
        self._episodes.close()
        if self._actors is not None:
            self._actors.close()


class Arena:
    """A context manager: its workers run from entry to exit."""

    def __init__(
        self, source: EnvSource, blueprint: Blueprint, episode_limit: int | None, workers: int
    ) -> None:
        self.blueprint = blueprint
        self.episode_limit = episode_limit
        self._source = source
        self._workers = workers
        self._warned_of_cuts = False

    def __enter__(self) -> Self:
        build = partial(_Player, self._source.build, self.blueprint, self.episode_limit)
        self._pool = Pool(build, self._workers, self._source.label)
        self._exits = ExitStack()
        self._exits.callback(self._pool.close)
        # As in the workers: threads would sum in another order, and spin on the workers' cores.
        self._exits.enter_context(threadpool_limits(1, user_api="blas"))
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def seat_actors(self, count: int, seed: int) -> None:
        self._seats = shares(count, len(self._pool))
        self._pool.call("seat", [(seed, range(count)[seats]) for seats in self._seats])

    def play_horizon(
        self, parameters: Parameters, steps: int, gates: np.ndarray | None = None
    ) -> Horizon:
        """Step every actor. With `gates` [actors, genes], each plays under its own."""
        arguments = [
            (parameters if gates is None else parameters._replace(gate=gates[seats]), steps)
            for seats in self._seats
        ]
        return Horizon.join(self._pool.call("horizon", arguments))

    def evaluate(
        self, parameters: Parameters, rng: np.random.Generator, count: int, stochastic: bool = False
    ) -> Evaluation:
        """Play `count` whole episodes, whose seeds come from `rng`."""
        seeds = episode_seeds(rng, count)
        parts = shares(count, len(self._pool))
        played = self._pool.call("episodes", [(parameters, seeds[p], stochastic) for p in parts])
        episodes: list[Episode] = [episode for part in played for episode in part]
        if any(episode.cut for episode in episodes) and not self._warned_of_cuts:
            self._warned_of_cuts = True
            logging.getLogger("genegate").warning(
                "episodes that had not ended after %s steps were scored up to there; "
                "the environment argument max_episode_steps sets another limit",
                f"{LONGEST_EPISODE:,}",
            )
        return Evaluation([e.score for e in episodes], [e.length for e in episodes])
