"""The user's own metrics, from an episode's last `info`: their names and their means."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

OWN_METRIC = "info/"  # begins their columns' names, and none of genegate's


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
