"""Reading the start, sigma and bounds of a vector, in each form that a user may write them."""

from typing import Any, NamedTuple

import numpy as np

from genegate.errors import InputError

MAX_DIMENSIONS = 10_000_000

Ends = tuple[np.ndarray, np.ndarray]


class Bounds(NamedTuple):
    """Bounds with one reading. The names are those of `scipy.optimize.Bounds`, slow to import."""

    lb: Any
    ub: Any


def checked_start(x0: Any) -> np.ndarray:
    start = np.atleast_1d(_numbers("x0", x0))
    if start.size == 0:
        raise InputError("x0 is empty: it needs at least one number")
    if start.ndim != 1 or len(start) > MAX_DIMENSIONS:
        raise InputError(f"x0 must be a vector of at most {MAX_DIMENSIONS:,}, not {start.shape}")
    for at in np.flatnonzero(~np.isfinite(start))[:1]:
        raise InputError(f"x0 must be finite, and x0[{at}] is {start[at]}")
    return start


def checked_sigma(given: Any, size: int) -> np.ndarray:
    sigma = _vector("sigma", given, size)
    if not ((sigma > 0) & np.isfinite(sigma)).all():
        raise InputError("sigma must be positive and finite")
    return sigma


def checked_bounds(bounds: Any, start: np.ndarray) -> Ends:
    """The lows and the highs. With two variables, `(lows, highs)` also looks like two pairs."""
    fitting, problems = [], []
    readings = _readings(bounds, len(start))
    for form, reading in readings.items():
        try:
            fitting.append(_ends(reading, start))
        except InputError as problem:
            problems.append(f"read as {form}, {problem}")
    if not fitting:
        raise InputError("the bounds do not fit: " + "; ".join(problems))
    if not np.array_equal(fitting[0], fitting[-1]):
        raise InputError(
            "the bounds fit x0 both as (lows, highs) and as a pair for each variable; write "
            + ", or ".join(map(_unambiguous, fitting))
        )
    return fitting[0]


def _readings(bounds: Any, size: int) -> dict[str, Bounds]:
    if bounds is None:
        bounds = Bounds(None, None)
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        return {"(lows, highs)": Bounds(bounds.lb, bounds.ub)}
    readings = {}
    if _length(bounds) == 2:
        readings["(lows, highs)"] = Bounds(*bounds)
    if _length(bounds) == size and all(_length(pair) == 2 for pair in bounds):
        readings["a pair for each variable"] = Bounds(
            [-np.inf if low is None else low for low, _ in bounds],
            [np.inf if high is None else high for _, high in bounds],
        )
    if not readings:
        raise InputError(
            "bounds must be (low, high), of numbers or of vectors, a scipy.optimize.Bounds, or a "
            f"(low, high) for each of x0's {size} variables"
        )
    return readings


def _length(given: Any) -> int | None:
    try:
        return None if isinstance(given, str | set | dict) else len(given)
    except TypeError:
        return None


def _ends(bounds: Bounds, start: np.ndarray) -> Ends:
    low = _vector("the lower bound", -np.inf if bounds.lb is None else bounds.lb, len(start))
    high = _vector("the upper bound", np.inf if bounds.ub is None else bounds.ub, len(start))
    for at in np.flatnonzero(low > high)[:1]:
        raise InputError(f"they are reversed at index {at}: {low[at]} is above {high[at]}")
    for at in np.flatnonzero((start < low) | (start > high))[:1]:
        raise InputError(f"x0[{at}] is {start[at]}, outside its bounds of {low[at]} to {high[at]}")
    return low, high


def _unambiguous(ends: Ends) -> str:
    low, high = (end.tolist() for end in ends)
    return (
        f"scipy.optimize.Bounds({low}, {high}) for x[0] from {low[0]} to {high[0]} "
        f"(as a flag, --bounds {low[0]},{low[1]}:{high[0]},{high[1]})"
    )


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        return np.array(given, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as cause:
        raise InputError(f"{name} must be numbers ({cause})") from None


def _vector(name: str, given: Any, size: int) -> np.ndarray:
    values = _numbers(name, given)
    if values.shape not in ((), (1,), (size,)) or np.isnan(values).any():
        raise InputError(f"{name} must be one number or {size} of them, none NaN")
    return np.broadcast_to(values, size)
