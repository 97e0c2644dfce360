"""Actors that play a fixed number of steps, carrying their episodes over to the next horizon."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from genegate.envs.lanes import Lane, Lanes
from genegate.envs.steps import Ending, Horizon
from genegate.networks.spec import Forward, Parameters
from genegate.streams import Stream, episode_seeds, stream

# An episode's actions are kept for replaying it, unless they grow past this many values.
_MOST_VALUES_TO_REPLAY = 2**20


class Actors:
    """One worker's share of a run's actors."""

    def __init__(
        self, new_lane: Callable[[], Lane], masked: bool, seed: int, indices: range
    ) -> None:
        self._indices = indices
        self._view = Lanes([new_lane() for _ in indices], masked)
        self._lanes = self._view.lanes
        self._spec = self._lanes[0].spec
        # Each has its own, so that it plays the same in any worker.
        self._rngs = [stream(seed, Stream.ACTOR, index) for index in indices]
        self._played: list[list[np.ndarray]] = [[] for _ in indices]  # this episode's samples
        for place in range(len(indices)):
            self._begin_episode(place)

    def play(self, parameters: Parameters, steps: int) -> Horizon:
        noise = [self._spec.actions.noise(rng, steps, parameters.log_std) for rng in self._rngs]
        return self.follow(np.stack(noise, axis=1), Forward(self._spec, parameters, len(noise)))

    def follow(self, samples: np.ndarray, forward: Forward | None = None) -> Horizon:
        """Take the actions of `samples` [steps, actors, outputs], once `forward` is added."""
        view, lanes, steps = self._view, self._lanes, len(samples)
        current, decode = view.observations, self._spec.actions.decode
        observations = np.empty((steps + 1, *current.shape), current.dtype)
        penalties = (
            None
            if view.penalties is None
            else np.empty((steps + 1, *view.penalties.shape), np.float32)
        )
        rewards: list[float] = []
        endings = []
        for step in range(steps + 1):
            view.check_finite()
            observations[step] = current
            if penalties is not None:
                penalties[step] = view.penalties
            if step == steps:
                break
            sample = samples[step]
            if forward is not None:
                sample += forward(current, view.penalties)
            for lane, action in zip(lanes, decode(sample), strict=False):
                reward, over, terminated = lane.step(action)
                rewards.append(reward)
                if over:
                    place, final = lanes.index(lane), None if terminated else lane.row.copy()
                    endings.append(
                        Ending(step, self._indices[place], lane.score, lane.length, final)
                    )
                    self._begin_episode(place)
        for place, (lane, played) in enumerate(zip(lanes, self._played, strict=True)):
            if lane.length * samples.shape[-1] <= _MOST_VALUES_TO_REPLAY:
                played.append(samples[max(0, steps - lane.length) :, place].copy())
        return Horizon(
            observations, penalties, samples, np.reshape(rewards, (steps, len(lanes))), endings
        )

    def state(self) -> list[dict[str, Any]]:
        """For each actor, enough to play its episode again. No environment is ever copied."""
        nothing = np.empty((0, self._spec.actions.size), np.float32)
        return [
            {
                "rng": rng.bit_generator.state,
                "seed": lane.seed,
                "samples": np.concatenate([nothing, *played]),
                "hash": _fingerprint(lane),
            }
            for lane, rng, played in zip(self._lanes, self._rngs, self._played, strict=True)
        ]

    def restore(self, states: list[dict[str, Any]]) -> bool:
        """Replay each episode, or begin a fresh one. Return whether all were replayed."""
        exact = True
        for place, (lane, state) in enumerate(zip(self._lanes, states, strict=True)):
            self._rngs[place].bit_generator.state = state["rng"]
            self._played[place] = [state["samples"]]
            lane.begin(state["seed"])
            actions = self._spec.actions.decode(state["samples"]) if len(state["samples"]) else ()
            ended_early = any(lane.step(action)[1] for action in actions)
            if ended_early or _fingerprint(lane) != state["hash"]:
                exact = False
                self._begin_episode(place)
        return exact

    def close(self) -> None:
        for lane in self._lanes:
            lane.env.close()

    def _begin_episode(self, place: int) -> None:
        self._played[place].clear()
        self._lanes[place].begin(*episode_seeds(self._rngs[place], 1))


def _fingerprint(lane: Lane) -> str:
    totals = np.array([lane.score, lane.length])
    return hashlib.sha256(
        b"".join(a.tobytes() for a in (lane.row, lane.penalties, totals))
    ).hexdigest()
