"""Playing whole episodes, several in step so that they share each forward pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genegate.envs.lanes import Lane, Lanes
from genegate.networks.normaliser import Moments
from genegate.networks.spec import Forward, Parameters
from genegate.streams import Stream, stream

# Where an environment declares no time limit, this one keeps an endless episode from hanging.
LONGEST_EPISODE = 100_000
_LANES = 16
_VALUES_IN_A_TRAIL = 2**15


class Episode(NamedTuple):
    score: float
    length: int
    cut: bool  # whether genegate ended it, not the environment
    moments: Moments | None  # of its observations, if asked for


@dataclass(frozen=True)
class Evaluation:
    """The raw, undiscounted return and the length of each episode."""

    returns: list[float]
    lengths: list[int]

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))


def clear_gain(returns: Sequence[float], rival: Sequence[float]) -> bool:
    """Whether the mean gain over a rival, on the same episodes, exceeds its standard error."""
    gains = np.subtract(returns, rival)
    return bool(gains.mean() > gains.std() / np.sqrt(max(1, len(gains) - 1)))


class Rules(NamedTuple):
    cut_at: int | None  # None where the environment has its own time limit
    stochastic: bool = False
    measure: bool = False  # whether to return each episode's moments


class EpisodePlayer:
    def __init__(self, new_lane: Callable[[], Lane], masked: bool) -> None:
        self._new_lane = new_lane
        self._masked = masked
        self._lanes: list[Lane] = []

    def play(self, parameters: Parameters, seeds: Sequence[int], rules: Rules) -> list[Episode]:
        """One episode for each seed, and for each row if the weights have several."""
        weights = np.atleast_2d(parameters.weights)
        count, episodes = len(weights) * len(seeds), []
        for wave in np.array_split(np.arange(count), math.ceil(count / _LANES)):
            if len(weights) > 1:
                parameters = parameters._replace(weights=weights[wave // len(seeds)])
            else:
                parameters = parameters._replace(weights=weights[0])
            episodes += self._wave(
                parameters, [seeds[k] for k in (wave % len(seeds)).tolist()], rules
            )
        return episodes

    def close(self) -> None:
        for lane in self._lanes:
            lane.env.close()

    def _wave(self, parameters: Parameters, seeds: list[int], rules: Rules) -> list[Episode]:
        self._lanes += [self._new_lane() for _ in range(len(seeds) - len(self._lanes))]
        everyone = self._lanes[: len(seeds)]
        view, spec = Lanes(everyone, self._masked), everyone[0].spec
        for lane, seed in zip(everyone, seeds, strict=True):
            lane.begin(seed)
        actions, forward = spec.actions, Forward(spec, parameters, len(seeds))
        rngs = {
            lane: stream(lane.seed, Stream.EPISODE_ACTIONS) for lane in everyone if rules.stochastic
        }
        trail = _Trail(view.observations) if rules.measure else None
        finished: dict[Lane, Episode] = {}
        while True:
            view.check_finite()
            if trail is not None:
                trail.add(view.observations)
            lanes, samples = view.lanes, forward(view.observations, view.penalties)
            if rules.stochastic:
                samples += np.concatenate(
                    [actions.noise(rngs[lane], 1, parameters.log_std) for lane in lanes]
                )
            for lane, action in zip(lanes, actions.decode(samples), strict=False):
                over = lane.step(action)[1]
                if over or lane.length == rules.cut_at:
                    moments = None if trail is None else trail.moments(lanes.index(lane))
                    finished[lane] = Episode(lane.score, lane.length, not over, moments)
            if len(finished) == len(everyone):
                return [finished[lane] for lane in everyone]
            if len(finished) + len(lanes) > len(everyone):
                going = [place for place, lane in enumerate(lanes) if lane not in finished]
                view, forward = view.only(going), forward.only(going)
                if trail is not None:
                    trail.keep(going)


class _Trail:
    """The lanes' latest observations, measured in bulk, in bounded memory.

    Where a trail is cut depends only on the observations' size, so an episode's moments are the
    same whichever episodes ran beside it.
    """

    def __init__(self, current: np.ndarray) -> None:
        lanes, size = current.shape
        self._rows = np.empty((lanes, max(1, _VALUES_IN_A_TRAIL // size), size), current.dtype)
        self._earlier: list[Moments | None] = [None] * lanes
        self._filled = 0

    def add(self, current: np.ndarray) -> None:
        if self._filled == self._rows.shape[1]:
            self._earlier = [self.moments(place) for place in range(len(current))]
            self._filled = 0
        self._rows[:, self._filled] = current
        self._filled += 1

    def moments(self, place: int) -> Moments:
        rows, earlier = self._rows[place, : self._filled], self._earlier[place]
        return Moments.of(rows) if earlier is None else earlier.merge(Moments.of(rows))

    def keep(self, places: list[int]) -> None:
        self._rows[: len(places), : self._filled] = self._rows[places, : self._filled]
        self._rows = self._rows[: len(places)]
        self._earlier = [self._earlier[place] for place in places]
