"""The last episodes of training, which give the training score and the user's own metrics."""

from collections.abc import Sequence
from statistics import fmean

from genegate.learning.learner import Metrics
from genegate.learning.trainer import Ended
from genegate.own_metrics import OWN_METRIC, means_of, own_metrics
from genegate.state import Stateful, keys

_EPISODES = 20


class RecentEpisodes(Stateful):
    CHECKPOINT = keys(scores="scores", infos="_infos")

    def __init__(self) -> None:
        self.scores: list[float] = []
        self._infos: list[dict[str, float]] = []  # by column, so that no name is a checkpoint's

    def add(self, episodes: Sequence[Ended]) -> None:
        for episode in episodes[-_EPISODES:]:
            self.scores.append(episode.score)
            self._infos.append({OWN_METRIC + name: value for name, value in episode.info.items()})
        del self.scores[:-_EPISODES], self._infos[:-_EPISODES]

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    def own_metrics(self) -> Metrics:
        names = own_metrics(name for info in self._infos for name in info)
        columns = (OWN_METRIC + name for name in names)
        return means_of({name: [info.get(name) for info in self._infos] for name in columns})
