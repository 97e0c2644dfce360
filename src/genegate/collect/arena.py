"""Where a policy plays: environments spread over workers, behind one object."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np

from genegate.collect.episodes import LONGEST_EPISODE, Episode, EpisodePlayer, Evaluation, Rules
from genegate.collect.horizons import Actors
from genegate.envs import atari
from genegate.envs.building import Env
from genegate.envs.lanes import Lane, MaskSource
from genegate.envs.probing import EnvFacts
from genegate.envs.sources import EnvSource
from genegate.envs.steps import Horizon, Step, Stepper
from genegate.evolution.populations import Population
from genegate.networks.spec import Parameters, PolicySpec
from genegate.state import State
from genegate.workers.backends import LOCAL, Backend
from genegate.workers.pool import Pool, shares
from genegate.workers.threads import one_blas_thread


class _Player:
    """What each worker holds. Whole episodes have their own environments, apart from training."""

    def __init__(self, build: Callable[[], Env], spec: PolicySpec, masks: MaskSource) -> None:
        def new_lane() -> Lane:
            return Lane(build(), spec, masks)

        self._new_actors = partial(Actors, new_lane, bool(masks))
        self._actors: Actors | None = None
        self._episodes = EpisodePlayer(new_lane, bool(masks))

    def seat(self, seed: int, indices: range) -> None:
        self._actors = self._new_actors(seed, indices)

    def horizon(self, parameters: Parameters, steps: int) -> Horizon:
        assert self._actors is not None
        return self._actors.play(parameters, steps)

    def follow(self, samples: np.ndarray) -> Horizon:
        assert self._actors is not None
        horizon = self._actors.follow(samples)
        return horizon._replace(observations=horizon.observations[-1:])  # the rest are known

    def state(self) -> list[State]:
        assert self._actors is not None
        return self._actors.state()

    def restore(self, states: list[State]) -> bool:
        assert self._actors is not None
        return self._actors.restore(states)

    def episodes(self, parameters: Parameters, seeds: Sequence[int], rules: Rules) -> list[Episode]:
        return self._episodes.play(parameters, seeds, rules)

    def candidates(
        self, parameters: Parameters, population: Population, seeds: Sequence[int], rules: Rules
    ) -> list[Episode]:
        fixed = np.broadcast_to(parameters.weights, (len(population), len(parameters.weights)))
        weights = np.concatenate([fixed, population.vectors()], axis=1, dtype=np.float32)
        return self.episodes(parameters._replace(weights=weights), seeds, rules)

    def close(self) -> None:
        self._episodes.close()
        if self._actors is not None:
            self._actors.close()


class _WorkerStepper:
    def __init__(self, pool: Pool, seats: list[slice], outputs: int) -> None:
        self._pool = pool
        self._seats = seats
        self._no_steps = np.empty((0, seats[-1].stop, outputs), np.float32)
        self._follow(self._no_steps)

    def restart(self, rng: np.random.Generator) -> None:
        self._follow(self._no_steps)  # the workers have replayed their episodes

    def step(self, samples: np.ndarray) -> Step:
        horizon = self._follow(samples[None])
        return Step(horizon.rewards[0], horizon.endings, np.zeros(len(samples), bool))

    def _follow(self, samples: np.ndarray) -> Horizon:
        horizon = Horizon.join(self._pool.call("follow", [(samples[:, s],) for s in self._seats]))
        self.observations: np.ndarray = horizon.observations[-1]
        self.penalties = None if horizon.penalties is None else horizon.penalties[-1]
        return horizon


class Arena:
    """A context manager: its workers run from entry to exit."""

    def __init__(
        self,
        source: EnvSource,
        spec: PolicySpec,
        facts: EnvFacts,
        workers: int,
        backend: Backend = LOCAL,
    ) -> None:
        self.spec = spec
        self.episode_limit = facts.episode_limit
        self._masks = facts.masks
        self._source = source
        self._workers = workers
        self._backend = backend
        self._seats: list[slice] = []
        self._cuts_warned_of: set[int | None] = set()

    def __enter__(self) -> Self:
        build = partial(_Player, self._source.build, self.spec, self._masks)
        self._pool = Pool(build, self._workers, self._source.label, self._backend)
        self._exits = ExitStack()
        self._exits.callback(self._pool.close)
        self._exits.enter_context(one_blas_thread())
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def seat_actors(self, count: int, seed: int) -> None:
        self._seats = shares(count, len(self._pool))
        self._pool.call("seat", [(seed, range(count)[seats]) for seats in self._seats])

    def stepper(self, count: int, seed: int) -> Stepper:
        """Seat actors that are told each action."""
        if self._source.atari is not None:
            return atari.Games(self._source.atari, count, seed, threads=len(self._pool))
        self.seat_actors(count, seed)
        return _WorkerStepper(self._pool, self._seats, self.spec.actions.size)

    def actor_states(self) -> list[State]:
        """One for each actor in a worker. Atari's vector environment can save none."""
        return [
            state for part in self._pool.call("state", [()] * len(self._seats)) for state in part
        ]

    def restore_actors(self, states: list[State]) -> None:
        replayed = self._pool.call("restore", [(states[seats],) for seats in self._seats])
        if not (replayed and all(replayed)):
            logging.getLogger("genegate").warning(
                "%s cannot be replayed, so the run goes on from fresh episodes", self._source.label
            )

    def play_horizon(
        self, parameters: Parameters, steps: int, gates: np.ndarray | None = None
    ) -> Horizon:
        """Step every actor. With `gates` [actors, genes], each plays under its own."""
        arguments = [
            (parameters if gates is None else parameters._replace(gate=gates[seats]), steps)
            for seats in self._seats
        ]
        return Horizon.join(self._pool.call("horizon", arguments))

    def play_population(
        self,
        parameters: Parameters,
        population: Population,
        seeds: Sequence[int],
        cut_at: int,
        measure: bool,
    ) -> list[Episode]:
        """Each candidate's episodes in turn. Its weights are `parameters`', then its vector."""
        rules = Rules(None if self.episode_limit else cut_at, measure=measure)
        parts = shares(len(population), len(self._pool))
        arguments = [(parameters, population.part(rows), seeds, rules) for rows in parts]
        return self._gather("candidates", arguments, rules)

    def play_episodes(
        self,
        parameters: Parameters,
        seeds: Sequence[int],
        cut_at: int,
        stochastic: bool | None = None,
    ) -> list[Episode]:
        """One for each seed. `cut_at` holds where the environment has no time limit."""
        stochastic = self.spec.sampled if stochastic is None else stochastic
        rules = Rules(None if self.episode_limit else cut_at, stochastic)
        parts = shares(len(seeds), len(self._pool))
        return self._gather("episodes", [(parameters, seeds[p], rules) for p in parts], rules)

    def evaluate(
        self, parameters: Parameters, seeds: Sequence[int], stochastic: bool | None = None
    ) -> Evaluation:
        episodes = self.play_episodes(parameters, seeds, LONGEST_EPISODE, stochastic)
        return Evaluation([e.score for e in episodes], [e.length for e in episodes])

    def _gather(self, method: str, arguments: list[Any], rules: Rules) -> list[Episode]:
        episodes = [episode for part in self._pool.call(method, arguments) for episode in part]
        if rules.cut_at not in self._cuts_warned_of and any(e.cut for e in episodes):
            self._cuts_warned_of.add(rules.cut_at)
            logging.getLogger("genegate").warning(
                "episodes that had not ended after %s steps were scored up to there; "
                "the environment argument max_episode_steps sets another limit",
                f"{rules.cut_at:,}",
            )
        return episodes
