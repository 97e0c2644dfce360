"""One call of a user's function, wherever it runs."""

import inspect
import math
import reprlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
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
    constraints: tuple[float, ...] = ()  # each holds at 0 or less; a failure has none

    @property
    def violation(self) -> float:
        return sum(max(0.0, each) for each in self.constraints)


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


class Functions(NamedTuple):
    """All that is called at a point."""

    objective: Objective
    constraints: tuple[Objective, ...] = ()
    args: tuple[Any, ...] = ()

    @property
    def any_named(self) -> bool:
        return any(isinstance(each, NamedFunction) for each in (self.objective, *self.constraints))


def load_function(objective: Objective, role: str = "the objective") -> Callable[..., Any]:
    function: object = objective.load() if isinstance(objective, NamedFunction) else objective
    if not callable(function):
        raise InputError(f"{role} must be a function, not {type(function).__name__}")
    return function


class _Bound:
    """A function with its `args`. What it raises becomes a `RunError`."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], label: str) -> None:
        self._function, self._args, self.label = function, args, label
        self._named_args: dict[str, Any] | None = None

    def __call__(self, argument: Any) -> Any:
        positional, keywords = (argument, *self._args), {}
        if type(argument) is dict:
            if self._named_args is None:
                self._named_args = self._by_name(argument)
            positional = () if self._named_args else self._args
            keywords = argument | self._named_args
        try:
            return self._function(*positional, **keywords)
        except (Exception, SystemExit) as cause:
            # A decorator may supply arguments, so a signature alone proves nothing.
            if isinstance(cause, TypeError) and "argument" in str(cause):
                self._check_signature(positional, keywords, cause)
            raise _printable(RunError.caused_by(cause, self.label)) from None

    def _by_name(self, searched: dict[str, Any]) -> dict[str, Any]:
        """`args` go to the parameters that are not searched, whether those come first or last."""
        bound = self._function.keywords if isinstance(self._function, partial) else {}
        with suppress(ValueError):  # a function written in C may have no signature
            free = [
                name
                for name, each in inspect.signature(self._function).parameters.items()
                if name not in searched | bound
                and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            ]
            if len(free) >= len(self._args):
                return dict(zip(free, self._args, strict=False))
        return {}

    def _check_signature(
        self, positional: tuple[Any, ...], keywords: dict[str, Any], cause: TypeError
    ) -> None:
        try:
            inspect.signature(self._function).bind(*positional, **keywords)
        except ValueError:
            return
        except TypeError:
            given = f"the keywords {', '.join(keywords)}" if keywords else "one vector"
            given += " and args" * bool(self._args and not self._named_args)
            raise InputError(f"{self.label} cannot be called with {given}: {cause}") from None


class Caller:
    """Turns what the functions raise into failures.

    Wrong arguments or a wrong kind of result would fail every call, and are an `InputError`.
    """

    def __init__(self, functions: Functions, to_argument: ToArgument) -> None:
        objective, constraints, args = functions
        self._to_argument = to_argument
        self._objective = _Bound(load_function(objective), args, "the function")
        self._constraints = [
            _Bound(function, args, f"the constraint {function_name(function)}")
            for function in (load_function(each, "a constraint") for each in constraints)
        ]

    def ready(self) -> None:
        pass

    def perform(self, call: Call) -> list[Outcome]:
        rows, argument = call.rows, self._to_argument(call.points)
        started = time.perf_counter()
        try:
            result = self._objective(argument)
            if rows is None and isinstance(result, float) and not self._constraints:
                return [_outcome(result, (), time.perf_counter() - started)]  # the usual, quickly
            values = _numbers(result, rows or 1)
            limits = self._limits(call) if self._constraints else [()] * len(values)
        except RunError as failure:
            return failed(failure, time.perf_counter() - started, rows)
        seconds = (time.perf_counter() - started) / len(values)
        return [_outcome(*pair, seconds) for pair in zip(values, limits, strict=True)]

    def close(self) -> None:
        pass

    def _limits(self, call: Call) -> list[tuple[float, ...]]:
        """Each constraint gets an argument of its own, as a function may change the one it has."""
        columns = [
            _constraint_table(each(self._to_argument(call.points)), call.rows, each.label)
            for each in self._constraints
        ]
        return [tuple(row) for row in np.hstack(columns).tolist()]


def failed(failure: RunError, seconds: float, rows: int | None) -> list[Outcome]:
    rows = rows or 1
    return [Outcome(math.nan, seconds / rows, failure)] * rows


def _printable(failure: RunError) -> RunError:
    """Without lone surrogates, which an undecodable file name brings and UTF-8 cannot hold."""
    message, *notes = (
        text.encode(errors="backslashreplace").decode()
        for text in (str(failure), *failure.__notes__)
    )
    failure.args, failure.__notes__ = (message,), notes
    return failure


def _outcome(value: float, constraints: tuple[float, ...], seconds: float) -> Outcome:
    if not math.isfinite(value):
        return Outcome(math.nan, seconds, RunError(f"the function returned {value}"))
    for each in constraints:
        if not math.isfinite(each):
            return Outcome(math.nan, seconds, RunError(f"a constraint returned {each}"))
    return Outcome(float(value), seconds, None, constraints)


def _constraint_table(result: Any, rows: int | None, label: str) -> np.ndarray:
    """[rows, constraints], from a number or a list for a point, or a row of them for each point."""
    hint = ""
    with suppress(TypeError, ValueError, OverflowError):
        values = np.ma.asarray(result)
        is_number = values.dtype.kind == "O" and hasattr(result, "__float__")  # as a Fraction is
        if values.dtype.kind == "b":
            hint = "; it holds where it is at most 0, so for a <= b return a - b"
        fits = (
            values.ndim <= 1 if rows is None else values.shape[:1] == (rows,) and values.ndim <= 2
        )
        if fits and values.size and (values.dtype.kind in "iuf" or is_number):
            table: np.ndarray = np.ma.filled(values.astype(np.float64), math.nan)
            return table.reshape(rows or 1, -1)
    wanted = "a number, or a list of them" + f", for each of {rows} points" * (rows is not None)
    raise InputError(f"{label} must return {wanted}, but returned {reprlib.repr(result)}{hint}")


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
