"""Where a policy plays: environments spread over workers, behind one object."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from genegate.collect.batched import BatchedActors, SteppedEnvs, WorkerEnvs
from genegate.collect.episodes import LONGEST_EPISODE, Episode, Evaluation, Rules
from genegate.collect.player import Player
from genegate.collect.rollout import ForwardPass, Rollout
from genegate.envs import atari
from genegate.envs.probing import EnvFacts
from genegate.envs.sources import EnvSource
from genegate.evolution.populations import Population
from genegate.networks.spec import Parameters, PolicySpec
from genegate.state import State, Stateful
from genegate.workers.backends import LOCAL, Backend
from genegate.workers.pool import Pool, shares

_log = logging.getLogger("genegate")


class Collector(Stateful):
    """A context manager: its workers run from entry to exit."""

    def __init__(
        self,
        source: EnvSource,
        spec: PolicySpec,
        facts: EnvFacts,
        workers: int,
        backend: Backend = LOCAL,
    ) -> None:
        self.spec, self.facts = spec, facts
        self._source, self._workers, self._backend = source, workers, backend
        self._shares: list[slice] = []  # of the actors, for each worker
        self._batched: BatchedActors | None = None
        self._has_actors = False
        self._cuts_warned_of: set[int | None] = set()

    def __enter__(self) -> Self:
        build = partial(Player, self._source.build, self.spec)
        self._pool = Pool(build, self._workers, self._source.label, self._backend)
        self._exits = ExitStack()
        self._exits.callback(self._pool.close)
        # As in the workers: threads would sum in another order, and spin on the workers' cores.
        self._exits.enter_context(threadpool_limits(1, user_api="blas"))
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def start_actors(
        self, count: int, seed: int, forward_pass: Callable[[Parameters], ForwardPass] | None = None
    ) -> None:
        """With a `forward_pass` the policy acts here, in one batch; otherwise in the workers."""
        self._has_actors = True
        envs: SteppedEnvs
        if forward_pass and self._source.atari:
            envs = atari.Games(self._source.atari, count, seed, threads=len(self._pool))
        else:
            self._shares = shares(count, len(self._pool))
            self._pool.call("start_actors", [(seed, range(count)[part]) for part in self._shares])
            if forward_pass is None:
                return
            envs = WorkerEnvs(self._follow, count, self.spec.actions.size)
        self._batched = BatchedActors(envs, self.spec, forward_pass, seed)

    def collect(self, parameters: Parameters, steps: int) -> Rollout:
        """Step every actor. If the gate has a row for each, each plays under its own."""
        if self._batched:
            return self._batched.collect(parameters, steps)

        def share(part: slice) -> tuple[Parameters, int]:
            gate = parameters.gate
            shared = gate is None or gate.ndim == 1
            return parameters._replace(gate=gate if shared else gate[part]), steps  # type: ignore[index]

        return Rollout.join(self._ask_actors("collect", share))

    def episodes(
        self,
        parameters: Parameters,
        seeds: Sequence[int],
        cut_at: int = LONGEST_EPISODE,
        stochastic: bool | None = None,
    ) -> list[Episode]:
        """One for each seed. `cut_at` holds where the environment has no time limit."""
        rules = Rules(cut_at, self.spec.sampled if stochastic is None else stochastic)
        parts = shares(len(seeds), len(self._pool))
        return self._play([(parameters, None, seeds[part]) for part in parts], rules)

    def population_episodes(
        self,
        parameters: Parameters,
        population: Population,
        seeds: Sequence[int],
        cut_at: int,
        measure: bool = False,
    ) -> list[Episode]:
        """Each candidate's episodes in turn. Its weights are `parameters`', then its vector."""
        parts = shares(len(population), len(self._pool))
        orders = [(parameters, population.part(rows), seeds) for rows in parts]
        return self._play(orders, Rules(cut_at, measure=measure))

    def evaluate(
        self, parameters: Parameters, seeds: Sequence[int], stochastic: bool | None = None
    ) -> Evaluation:
        episodes = self.episodes(parameters, seeds, stochastic=stochastic)
        return Evaluation([e.score for e in episodes], [e.length for e in episodes])

    def state(self) -> State:
        actors = [state for part in self._ask_actors("state", lambda _: ()) for state in part]
        return {"actors": actors, "batched": self._batched and self._batched.state()}

    def restore(self, state: State) -> None:
        replayed = self._ask_actors("restore", lambda part: (state["actors"][part],))
        if self._has_actors and not (replayed and all(replayed)):  # Atari's are in no worker
            _log.warning(
                "%s cannot be replayed, so the run goes on from fresh episodes", self._source.label
            )
        if self._batched:
            self._batched.restore(state["batched"])
            self._batched.resume()

    def _follow(self, raw_actions: np.ndarray) -> Rollout:
        return Rollout.join(self._ask_actors("follow", lambda part: (raw_actions[:, part],)))

    def _ask_actors(self, method: str, arguments: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        return self._pool.call("actors", [(method, *arguments(part)) for part in self._shares])

    def _play(self, orders: list[Any], rules: Rules) -> list[Episode]:
        if self.facts.episode_limit:
            rules = rules._replace(cut_at=None)
        parts = self._pool.call("episodes", [(*order, rules) for order in orders])
        episodes = [episode for part in parts for episode in part]
        if rules.cut_at not in self._cuts_warned_of and any(e.cut for e in episodes):
            self._cuts_warned_of.add(rules.cut_at)
            _log.warning(
                "episodes that had not ended after %s steps were scored up to there; "
                "the environment argument max_episode_steps sets another limit",
                f"{rules.cut_at:,}",
            )
        return episodes
