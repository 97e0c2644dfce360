"""What a finished search found."""

import math
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from genegate.errors import RunError
from genegate.evolution.ranges import storable
from genegate.jobs.search import Best, Search
from genegate.objectives.calls import Outcome
from genegate.settings.jobs import MinimizeSettings

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Minimum:
    """The best feasible point that a search evaluated. The first names are SciPy's.

    With `noisy`, `x` is the point that it recommends, and `fun` the mean of new calls there.
    """

    x: Any  # a vector, or a dict of named parameters
    fun: float
    nfev: int
    nit: int  # generations
    success: bool  # false where no point was feasible, or a target was not reached
    message: str
    failures: int  # evaluations that raised, hung, died or were not finite; part of `nfev`
    feasible: bool = True  # if not, `x` is the point that came nearest
    constraints: tuple[float, ...] = ()  # their values at `x`
    interval: tuple[float, float] | None = None  # with `noisy`: 95%, for the true mean at `x`


def minimum_of(search: Search, settings: MinimizeSettings) -> Minimum:
    first = search.first_failure
    if search.best is None:
        if first is None:
            raise RunError("the time limit passed before any call had finished")
        error = RunError(f"all {search.evaluations:,} evaluations failed; at the first, {first}")
        for note in getattr(first, "__notes__", ()):
            error.add_note(note)
        raise error
    (point, outcome), interval, repeats = _measured(search) or (search.best, None, 0)
    feasible = not outcome.violation
    reached = settings.target is not None and feasible and outcome.value <= settings.target
    if reached:
        message = "reached the target"
    else:
        message = "spent the budget" if search.evaluations >= settings.budget else "ran out of time"
        message += "" if settings.target is None else " without reaching the target"
    if not feasible:
        message += (
            ", and its result is not feasible" if repeats else ", and found no feasible point"
        )
    if settings.noisy and not repeats:
        message += "; no call measured its result, so its value is the luckiest draw"
    elif repeats == 1:
        message += "; only one call measured its result"
    if first is not None:
        message += f"; {search.failures:,} of {search.evaluations:,} failed: at the first, {first}"
    return Minimum(
        search.domain.argument(point),
        outcome.value,
        search.evaluations,
        search.generations,
        feasible and (reached or settings.target is None),
        message,
        search.failures,
        feasible,
        outcome.constraints,
        interval,
    )


def _measured(search: Search) -> tuple[Best, tuple[float, float] | None, int] | None:
    """The mean of a noisy search's last repeats, Student's interval for it, and their number."""
    latest = [search.repeats[number] for number in sorted(search.repeats, reverse=True)]
    if not latest:
        return None
    point = latest[0].point
    there = takewhile(lambda each: _is_same(each.point, point), latest)
    outcomes = [each.outcome for each in there]
    # About the first, so that an exact number stays exact: a constraint at 0 must still hold.
    table = np.array([(each.value, *each.constraints) for each in outcomes])
    mean, *constraints = (table[0] + (table - table[0]).mean(axis=0)).tolist()
    count, interval = len(outcomes), None
    if count > 1:
        from scipy.special import stdtrit  # late, as it is slow to import

        spread = math.hypot(*(table[:, 0] - mean)) / math.sqrt(count * (count - 1))
        half = float(stdtrit(count - 1, (1 + _CONFIDENCE) / 2)) * spread
        interval = mean - half, mean + half
    return Best(np.array(point), Outcome(mean, 0, None, tuple(constraints))), interval, count


def _is_same(first: list[float], second: list[float]) -> bool:
    """But for rounding: after a resume, a `Log` parameter has been through its logarithm."""
    return first == second or np.allclose(first, second, rtol=1e-13, atol=0)


def stored_result(found: Minimum, noisy: bool) -> dict[str, Any]:
    """For `result.json`. An infeasible point gets no score, by which a report would rank it."""
    is_named = isinstance(found.x, dict)
    x = {name: storable(value) for name, value in found.x.items()} if is_named else found.x.tolist()
    score = {"score": found.fun} if found.feasible else {"failure": f"The search {found.message}."}
    constraints = {"constraints": found.constraints} if found.constraints else {}
    interval = {"interval": found.interval} if noisy else {}
    return score | {"x": x, "evaluations": found.nfev} | constraints | interval
