"""One call of a user's function, wherever it runs."""

import inspect
import math
import reprlib
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from genegate.errors import InputError, RunError, unknown_name
from genegate.usercode.files import absolute
from genegate.usercode.snapshots import Snapshot, snapshot_of

FunctionLike = str | Callable[..., Any]
ToArgument = Callable[[np.ndarray], Any]  # from points to what the function takes


class Call(NamedTuple):
    indices: Sequence[int]  # the evaluations that it makes
    points: np.ndarray  # one point, or rows of them if the function is vectorised

    @property
    def rows(self) -> int | None:
        return len(self.points) if self.points.ndim == 2 else None


class Outcome(NamedTuple):
    """The evaluation of one point."""

    value: float  # NaN for a failure
    seconds: float
    failure: RunError | None = None


def function_name(function: FunctionLike) -> str:
    if isinstance(function, str):
        return function.rpartition(":")[2]
    return getattr(function, "__name__", type(function).__name__)


class NamedFunction(NamedTuple):
    """`file.py:name` or `module:name`, with its code as that was when the search began."""

    code: Snapshot
    location: str
    name: str

    @classmethod
    def pinned(cls, reference: str, remote: bool) -> "NamedFunction":
        location, _, name = absolute(reference).rpartition(":")
        if not location:
            raise InputError(f"name a function as FILE.py:FUNCTION, not {reference!r}")
        # A node lacks this disk, so it also needs the files that only importing reveals.
        return cls(snapshot_of(location) if remote else Snapshot.of(location), location, name)

    def load(self) -> Any:
        """For a worker: the code stays active, as the function may import more when called."""
        self.code.activate()
        module = self.code.load(self.location)
        if not hasattr(module, self.name):
            raise unknown_name("function", self.name, (n for n in vars(module) if n[0] != "_"))
        return getattr(module, self.name)


Objective = NamedFunction | Callable[..., Any]


def load_function(objective: Objective) -> Callable[..., Any]:
    function: object = objective.load() if isinstance(objective, NamedFunction) else objective
    if not callable(function):
        raise InputError(f"the objective must be a function, not {type(function).__name__}")
    return function


class Caller:
    """Turns what a function raises into failures.

    Wrong arguments or a wrong kind of result would fail every call, and are an `InputError`.
    """

    def __init__(self, function: Objective, to_argument: ToArgument) -> None:
        self._function, self._to_argument = load_function(function), to_argument

    def ready(self) -> None:
        pass

    def perform(self, call: Call) -> list[Outcome]:
        function, argument, rows = self._function, self._to_argument(call.points), call.rows
        started = time.perf_counter()
        try:
            result = function(**argument) if type(argument) is dict else function(argument)
        except (Exception, SystemExit) as cause:
            seconds = time.perf_counter() - started
            # A decorator may supply arguments, so a signature alone proves nothing.
            if isinstance(cause, TypeError) and "argument" in str(cause):
                _check_signature(function, argument, cause)
            return failed(_printable(RunError.caused_by(cause, "the function")), seconds, rows)
        seconds = time.perf_counter() - started
        if rows is None:
            return [
                _outcome(result if isinstance(result, float) else _numbers(result, 1)[0], seconds)
            ]
        return [_outcome(value, seconds / rows) for value in _numbers(result, rows)]

    def close(self) -> None:
        pass


def failed(failure: RunError, seconds: float, rows: int | None) -> list[Outcome]:
    rows = rows or 1
    return [Outcome(math.nan, seconds / rows, failure)] * rows


def _check_signature(function: Callable[..., Any], argument: Any, cause: TypeError) -> None:
    named = type(argument) is dict
    try:
        signature = inspect.signature(function)
        signature.bind(**argument) if named else signature.bind(argument)
    except ValueError:  # a function written in C may have no signature
        return
    except TypeError:
        given = f"the keywords {', '.join(argument)}" if named else "one vector"
        raise InputError(f"the function cannot be called with {given}: {cause}") from None


def _printable(failure: RunError) -> RunError:
    """Without lone surrogates, which an undecodable file name brings and UTF-8 cannot hold."""
    message, *notes = (
        text.encode(errors="backslashreplace").decode()
        for text in (str(failure), *failure.__notes__)
    )
    failure.args, failure.__notes__ = (message,), notes
    return failure


def _outcome(value: float, seconds: float) -> Outcome:
    if math.isfinite(value):
        return Outcome(float(value), seconds)
    return Outcome(math.nan, seconds, RunError(f"the function returned {value}"))


def _numbers(result: Any, count: int) -> list[float]:
    try:
        if (
            hasattr(result, "__float__")
            and count == 1
            and not isinstance(result, np.ndarray | np.generic)
        ):
            return [float(result)]  # an int, a Fraction, a tensor
        values = np.asarray(result)
        if values.dtype.kind in "biuf" and values.size == count:
            values = values.astype(np.float64)
            if isinstance(result, np.ma.MaskedArray):  # what lies under a mask is no value
                values[np.ma.getmaskarray(result)] = math.nan
            numbers: list[float] = values.ravel().tolist()
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    wanted = "a number" if count == 1 else f"{count} numbers, one for each point"
    raise InputError(
        f"the function must return {wanted}, but returned {reprlib.repr(result)} "
        f"({type(result).__name__})"
    )
