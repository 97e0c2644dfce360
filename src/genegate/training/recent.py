"""The last episodes of training, which give the training score and the user's own metrics."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from genegate.learning.learner import Metrics
from genegate.learning.trainer import Ended
from genegate.state import Stateful, keys

OWN_METRIC = "info/"  # begins their columns' names, and none of genegate's
_EPISODES = 20


def own_metrics(columns: Iterable[str]) -> list[str]:
    """The names of the user's own metrics among these columns, with `is_success` first."""
    names = (name.removeprefix(OWN_METRIC) for name in columns if name.startswith(OWN_METRIC))
    return sorted(dict.fromkeys(names), key=lambda name: name != "is_success")


def shown_as(metric: str) -> str:
    """What people see, beside genegate's own score."""
    return OWN_METRIC + metric if metric == "score" else metric


def means_of(info: Mapping[str, Sequence[float | None]]) -> dict[str, float]:
    """Of each metric in `Evaluation.info`, over the episodes that gave it."""
    return {name: fmean(v for v in values if v is not None) for name, values in info.items()}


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
