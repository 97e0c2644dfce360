"""Playing whole episodes, several in step so that they share each forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from genegate.collect.rollout import play
from genegate.envs.gymnasium_envs import GymnasiumEnvs, Instance
from genegate.envs.vector import EpisodeEnd, VecEnv
from genegate.envs.vector_envs import VectorEnvs
from genegate.evolution.populations import Population
from genegate.networks.normaliser import Moments
from genegate.networks.spec import Forward, Parameters, PolicySpec
from genegate.streams import Stream, stream

# Where an environment declares no time limit, this one keeps an endless episode from hanging.
LONGEST_EPISODE = 100_000
_STEPS_IN_A_ROLLOUT = 64  # after which the episodes that have ended leave the batch
_VALUES_HELD = 2**15  # of one episode's observations, before they are reduced to moments


class Episode(NamedTuple):
    score: float
    length: int
    cut: bool  # whether genegate ended it, not the environment
    masked: bool  # whether the environment gave action masks
    moments: Moments | None  # of its observations, if asked for
    info: dict[str, float]  # the numbers in its last info


@dataclass(frozen=True)
class Evaluation:
    """The raw, undiscounted return and the length of each episode.

    `info` has the numbers and booleans in each episode's last info, as floats, with `is_success`
    first. An episode that lacks one, or gave NaN or infinity, has None in its place.
    """

    returns: list[float]
    lengths: list[int]
    info: dict[str, list[float | None]] = field(default_factory=dict)

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Evaluation":
        names = dict.fromkeys(name for episode in episodes for name in episode.info)
        info = {
            name: [episode.info.get(name) for episode in episodes]
            for name in sorted(names, key=lambda name: name != "is_success")
        }
        return cls([e.score for e in episodes], [e.length for e in episodes], info)

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))


class Rules(NamedTuple):
    cut_at: int | None  # None where the environment has its own time limit
    stochastic: bool = False
    measure: bool = False  # whether to return each episode's moments
    # Whether to play one episode again, alone, which shows what a short trace cannot: that late
    # in an episode, other instances or earlier episodes have a say.
    replay_one: bool = False


def candidates_weights(parameters: Parameters, population: Population) -> np.ndarray:
    """[candidates, size]: the weights of `parameters`, followed by each candidate's own vector."""
    fixed = np.broadcast_to(parameters.weights, (len(population), len(parameters.weights)))
    return np.concatenate([fixed, population.vectors()], axis=1, dtype=np.float32)


def play_episodes(
    instances: Sequence[Instance], parameters: Parameters, seeds: Sequence[int], rules: Rules
) -> list[Episode]:
    """One episode on each instance. The weights may have a row for each."""
    for instance, seed in zip(instances, seeds, strict=True):
        instance.reset(seed)
    spec = instances[0].spec
    tally, forward = _Tally(spec, parameters, seeds, rules), Forward(spec, parameters, len(seeds))
    going = list(range(len(seeds)))
    while True:
        envs = GymnasiumEnvs([instances[i] for i in going], [iter(())] * len(going), rules.cut_at)
        tally.play_until_one_ends(envs, forward, going)
        if envs.finished:
            return tally.episodes([instance.gave_mask for instance in instances])
        rest = [actor for actor, index in enumerate(going) if index not in tally.ends]
        going, forward = [going[actor] for actor in rest], forward.only(rest)


def play_first_episodes(
    envs: VectorEnvs, parameters: Parameters, seeds: Sequence[int], rules: Rules
) -> list[Episode]:
    """The first episode of one environment for each seed, however long it lasts.

    Taking episodes as they end would favour the short ones.
    """
    envs.reset(seeds, rules.cut_at, once=True)
    if (weights := parameters.weights).ndim == 2:  # those that do not count must act as well
        parameters = parameters._replace(weights=np.resize(weights, (envs.count, len(weights.T))))
    tally = _Tally(envs.spec, parameters, seeds, rules)
    forward = Forward(envs.spec, parameters, envs.count)
    while not envs.finished:
        tally.play_until_one_ends(envs, forward, range(len(seeds)))
    return tally.episodes([envs.logit_masks is not None] * len(seeds))


class _Tally:
    """One episode for each seed, and what is known of them so far."""

    def __init__(
        self, spec: PolicySpec, parameters: Parameters, seeds: Sequence[int], rules: Rules
    ) -> None:
        self._actions, self._log_std, self._rules = spec.actions, parameters.log_std, rules
        self._rngs = [stream(seed, Stream.EPISODE_ACTIONS) for seed in seeds if rules.stochastic]
        self._seen = [_Seen(parameters.moments) for _ in seeds]
        self._steps = min(_STEPS_IN_A_ROLLOUT, max(1, _VALUES_HELD // spec.observations.size))
        self.ends: dict[int, EpisodeEnd] = {}

    def play_until_one_ends(self, envs: VecEnv, forward: Forward, indices: Sequence[int]) -> None:
        """`indices` says which episode each of `envs` plays."""
        rules, steps = self._rules, self._steps
        going = [(actor, index) for actor, index in enumerate(indices) if index not in self.ends]
        ends: dict[int, EpisodeEnd] = {}
        while not ends:
            noise = np.zeros((steps, len(envs.observations), self._actions.size), np.float32)
            for actor, index in going if rules.stochastic else ():
                noise[:, actor] = self._actions.noise(self._rngs[index], steps, self._log_std)
            rollout = play(envs, forward, noise)
            ends = {end.actor: end for end in rollout.ends}
            for actor, index in going if rules.measure else ():
                taken = ends[actor].step + 1 if actor in ends else steps
                self._seen[index].add(rollout.observations[:taken, actor])
        self.ends |= {indices[actor]: end for actor, end in ends.items()}

    def episodes(self, masked: Sequence[bool]) -> list[Episode]:
        episodes = []
        for index, end in sorted(self.ends.items()):
            cut = end.length == self._rules.cut_at and end.final_observation is not None
            moments = self._seen[index].moments() if self._rules.measure else None
            episodes.append(Episode(end.score, end.length, cut, masked[index], moments, end.info))
        return episodes


class _Seen:
    """One episode's observations, measured in bulk and in bounded memory."""

    def __init__(self, known: Moments | None) -> None:
        self._known = known
        self._pieces: list[np.ndarray] = []
        self._earlier: Moments | None = None

    def add(self, rows: np.ndarray) -> None:
        if len(self._pieces) * rows.size >= _VALUES_HELD:
            self._earlier, self._pieces = self.moments(), []
        self._pieces.append(rows)

    def moments(self) -> Moments:
        latest = Moments.of(np.concatenate(self._pieces), self._known)
        return latest if self._earlier is None else self._earlier.merge(latest)
