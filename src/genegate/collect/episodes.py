"""Playing whole episodes, several in step so that they share each forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from genegate.collect.rollout import play
from genegate.envs.gymnasium_envs import GymnasiumEnvs, Instance
from genegate.envs.vector import EpisodeEnd
from genegate.networks.normaliser import Moments
from genegate.networks.spec import Forward, Parameters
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


def play_episodes(
    instances: Sequence[Instance], parameters: Parameters, seeds: Sequence[int], rules: Rules
) -> list[Episode]:
    """One episode on each instance. The weights may have a row for each."""
    spec, episodes = instances[0].spec, dict[int, Episode]()
    for instance, seed in zip(instances, seeds, strict=True):
        instance.reset(seed)
    rngs = [stream(seed, Stream.EPISODE_ACTIONS) for seed in seeds if rules.stochastic]
    seen = [_Seen(parameters.moments) for _ in seeds]
    steps = min(_STEPS_IN_A_ROLLOUT, max(1, _VALUES_HELD // spec.observations.size))
    going, forward = list(range(len(seeds))), Forward(spec, parameters, len(seeds))
    while True:
        envs = GymnasiumEnvs([instances[i] for i in going], [iter(())] * len(going), rules.cut_at)
        ends: dict[int, EpisodeEnd] = {}
        while not ends:
            noise = np.zeros((steps, len(going), spec.actions.size), np.float32)
            for actor, index in enumerate(going if rules.stochastic else ()):
                noise[:, actor] = spec.actions.noise(rngs[index], steps, parameters.log_std)
            rollout = play(envs, forward, noise)
            ends = {end.actor: end for end in rollout.ends}
            for actor, index in enumerate(going if rules.measure else ()):
                taken = ends[actor].step + 1 if actor in ends else steps
                seen[index].add(rollout.observations[:taken, actor])
        for actor, end in ends.items():
            cut = end.length == rules.cut_at and end.final_observation is not None
            moments = seen[going[actor]].moments() if rules.measure else None
            masked = instances[going[actor]].gave_mask
            episodes[going[actor]] = Episode(end.score, end.length, cut, masked, moments, end.info)
        if envs.finished:
            return [episodes[index] for index in range(len(seeds))]
        rest = [actor for actor in range(len(going)) if actor not in ends]
        going, forward = [going[actor] for actor in rest], forward.only(rest)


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
