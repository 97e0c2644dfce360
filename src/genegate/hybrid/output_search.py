"""When a learner stalls, evolution searches for a new output layer, for as long as that pays.

Evolution sees the true score, where gradients see a discounted one, and it explores with whole
episodes of one behaviour. It works on a copy, so it costs the learner only its steps.

    a turn begins at a stall, and once early on if episodes are long
    it has credit for one round of generations
    after each generation, sigma narrows, and the turn's own moments take in what it observed
    after each round, the search's centre challenges the best policy
        if it gained enough, the credit is two rounds again
        otherwise a round is spent
    each turn whose centre never comes near the learner doubles the wait for the next
"""

import math
import time
from statistics import fmean

import numpy as np

from genegate.collect.collector import Collector
from genegate.collect.episodes import Episode
from genegate.evolution.strategies import ARSSettings, Problem
from genegate.hybrid.plateau import Plateau, Stall
from genegate.learning.best import BestPolicy, Source
from genegate.learning.learner import Metrics, RolloutSettings
from genegate.learning.trainer import Played, RolloutTrainer, Trainer
from genegate.networks.normaliser import Moments
from genegate.networks.spec import Parameters
from genegate.state import keys
from genegate.streams import Stream, episode_seeds, stream

_WINDOWS_IN_THE_BUDGET, _WINDOWS_BEFORE_AN_EARLY_LOOK = 40, 3
# Of an episode's limit. Actors end together, so a window may show full episodes as half as long.
_LONG = 0.5
# A learner with a replay makes far more of each step, so evolution waits for a clearer stall.
_STALL_WITH_REPLAY = Stall(fewest_windows=20, later_gain=0.05)
_CANDIDATES = 8
_GENERATIONS_IN_A_ROUND = 6
_VALIDATION_EPISODES = 8
_EPISODES_IN_A_FIRST_ROUND = _CANDIDATES * _GENERATIONS_IN_A_ROUND + 2 * _VALIDATION_EPISODES
_BUDGET_FOR_A_FIRST_ROUND = 0.25
_WORTHWHILE_GAIN = 0.15  # in a round, as a share of all that the run has gained
_NEAR = 0.8  # of the learner's gain: a search that gets so far in one round may do better afresh
_CREDIT = 2  # the rounds that such a gain buys
# Sigma, for all of an output's weights together. It is wide enough to reach an action's bounds,
# because a narrow search stays on the peak that the learner found.
_REACH = 2.4
_NARROWING = 0.95  # in each generation


class OutputSearch(Trainer):
    CHECKPOINT = keys(
        inner="_inner",
        plateau="_plateau",
        strategy="_strategy",
        rng="_rng",
        validation_seeds="_validation_seeds",
        credit="_credit",
        generations="_generations",
        moments="_moments",
        score_to_beat="_score_to_beat",
        wait="_wait",
        wait_began="_wait_began",
        evolution_steps="_evolution_steps",
    )

    def __init__(
        self,
        inner: RolloutTrainer,
        collector: Collector,
        settings: RolloutSettings,
        best: BestPolicy,
    ) -> None:
        self._inner, self._collector, self._best = inner, collector, best
        self._budget = settings.steps
        window = max(settings.batch_size, self._budget // _WINDOWS_IN_THE_BUDGET)
        self._plateau = Plateau(window, _STALL_WITH_REPLAY if inner.replays else Stall())
        self._layer = layer = collector.spec.network.output_layer
        self._size = (layer.inputs + 1) * layer.outputs
        problem = Problem(np.zeros(self._size), 1.0, settings.seed, noisy=True)
        self._strategy = ARSSettings(population=_CANDIDATES, step_size=0.5).strategy(problem)
        self._rng = stream(settings.seed, Stream.GENERATION_EPISODES)
        self._validation_seeds = episode_seeds(self._rng, _VALIDATION_EPISODES)
        affordable = _BUDGET_FOR_A_FIRST_ROUND * self._budget / _EPISODES_IN_A_FIRST_ROUND
        self._cut_at = 1 + int(2 * affordable)
        self._credit = self._generations = 0  # of the turn; with no credit, the learner has it
        # A stalled learner's moments are of a body that hardly moves, and would magnify its speed.
        self._moments: Moments | None = None  # of the turn's episodes, once it has played some
        self._score_to_beat = 0.0  # in the turn's next round: at first, the learner's score
        self._wait, self._wait_began = 1, 0  # in the plateau's windows
        self._evolution_steps = 0
        self._steps_left = self._budget

    @property
    def parameters(self) -> Parameters:
        return self._inner.parameters

    def iterate(self, steps: int) -> Played:
        self._steps_left = self._budget - steps
        played = self._evolve() if self._credit else self._let_learn(steps)
        return played._replace(steps=self._budget - self._steps_left - steps)

    def metrics(self) -> Metrics:
        phase = "evolution" if self._credit else self._inner.metrics().get("phase")
        own = {"evolution_steps": self._evolution_steps, "evolved_score": self._evolved_score}
        return {**self._inner.metrics(), "phase": phase, **own}

    @property
    def _evolved_score(self) -> float | None:
        return fmean(self._best.returns) if self._best.source == "evolution" else None

    def _let_learn(self, steps: int) -> Played:
        played, plateau = self._inner.iterate(steps), self._plateau
        self._steps_left -= played.steps
        window_closed = plateau.record(played.steps, [each.score for each in played.episodes])
        if (evolved := self._evolved_score) is not None:
            caught_up = window_closed and plateau.means[-1] > evolved
            if caught_up or self._steps_left <= 0:
                self._challenge(self.parameters, "learner")
        if window_closed and self._turn_is_due():
            if self._evolved_score is not None:  # that policy was chosen for suiting the old ones
                self._validation_seeds = episode_seeds(self._rng, _VALIDATION_EPISODES)
            self._strategy.centre = np.zeros(self._size)
            self._strategy.sigma = _REACH / math.sqrt(self._layer.inputs)
            self._credit, self._generations, self._moments = 1, 0, None
            self._wait, self._wait_began = 2 * self._wait, len(plateau.means)
        return played

    def _turn_is_due(self) -> bool:
        plateau = self._plateau
        allowance = min(_BUDGET_FOR_A_FIRST_ROUND * self._budget, self._steps_left)
        waited = len(plateau.means) >= self._wait_began + self._wait
        affordable = _EPISODES_IN_A_FIRST_ROUND * plateau.episode_length <= allowance
        judgeable = not self._inner.rare_losses.pooling  # a few episodes would not show them
        called_for = plateau.stalled(self._evolved_score) or self._early_look_is_due()
        return waited and affordable and judgeable and called_for

    def _early_look_is_due(self) -> bool:
        """Where episodes are long, a discount hides most of each from the learner.

        It may then creep up a low peak without stalling, where no first generation can match it.
        """
        plateau, limit = self._plateau, self._collector.facts.episode_limit
        is_time = len(plateau.means) == _WINDOWS_BEFORE_AN_EARLY_LOOK and not self._inner.replays
        return is_time and plateau.episode_length >= _LONG * (limit or math.inf)

    def _evolve(self) -> Played:
        latest, seeds = self.parameters, episode_seeds(self._rng, 1)
        seen = self._moments and Moments(*self._moments)
        trunk = latest._replace(
            weights=latest.weights[: -self._size], moments=seen or latest.moments
        )
        population, began = self._strategy.propose(), time.perf_counter()
        episodes = self._collector.population_episodes(
            trunk, population, seeds, self._cut_at, measure=latest.moments is not None
        )
        returns, seconds = self._charged(episodes), time.perf_counter() - began
        self._strategy.tell(np.negative(returns))
        self._strategy.sigma *= _NARROWING
        if parts := [episode.moments for episode in episodes if episode.moments]:
            self._moments = seen.merge(Moments.pooled(parts)) if seen else Moments.pooled(parts)
        self._generations += 1
        if self._generations == 1:
            halfway = (self._plateau.first_score + self._plateau.means[-1]) / 2
            if max(returns) <= halfway and self._evolved_score is None:
                self._credit = 0  # it is far behind the learner, or all is flat
            if self._credit or self._steps_left <= 0:
                self._score_to_beat = self._challenge(latest, "learner")
        elif self._generations % _GENERATIONS_IN_A_ROUND == 0 or self._steps_left <= 0:
            weights = np.concatenate([trunk.weights, self._strategy.centre], dtype=np.float32)
            self._end_round(trunk._replace(weights=weights))
        return Played(sum(episode.length for episode in episodes), episodes, seconds)

    def _end_round(self, centre: Parameters) -> None:
        """A search soon settles on one peak, so a fresh start is then worth more than going on."""
        score, first_score = self._challenge(centre, "evolution"), self._plateau.first_score
        gain = score - self._score_to_beat
        self._score_to_beat += max(0, gain)
        near = score - first_score >= _NEAR * (self._plateau.means[-1] - first_score)
        if near or self._best.held is centre:
            self._wait = 1
        if gain > _WORTHWHILE_GAIN * abs(fmean(self._best.returns) - first_score):
            self._credit = _CREDIT
        else:
            self._credit -= 1

    def _challenge(self, candidate: Parameters, source: Source) -> float:
        def play(parameters: Parameters, seeds: list[int]) -> list[float]:
            return self._charged(self._collector.episodes(parameters, seeds, self._cut_at))

        return fmean(self._best.challenge(candidate, source, self._validation_seeds, play))

    def _charged(self, episodes: list[Episode]) -> list[float]:
        """The episodes' returns, once their steps are charged to the budget."""
        steps = sum(episode.length for episode in episodes)
        self._steps_left -= steps
        self._evolution_steps += steps
        return [episode.score for episode in episodes]
