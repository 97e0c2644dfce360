"""Where a policy plays: environments spread over workers, behind one object."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from genegate.collect.batched import BatchedActors, SteppedEnvs, WorkerEnvs
from genegate.collect.episodes import LONGEST_EPISODE, Episode, Evaluation, Rules
from genegate.collect.player import Player
from genegate.collect.rollout import ForwardPass, Rollout
from genegate.collect.vector_player import VectorPlayer
from genegate.envs import atari
from genegate.envs.probing import EnvFacts
from genegate.envs.sources import EnvSource
from genegate.evolution.populations import Population
from genegate.networks.exploration import Exploration
from genegate.networks.spec import Parameters, PolicySpec
from genegate.state import State, Stateful, keys
from genegate.workers.backends import LOCAL, Backend
from genegate.workers.pool import Pool, shares
from genegate.workers.threads import one_blas_thread

_log = logging.getLogger("genegate")


class Collector(Stateful):
    """A context manager: its workers run from entry to exit."""

    CHECKPOINT = keys(longest_episode="_longest_episode", endless="_endless")

    def __init__(
        self,
        source: EnvSource,
        spec: PolicySpec,
        facts: EnvFacts,
        workers: int,
        backend: Backend = LOCAL,
    ) -> None:
        self.spec, self.facts = spec, facts
        self._source, self._backend = source, backend
        self._workers = 1 if facts.one_instance or facts.num_envs else workers
        self._shares: list[slice] = []  # of the actors, for each worker
        self._batched: BatchedActors | None = None
        self._has_actors = False
        self._fixed_by_seed = facts.signature is not None and not facts.one_instance
        self._longest_episode, self._endless = 0, False  # of those that have outlasted a cut
        self._cuts_warned_of: set[int | None] = set()

    def __enter__(self) -> Self:
        player = VectorPlayer if self.facts.num_envs else Player
        build = partial(player, self._source.build, self.spec, self.facts)
        self._pool = Pool(build, self._workers, self._source.label, self._backend)
        self._exits = ExitStack()
        self._exits.callback(self._pool.close)
        self._exits.enter_context(one_blas_thread())
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def at_exit(self, callback: Callable[[], None]) -> None:
        self._exits.callback(callback)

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

    def collect(self, parameters: Parameters, steps: int, exploration: Exploration) -> Rollout:
        """Step every actor. If the gate has a row for each, each plays under its own."""

        def share(part: slice) -> tuple[Parameters, int, Exploration]:
            gate = parameters.gate
            if gate is None or gate.ndim == 1:
                return parameters, steps, exploration
            return parameters._replace(gate=gate[part]), steps, exploration

        if self._batched:
            if self.facts.num_envs:  # whole episodes may have been played on the actors' own
                self._batched.resume()
            rollout = self._batched.collect(parameters, steps)
        else:
            rollout = Rollout.join(self._ask_actors("collect", share))
        self._note_masks(rollout.logit_masks is not None)
        return rollout.with_masks() if self.spec.masked else rollout

    def episodes(self, parameters: Parameters, seeds: Sequence[int], cut_at: int) -> list[Episode]:
        """One for each seed, for a search's own use. `cut_at` is for endless episodes."""
        return self._whole_episodes(parameters, None, seeds, Rules(cut_at, self.spec.sampled))

    def population_episodes(
        self,
        parameters: Parameters,
        population: Population,
        seeds: Sequence[int],
        cut_at: int,
        measure: bool = False,
    ) -> list[Episode]:
        """Each candidate's episodes in turn. Its weights are `parameters`', then its vector."""
        return self._whole_episodes(parameters, population, seeds, Rules(cut_at, measure=measure))

    def evaluate(
        self, parameters: Parameters, seeds: Sequence[int], stochastic: bool | None = None
    ) -> Evaluation:
        """What a plain loop over `seeds` would score."""
        sampled = self.spec.sampled if stochastic is None else stochastic
        rules = Rules(LONGEST_EPISODE, sampled, replay_one=self._source.atari is None)
        return Evaluation.of(self._whole_episodes(parameters, None, seeds, rules))

    def close_instances(self) -> None:
        """Make room for another collector's. They are built again when they are needed."""
        self._pool.call("close_instances", [()] * len(self._pool))

    def goal_outcomes(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """What a goal-conditioned environment would pay for each pair, and whether it would end."""
        outcomes: np.ndarray = self._pool.call("actors", [("goal_outcomes", achieved, desired)])[0]
        return outcomes

    def state(self) -> State:
        actors = [state for part in self._ask_actors("state", lambda _: ()) for state in part]
        return super().state() | {
            "actors": actors,
            "batched": self._batched and self._batched.state(),
        }

    def restore(self, state: State) -> None:
        super().restore(state)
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

    def _whole_episodes(
        self,
        parameters: Parameters,
        population: Population | None,
        seeds: Sequence[int],
        rules: Rules,
    ) -> list[Episode]:
        """Before any episode counts as cut, one is played on to see whether it ends by itself."""
        cut_at = min(max(rules.cut_at or 0, 2 * self._longest_episode), LONGEST_EPISODE)
        rules = rules._replace(cut_at=None if self.facts.episode_limit else cut_at)
        episodes = self._play(parameters, population, seeds, rules)
        self._note_masks(any(episode.masked for episode in episodes))
        index = next((index for index, episode in enumerate(episodes) if episode.cut), None)
        if index is None:
            return episodes
        if not self._endless and cut_at < LONGEST_EPISODE:
            row, seed = index // len(seeds), seeds[index % len(seeds)]
            candidate = population and population.part(slice(row, row + 1))
            uncut = Rules(LONGEST_EPISODE, rules.stochastic)
            (trial,) = self._play(parameters, candidate, [seed], uncut)
            self._endless = trial.cut
            if not trial.cut:
                self._longest_episode = max(trial.length, cut_at)
                return self._whole_episodes(parameters, population, seeds, rules)
        if cut_at not in self._cuts_warned_of:
            self._cuts_warned_of.add(cut_at)
            _log.warning(
                "episodes that had not ended after %s steps were scored up to there; "
                "the environment argument max_episode_steps sets another limit",
                f"{cut_at:,}",
            )
        return episodes

    def _play(
        self,
        parameters: Parameters,
        population: Population | None,
        seeds: Sequence[int],
        rules: Rules,
    ) -> list[Episode]:
        pool = self._pool
        results: list[list[Episode] | None] = [None]
        if population is not None:
            parts = [population.part(rows) for rows in shares(len(population), len(pool))]
            results = pool.call("episodes", [(parameters, part, seeds, rules) for part in parts])
        elif self._fixed_by_seed:
            orders = [(parameters, seeds[s], rules) for s in shares(len(seeds), len(pool))]
            results = pool.call("episodes_if_fixed", orders)
        if None in results:
            self._fixed_by_seed = False
            results = pool.call("episodes_in_order", [(parameters, seeds, rules)])
        return [episode for result in results for episode in result or ()]

    def _note_masks(self, given: bool) -> None:
        if given and not self.spec.masked:
            self.spec = replace(self.spec, masked=True)
