"""The notation for a sigma schedule: a sum of products of positive numbers and h1 to h4."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Schedule = Callable[[float, float], float]  # of the current loss, and of progress from 0 to 1
HEURISTICS = ("h1", "h2", "h3", "h4")


class Term(NamedTuple):
    weight: float
    heuristics: tuple[str, ...]


def parse_schedule(text: str) -> list[Term]:
    terms = []
    for term in re.split(r"(?<!\de)\+", text.lower()):  # the + of 1e+3 is no sum
        factors = [factor.strip() for factor in term.split("*")]
        try:
            weights = [float(factor) for factor in factors if factor not in HEURISTICS]
        except ValueError:
            raise ValueError("write a sum of h1 to h4 with weights, as in h3 + 0.5*h1") from None
        if not all(0 < weight < math.inf for weight in weights):
            raise ValueError("weights must be positive")
        terms.append(Term(math.prod(weights), tuple(f for f in factors if f in HEURISTICS)))
    return terms


def checked_schedule(schedule: Any) -> Any:
    """A function, or the text of a schedule, which may come as a table of weights."""
    if isinstance(schedule, Mapping):
        schedule = " + ".join(f"{weight}*{name}" for name, weight in schedule.items())
    if not callable(schedule):
        schedule = str(schedule)
        parse_schedule(schedule)
    return schedule
