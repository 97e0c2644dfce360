"""The end of a noisy search. The point that looked best was also lucky, so it is measured afresh.

search, until only the reserve is left of the budget
if there are several finalists, choose among them with a third of the reserve
call the function at the chosen point with the rest: nothing was chosen by those values
"""

import math

import numpy as np

from genegate.evolution.archive import Archive, Method

_RESERVED_SHARE, _RESERVED_CALLS = 0.1, 2
_MOST_VALUES_IN_A_BATCH = 2**16


def reserve_of(budget: int) -> int:
    return min(math.ceil(_RESERVED_SHARE * budget) + _RESERVED_CALLS, budget)


def with_repeats(archive: Archive, search: Method[None]) -> Method[None]:
    """A resumed search that was measuring its result goes on with that, unless it has room."""
    measured = archive.finalists[0] if archive.estimating else None
    positions = next(search)
    while len(positions) <= archive.remaining:
        measured, archive.estimating = None, False
        positions = search.send((yield positions))
    chosen = (yield from _chosen(archive)) if measured is None else measured
    archive.estimating = True
    while True:
        rows = min(archive.budget - archive.evaluations, _MOST_VALUES_IN_A_BATCH // len(chosen))
        yield np.tile(chosen, (max(rows, 1), 1))


def _chosen(archive: Archive) -> Method[np.ndarray]:
    finalists = archive.finalists or [archive.best.position]
    repeats = (archive.budget - archive.evaluations) // (3 * len(finalists))
    repeats = min(repeats, _MOST_VALUES_IN_A_BATCH // len(finalists[0]))
    if len(finalists) == 1 or repeats < 1:
        # Without a trial, a strategy's centre might lie where the constraints do not hold.
        return finalists[-1 if len(archive.best.constraints) else 0]
    results = yield np.repeat(finalists, repeats, axis=0)
    standings = []
    for rows in np.arange(len(results.values)).reshape(-1, repeats):
        worked = rows[np.isfinite(results.values[rows])]
        if not len(worked):
            standings.append((math.inf, math.inf))
            continue
        violation = archive.violations(results.constraints[worked].mean(axis=0))
        standings.append((float(violation), float((results.values[worked] / len(worked)).sum())))
    return finalists[standings.index(min(standings))]
