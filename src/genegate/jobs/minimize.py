"""Minimising a black-box function: check everything, then run a search to its end."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from genegate.errors import RunError
from genegate.evolution.domains import Domain, Frame, domain_of
from genegate.evolution.ranges import Choice, storable
from genegate.evolution.rescaling import RescalingStrategy
from genegate.evolution.strategies import (
    DEFAULT_STRATEGY,
    MINIMIZE,
    STRATEGY,
    Problem,
    StrategySettings,
    by_name,
)
from genegate.evolution.strategy import Strategy
from genegate.evolution.vectors import checked_start
from genegate.fingerprints import Reference, fingerprint
from genegate.jobs.search import Search
from genegate.objectives.calls import (
    FunctionLike,
    NamedFunction,
    Objective,
    function_name,
    load_function,
)
from genegate.objectives.evaluators import Evaluator, InlineEvaluator, WorkerEvaluator
from genegate.reporting.progress import SearchStatus, progress_view
from genegate.runs.metrics import Record
from genegate.runs.search_folder import SearchFolder
from genegate.settings.jobs import MinimizeSettings
from genegate.workers.backends import Backend, backend_at


@dataclass(frozen=True)
class Minimum:
    """The best point that a search evaluated. The names are SciPy's."""

    x: Any  # a vector, or a dict of named parameters
    fun: float
    nfev: int
    nit: int  # generations
    success: bool  # false only where a target was given and not reached
    message: str
    failures: int  # evaluations that raised, hung, died or were not finite; part of `nfev`


def minimize(
    f: FunctionLike,
    x0: ArrayLike | Mapping[str, Any],
    algo: str | type[Strategy] = DEFAULT_STRATEGY,
    *,
    sigma: ArrayLike | None = None,
    bounds: Any = None,
    out: str | PathLike[str] | None = None,
    ray: str | None = None,
    progress: bool | Callable[[Record], None] = False,
    **settings: Any,
) -> Minimum:
    """Search for the lowest value of `f`.

    Args:
        f: A function of a vector or of keywords, or its name as `file.py:function`.
        x0: The vector to start from, or named parameters: each a tuple `(low, high)`, a `Log`,
            an `Int` or a `Choice`.
        algo: The strategy's name, or your own subclass of `Strategy`.
        sigma: The first standard deviation, in x's units; for named parameters, as a share of
            each range. By default a quarter of the range, or 0.5 without one.
        bounds: `(low, high)`, each a number, a vector or None; a `(low, high)` for each
            variable; or a `scipy.optimize.Bounds`.
        out: A folder for the table of every evaluation. The same call resumes from it.
        ray: A Ray cluster to call `f` on: `HOST:PORT`, `auto` or `local`.
        progress: True shows progress on standard error. A function is given a record for each
            generation instead.
        **settings: `budget`, `seed`, `workers`, `vectorized`, `timeout`, `target`, `time_limit`
            and the strategy's own, as `genegate minimize --help` lists them.
    """
    started = time.perf_counter()
    title = f"{getattr(algo, '__name__', algo)} on {function_name(f)}"
    algo, settings = by_name(algo, settings)
    checked = MINIMIZE.checked(algo, settings)
    domain = domain_of(x0, sigma, bounds)
    build = partial(_strategy_in_frame, checked)
    with ExitStack() as stack:
        backend = stack.enter_context(backend_at(ray))
        if backend.remote and checked.workers is None:
            checked = checked.model_copy(update={"workers": backend.cores()})
        objective = NamedFunction.pinned(f, backend.remote) if isinstance(f, str) else f
        # Now, as a file may be edited while the workers start.
        code = None if out is None else _fingerprint(f, x0, checked)
        evaluator = stack.enter_context(closing(_evaluator(objective, domain, checked, backend)))
        folder = None
        if out is not None:
            config = {"function": function_name(f), "fingerprint": code, "algo": algo}
            config |= checked.stored() | domain.describe()
            folder = stack.enter_context(closing(SearchFolder(Path(out).expanduser(), config)))
        # Version 0.1.0 never rescaled, so replaying its evaluations must not either.
        fixed_for = folder.imported_extent if folder else 0
        searcher = RescalingStrategy(domain, build, checked.seed, checked.budget, fixed_for)
        if folder and not folder.extent:  # there is nothing to replay, and so nothing to refuse
            folder.begin_writing()
        listen = progress if callable(progress) else None
        if progress is True:
            title += f", seed {checked.seed}"
            status = SearchStatus(checked.budget, checked.time_limit)
            listen = stack.enter_context(progress_view(title, status))
        search = Search(searcher, domain, evaluator, folder, checked, started, listen)
        search.run()
        found = _result(search, checked)
        if folder is not None:
            folder.finish({"score": found.fun, "x": _stored(found.x), "evaluations": found.nfev})
    return found


def strategy(
    algo: str,
    x0: ArrayLike,
    sigma: float = 0.5,
    *,
    budget: int | None = None,
    noisy: bool = False,
    **settings: Any,
) -> Strategy:
    """An ask/tell strategy, for a loop of your own.

    Args:
        algo: The strategy's name.
        x0: The first centre.
        sigma: The first standard deviation.
        budget: How many evaluations you will make, which `heuristic-es` spreads its schedule over.
        noisy: Whether a point's loss changes from one generation to the next.
        **settings: `seed`, `population` and the strategy's own.
    """
    checked = STRATEGY.checked(algo, {"sigma": sigma, "budget": budget, **settings})
    problem = Problem(checked_start(x0), checked.sigma, checked.seed, checked.budget, noisy)
    built: Strategy = checked.strategy(problem)
    return built


def _strategy_in_frame(
    settings: StrategySettings, frame: Frame, seed: int, budget: int
) -> Strategy:
    origin, limits = np.zeros(len(frame.sigma)), (frame.least_sigma, frame.most_sigma)
    return settings.strategy(Problem(origin, 1.0, seed, budget, False, *limits))


def _fingerprint(f: FunctionLike, x0: Any, settings: MinimizeSettings) -> str:
    """Of what a config can only name: the function, a `Choice`'s options, code in a setting."""
    parameters = x0.values() if isinstance(x0, Mapping) else ()
    options = [each.options for each in parameters if isinstance(each, Choice)]
    code = [value for _, value in settings if callable(value)]
    return fingerprint(Reference(f) if isinstance(f, str) else f, options, *code)


def _stored(x: Any) -> Any:
    if isinstance(x, dict):
        return {name: storable(value) for name, value in x.items()}
    return x.tolist()


def _evaluator(
    f: Objective, domain: Domain, settings: MinimizeSettings, backend: Backend
) -> Evaluator:
    workers = settings.workers or 1
    # A function given by name shares no state with the caller, so it always runs in a worker,
    # where its crash cannot end the search.
    if not isinstance(f, NamedFunction):
        load_function(f)  # to refuse what is no function before any worker starts
        if workers == 1 and settings.timeout is None and not backend.remote:
            return InlineEvaluator(f, domain.argument)
    return WorkerEvaluator(f, domain.argument, workers, settings.timeout, backend)


def _result(search: Search, settings: MinimizeSettings) -> Minimum:
    first = search.first_failure
    if search.best_point is None:
        if first is None:
            raise RunError("the time limit passed before any call had finished")
        error = RunError(f"all {search.evaluations:,} evaluations failed; at the first, {first}")
        for note in getattr(first, "__notes__", ()):
            error.add_note(note)
        raise error
    reached = search.reached_target()
    if reached:
        message = "reached the target"
    else:
        message = "spent the budget" if search.evaluations >= settings.budget else "ran out of time"
        message += "" if settings.target is None else " without reaching the target"
    if first is not None:
        message += f"; {search.failures:,} of {search.evaluations:,} failed: at the first, {first}"
    return Minimum(
        search.domain.argument(search.best_point),
        search.best_value,
        search.evaluations,
        search.generations,
        reached or settings.target is None,
        message,
        search.failures,
    )
