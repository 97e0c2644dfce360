"""An evolution strategy on a policy's output layer, begun from zero over its learnt features."""

import math

import numpy as np

from genegate.collect.arena import Arena
from genegate.collect.episodes import Episode
from genegate.evolution.strategies import build_strategy
from genegate.networks.spec import Parameters
from genegate.settings.strategies import ARSSettings
from genegate.state import State, Stateful, keys

CANDIDATES = 8
# Sigma, for all of an output's weights together. It is wide enough to reach an action's bounds,
# because a narrow search stays on the peak that the gradients found.
_REACH = 2.4
_NARROWING = 0.7


class OutputSearch(Stateful):
    CHECKPOINT = keys(strategy="_strategy", trunk="_trunk")

    def __init__(self, arena: Arena, start: Parameters, seed: int) -> None:
        self._arena = arena
        self._layer = layer = arena.spec.network.layers[-1]
        self._size = (layer.inputs + 1) * layer.outputs
        settings = ARSSettings(population=CANDIDATES, step_size=0.5)
        self._strategy = build_strategy(settings, np.zeros(self._size), 1, seed, noisy=True)
        self.restart(start)

    def restore(self, state: State) -> None:
        super().restore(state)
        self._trunk = Parameters.restored(state["trunk"])

    def restart(self, parameters: Parameters) -> None:
        """Keep all but the output layer of `parameters`."""
        self._trunk = parameters._replace(weights=parameters.weights[: -self._size])
        self._strategy.centre = np.zeros(self._size)
        self._strategy.sigma = _REACH / math.sqrt(self._layer.inputs)

    def narrow(self) -> None:
        self._strategy.sigma *= _NARROWING

    def play_generation(self, seed: int, cut_at: int) -> list[Episode]:
        strategy = self._strategy
        episodes = self._arena.play_population(
            self._trunk, strategy.propose(), [seed], cut_at, measure=False
        )
        strategy.tell([-episode.score for episode in episodes])
        return episodes

    @property
    def centre(self) -> Parameters:
        weights = np.concatenate([self._trunk.weights, self._strategy.centre], dtype=np.float32)
        return self._trunk._replace(weights=weights)
