"""Minimising a black-box function: check everything, then run a search to its end."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from genegate.errors import InputError
from genegate.evolution.ask_tell import DomainStrategy
from genegate.evolution.domains import Domain, domain_of
from genegate.evolution.ranges import Choice
from genegate.evolution.searcher import Searcher
from genegate.evolution.strategies import (
    DEFAULT_STRATEGY,
    MINIMIZE,
    STRATEGY,
    Problem,
    by_name,
)
from genegate.evolution.strategy import Strategy
from genegate.fingerprints import Reference, fingerprint
from genegate.jobs.minimum import Minimum, minimum_of, stored_result
from genegate.jobs.search import Search
from genegate.objectives.calls import (
    FunctionLike,
    Functions,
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
from genegate.streams import Stream, stream
from genegate.workers.backends import Backend, backend_at

_NO_BUDGET = 10**12


def minimize(
    f: FunctionLike,
    x0: ArrayLike | Mapping[str, Any],
    algo: str | type[Strategy] = DEFAULT_STRATEGY,
    *,
    sigma: ArrayLike | None = None,
    bounds: Any = None,
    start: Mapping[str, Any] | None = None,
    constraints: FunctionLike | Sequence[FunctionLike] = (),
    args: Any = (),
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
        algo: `auto`, which chooses its methods; a strategy's name; or your own subclass of
            `Strategy`.
        sigma: The first standard deviation, in x's units; for named parameters, as a share of
            each range. By default a quarter of the range, or 0.5 without one.
        bounds: `(low, high)`, each a number, a vector or None; a `(low, high)` for each
            variable; or a `scipy.optimize.Bounds`.
        start: The first values of any named parameters. The others start in the middle.
        constraints: Functions that take what `f` takes, or their names. Each returns a number or
            a list of them, and a point is feasible where all are at most 0.
        args: More arguments for `f` and the constraints: after the vector or, with named
            parameters, for those that are not searched.
        out: A folder for the table of every evaluation. The same call resumes from it.
        ray: A Ray cluster to call `f` on: `HOST:PORT`, `auto` or `local`.
        progress: True shows progress on standard error. A function is given a record for each
            generation instead.
        **settings: `budget`, `noisy`, `seed`, `workers`, `vectorized`, `timeout`, `target`,
            `time_limit` and the strategy's own, as `genegate minimize --help` lists them.
    """
    started = time.perf_counter()
    algo, settings = by_name(algo, settings)
    checked = MINIMIZE.checked(algo, settings)
    domain = domain_of(x0, sigma, bounds, start)
    checked.population_size(len(domain.start))  # to refuse one too large before any work starts
    constraints = _checked_constraints(constraints)
    args = args if isinstance(args, tuple) else (args,)  # as SciPy reads it
    with ExitStack() as stack:
        backend = stack.enter_context(backend_at(ray))
        if backend.remote and checked.workers is None:
            settings["workers"] = backend.cores()
            checked = MINIMIZE.checked(algo, settings)
        objective, *others = (_pinned(each, backend) for each in (f, *constraints))
        functions = Functions(objective, tuple(others), args)
        # Now, as a file may be edited while the workers start.
        code = None if out is None else _fingerprint(f, constraints, args, x0, checked)
        evaluator = stack.enter_context(closing(_evaluator(functions, domain, checked, backend)))
        folder = None
        if out is not None:
            config: dict[str, Any] = {
                "function": function_name(f),
                "fingerprint": code,
                "algo": algo,
            }
            config |= checked.stored() | domain.describe()
            # Left out unless they are used, as in the folders of version 0.1.0.
            config["noisy"] = checked.noisy or None
            config["constraints"] = [function_name(each) for each in constraints] or None
            folder = stack.enter_context(closing(SearchFolder(Path(out).expanduser(), config)))
            algo, checked = folder.algo, MINIMIZE.checked(folder.algo, settings)
        # Version 0.1.0 never rescaled, so replaying its evaluations must not either.
        fixed_for = folder.imported_extent if folder else 0
        begin = partial(checked.method, seed=checked.seed, fixed_for=fixed_for)
        searcher = Searcher(domain, begin, checked.budget, checked.noisy)
        if folder and not folder.extent:  # there is nothing to replay, and so nothing to refuse
            folder.begin_writing()
        listen = progress if callable(progress) else None
        if progress is True:
            name = getattr(settings.get("strategy_class"), "__name__", algo)
            title = f"{name} on {function_name(f)}, seed {checked.seed}"
            status = SearchStatus(checked.budget, checked.time_limit, checked.noisy)
            listen = stack.enter_context(progress_view(title, status))
        search = Search(searcher, domain, evaluator, folder, checked, started, listen)
        search.run()
        found = minimum_of(search, checked)
        if folder is not None:
            folder.finish(stored_result(found, checked.noisy))
    return found


def strategy(
    algo: str,
    x0: ArrayLike | Mapping[str, Any],
    sigma: ArrayLike | None = None,
    *,
    bounds: Any = None,
    start: Mapping[str, Any] | None = None,
    budget: int | None = None,
    noisy: bool = False,
    **settings: Any,
) -> Strategy:
    """An ask/tell strategy, for a loop of your own.

    With `auto`, bounds or named parameters, `centre` is the best candidate so far, and `tell` also
    takes `constraints`. With named parameters, each candidate is a dict.

    Args:
        algo: `auto`, or a strategy's name.
        x0: The first centre, or named parameters, as for `minimize`.
        sigma: The first standard deviation, as for `minimize`.
        bounds: As for `minimize`.
        start: As for `minimize`.
        budget: How many evaluations you will make. `auto` and `heuristic-es` plan by it.
        noisy: Whether a point's loss changes from one generation to the next.
        **settings: `seed`, `population` and the strategy's own.
    """
    checked = STRATEGY.checked(algo, {"budget": budget, **settings})
    domain = domain_of(x0, sigma, bounds, start)
    is_auto = algo == DEFAULT_STRATEGY
    if not (is_auto or bounds is not None or isinstance(x0, Mapping) or np.ptp(domain.sigma)):
        problem = Problem(domain.start, float(domain.sigma[0]), checked.seed, checked.budget, noisy)
        built: Strategy = checked.strategy(problem)
        return built
    if checked.budget is None and algo in ("auto", "heuristic-es"):
        raise InputError(f"{algo} needs a budget, by which it plans")
    begin = partial(checked.method, seed=checked.seed)
    searcher = Searcher(domain, begin, checked.budget or _NO_BUDGET, noisy, measures=False)
    return DomainStrategy(domain, searcher, stream(checked.seed, Stream.CANDIDATES))


def _checked_constraints(given: Any) -> list[FunctionLike]:
    listed = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    for each in listed:
        if not (callable(each) or isinstance(each, str)):
            raise InputError(
                f"a constraint must be a function, not {type(each).__name__}. It holds where it "
                "returns at most 0, which is the opposite of SciPy's 'ineq'"
            )
    return listed


def _pinned(function: FunctionLike, backend: Backend) -> Objective:
    if isinstance(function, str):
        return NamedFunction.pinned(function, backend.remote)
    return load_function(function)  # to refuse what is no function before any worker starts


def _fingerprint(
    f: FunctionLike, constraints: list[FunctionLike], args: Any, x0: Any, settings: MinimizeSettings
) -> str:
    """Of what a config can only name: the functions, `args`, options, code in a setting."""
    parameters = x0.values() if isinstance(x0, Mapping) else ()
    options = [each.options for each in parameters if isinstance(each, Choice)]
    objective, *others = (Reference(g) if isinstance(g, str) else g for g in (f, *constraints))
    code = [value for _, value in settings if callable(value)]
    return fingerprint(objective, options, *code, *others, *([args] if args else []))


def _evaluator(
    functions: Functions, domain: Domain, settings: MinimizeSettings, backend: Backend
) -> Evaluator:
    workers = settings.workers or 1
    # A function given by name shares no state with the caller, so it always runs in a worker,
    # where its crash cannot end the search.
    if workers == 1 and settings.timeout is None and not (backend.remote or functions.any_named):
        return InlineEvaluator(functions, domain.argument)
    return WorkerEvaluator(functions, domain.argument, workers, settings.timeout, backend)
