"""Sharing a budget: evolution gets a turn when gradients stall, and keeps it while it pays.

Evolution sees the true score, where gradients see a discounted one, and it explores with whole
episodes of one behaviour. It works on a copy, so it costs the gradients only its steps.
"""

from statistics import fmean

from genegate.collect.arena import Arena
from genegate.collect.episodes import Episode, clear_gain
from genegate.learners.gradient import GradientTrainer
from genegate.learners.output_search import CANDIDATES, OutputSearch
from genegate.learners.trainer import Trainer, Value
from genegate.learners.trend import Trend
from genegate.networks.spec import Parameters
from genegate.settings.gradient import GatedSettings
from genegate.state import State, keys
from genegate.streams import Stream, episode_seeds, stream

_WINDOWS = 40  # in the budget
_GENERATIONS = 6  # in a round, which ends by scoring the centre on the validation episodes
_VALIDATION_EPISODES = 8
_TRIAL_EPISODES = CANDIDATES * _GENERATIONS + 2 * _VALIDATION_EPISODES
_MOST_FOR_A_TRIAL = 0.25  # of the budget
_WORTHWHILE = 0.15  # a round's gain, as a share of all that the run has gained
_CREDIT = 2  # rounds that such a gain buys


class Turns(Trainer):
    """The policy is the gradient learner's latest, unless an evolved one has beaten it."""

    CHECKPOINT = keys(
        steps="steps",
        gradient="_gradient",
        trend="_trend",
        search="_search",
        rng="_rng",
        evolved="_evolved",
        standard="_standard",
        credit="_credit",
        generations="_generations",
        turn_best="_turn_best",
        pause="_pause",
        pause_began="_pause_began",
        evolution_steps="_evolution_steps",
    )

    def __init__(self, arena: Arena, settings: GatedSettings, gradient: GradientTrainer) -> None:
        self._arena, self._budget, self._gradient = arena, settings.steps, gradient
        self._trend = Trend(max(settings.batch_size, settings.steps // _WINDOWS))
        self._search = OutputSearch(arena, gradient.parameters, settings.seed)
        self._rng = stream(settings.seed, Stream.GENERATION_EPISODES)
        self._validation = episode_seeds(self._rng, _VALIDATION_EPISODES)
        self._cut_at = 1 + int(2 * _MOST_FOR_A_TRIAL * settings.steps / _TRIAL_EPISODES)
        self.parameters = gradient.parameters
        self.steps = self._evolution_steps = 0
        self._evolved = False  # whether `parameters` are
        self._standard: list[float] = []  # their returns on the validation episodes
        self._credit = self._generations = 0  # of evolution's turn
        self._turn_best = 0.0  # what its next round must gain on: at first, the gradients' score
        self._pause, self._pause_began = 1, 0  # in windows

    def state(self) -> State:
        return super().state() | {"latest": self._gradient.parameters}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._gradient.parameters = Parameters.restored(state["latest"])

    def advance(self) -> list[float]:
        return self._evolve() if self._credit else self._descend()

    def metrics(self) -> dict[str, Value]:
        phase = {"phase": "evolution"} if self._credit else {}
        own = {"evolution_steps": self._evolution_steps, "evolved_score": self._evolved_score}
        return self._gradient.metrics() | phase | own

    @property
    def _evolved_score(self) -> float | None:
        return fmean(self._standard) if self._evolved else None

    def _descend(self) -> list[float]:
        gradient, trend = self._gradient, self._trend
        gradient.steps = self.steps  # its learning rate follows the whole budget
        scores = gradient.advance()
        closed = trend.record(gradient.steps - self.steps, scores)
        self.steps = gradient.steps
        if self._evolved and closed and trend.means[-1] > fmean(self._standard):
            self._evolved = False
        if not self._evolved:
            self.parameters = gradient.parameters
        elif self.steps >= self._budget:
            self._weigh_latest()
        if closed and self._turn_is_due():
            self._search.restart(gradient.parameters)
            self._credit, self._generations = 1, 0
            self._pause, self._pause_began = 2 * self._pause, len(trend.means)
        return scores

    def _turn_is_due(self) -> bool:
        trend = self._trend
        allowance = min(_MOST_FOR_A_TRIAL * self._budget, self._budget - self.steps)
        rested = len(trend.means) >= self._pause_began + self._pause
        affordable = _TRIAL_EPISODES * trend.episode_length <= allowance
        return rested and affordable and trend.stalled(self._evolved_score)

    def _evolve(self) -> list[float]:
        (seed,) = episode_seeds(self._rng, 1)
        returns = self._paid(self._search.play_generation(seed, self._cut_at))
        self._generations += 1
        if self._generations == 1:
            if max(returns) < (self._trend.origin + self._trend.means[-1]) / 2:  # hopeless
                self._credit = 0
            if self._credit or self.steps >= self._budget:
                self._weigh_latest()
        elif self._generations % _GENERATIONS == 0 or self.steps >= self._budget:
            self._end_round()
        return returns

    def _weigh_latest(self) -> None:
        """Let the gradient learner's policy challenge the evolved one, if any."""
        latest = self._gradient.parameters
        returns = self._validate(latest)
        self._turn_best = fmean(returns)
        if not self._evolved or sum(returns) >= sum(self._standard):
            self.parameters, self._standard, self._evolved = latest, returns, False

    def _end_round(self) -> None:
        """A search soon settles on one peak, so a fresh start is then worth more than going on."""
        centre = self._search.centre
        returns = self._validate(centre)
        if clear_gain(returns, self._standard):
            self.parameters, self._standard, self._evolved, self._pause = centre, returns, True, 1
        gain = fmean(returns) - self._turn_best
        self._turn_best += max(0, gain)
        if gain > _WORTHWHILE * abs(fmean(self._standard) - self._trend.origin):
            self._credit = _CREDIT
        else:
            self._credit -= 1
            self._search.narrow()

    def _validate(self, parameters: Parameters) -> list[float]:
        return self._paid(self._arena.play_episodes(parameters, self._validation, self._cut_at))

    def _paid(self, episodes: list[Episode]) -> list[float]:
        """The episodes' returns, once their steps are charged to the budget."""
        steps = sum(episode.length for episode in episodes)
        self.steps += steps
        self._evolution_steps += steps
        return [episode.score for episode in episodes]
