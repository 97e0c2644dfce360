"""Tuning an algorithm's settings, in three stages that share no seed.

- search: `minimize`'s model chooses trials, the first at the defaults. Poor ones stop early.
- choice: the best few run again, in heats that each keep the better ones.
- test: the winner and the defaults run again. Only these runs give the reported scores.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice, product
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from genegate.algorithms.registry import DEFAULT_ALGORITHM, TRAIN
from genegate.envs.sources import EnvLike, EnvSource, Wrappers, env_source, with_wrappers
from genegate.errors import InputError, RunError
from genegate.evolution.searcher import Searcher
from genegate.evolution.strategies import AutoSettings
from genegate.jobs.execution import Progress
from genegate.jobs.interrupts import watched
from genegate.jobs.search_space import SearchSpace
from genegate.jobs.train import defaults_of, planned
from genegate.jobs.trials import Machine, Runs, median_bars
from genegate.reporting import tables
from genegate.reporting.progress import ComparisonStatus, progress_view
from genegate.reporting.tuning import Findings, outcome_of
from genegate.runs.tuning_folder import Stage, Trial, TuningFolder
from genegate.settings.base import A_FUNCTION
from genegate.settings.jobs import TuneSettings

_HEATS = (6, 1), (3, 2), (2, 2)  # the finalists in each, and the runs that each of them makes
_TRIALS_FOR_A_FINALIST = 4  # a small search leaves out the first heats
_STAGES: tuple[Stage, ...] = ("search", "choice", "test")
_NOT_THE_QUESTION = ("env", "env_args", "workers", "device", "seed")


@dataclass(frozen=True)
class Tuned:
    """The better of the best settings found and the defaults. Print it for the tables."""

    settings: dict[str, Any]  # keywords of `train`, beside `algo` and `steps`
    score: float  # their mean over new seeds
    default_score: float  # the defaults', on the same seeds
    improved: bool  # whether the gain is too large to be luck
    summary: str
    runs: list[dict[str, Any]]  # the rows of `trials.csv`
    path: Path | None
    _text: str = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """All but the path as plain data, as `--json` prints it."""
        names = "score", "default_score", "improved", "summary", "runs"
        settings = {n: A_FUNCTION if callable(v) else v for n, v in self.settings.items()}
        return {"settings": settings} | {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        return self._text


@watched
def tune(
    env: EnvLike,
    algo: str = DEFAULT_ALGORITHM,
    *,
    params: Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
    preset: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Wrappers | None = None,
    ray: str | None = None,
    progress: Progress = False,
    **settings: Any,
) -> Tuned:
    """Search for the settings with which `algo` scores best, and test them against the defaults.

    Args:
        env: As for `train`.
        algo: The algorithm's name.
        params: The settings to search, in place of the algorithm's own: each a tuple
            `(low, high)`, a `Log`, an `Int` or a `Choice`.
        out: A folder for the runs' record, a `config.toml` for `train`, and a page. The same call
            resumes from it. Without it, nothing is kept.
        preset: A paper's settings, which then count as the defaults.
        env_kwargs: As for `train`.
        wrappers: As for `train`.
        ray: A Ray cluster to run on: `HOST:PORT`, `auto` or `local`.
        progress: True shows progress on standard error. A function is given a record as each
            run ends instead.
        **settings: `steps` of one trial, `trials`, `seeds`, `side_by_side`, `seed` and `workers`,
            as `genegate tune --help` lists them. Any other setting of `train` holds for every
            run, and is not searched.
    """
    fixed = {n: v for n, v in settings.items() if n not in TuneSettings.model_fields}
    own = TuneSettings.checked({n: v for n, v in settings.items() if n not in fixed})
    for name in sorted({"time_limit", "target"} & fixed.keys()):
        raise InputError(f"tune compares runs of the same steps, so it takes no {name}")
    TRAIN.checked(algo, fixed, preset)  # before an environment is built
    source = env_source(env, with_wrappers(env_kwargs, wrappers))
    given = fixed | {"steps": own.steps}
    plan, config = planned(source, algo, preset, None, None, given)
    plan.check()

    def check(searched: dict[str, Any]) -> Any:
        defaults = defaults_of(algo, plan.facts, preset, given | searched, own.steps)
        return TRAIN.checked(algo, given | searched, preset, defaults)

    space = SearchSpace(TRAIN[algo], params, fixed, check)
    with ExitStack() as stack:
        folder = None
        if out is not None:
            question = {n: v for n, v in config.items() if n not in _NOT_THE_QUESTION}
            question |= {"seed": own.seed, "params": space.domain.describe()["parameters"]}
            folder = stack.enter_context(closing(TuningFolder(Path(out).expanduser(), question)))
        total = (
            own.trials + sum(finalists * each for finalists, each in _heats(own)) + 2 * own.seeds
        )
        listen = _listener(progress, f"Tuning {algo} on {source.label}", total, stack)
        machine = Machine(ray, own.workers, max(own.side_by_side, 2 * own.seeds), plan.most_at_once)
        keywords = given | {"algo": algo, "preset": preset}
        runs = stack.enter_context(closing(Runs(source, keywords, space, folder, machine, listen)))
        trials, favourite = _search(runs, space, own)
        choice, winner = _choose(runs, space, own, trials, favourite)
        tests = _test(runs, own, winner)
        made = [
            (each, space.settings(each.point) if each.point else space.defaults)
            for each in (*trials, *choice, *tests)
        ]
        findings = Findings(f"{algo} on {source.label}", own.steps, space.parameters, made)
        chosen = {name: getattr(plan.settings, name) for name in fixed}
        chosen |= {"preset": preset} if preset else {}
        chosen |= findings.winner_settings if findings.prefers_winner else {}
        scores = findings.score, findings.default_score, findings.is_clear
        path = folder.path if folder else None
        tuned = Tuned(chosen, *scores, findings.summary, findings.rows(), path, findings.text())
        if folder is not None:
            result = tuned.as_dict()
            config = _environment(source) | {"algo": algo, "steps": own.steps} | result["settings"]
            folder.finish(result, config, tables.as_csv(result.pop("runs")), findings.page())
        return tuned


def _search(runs: Runs, space: SearchSpace, own: TuneSettings) -> tuple[list[Trial], list[float]]:
    """The trials, and the point that the model believes best.

    The model begins again from the trials so far at each batch, so resuming needs only those.
    """
    trials: list[Trial] = []
    begin = partial(AutoSettings(population=own.side_by_side).method, seed=own.seed)
    while True:
        searcher = Searcher(space.domain, begin, own.trials, noisy=True, measures=False)
        if trials:
            searcher.adopt(np.array([each.point for each in trials]), estimating=False)
            losses = [np.nan if each.score is None else -each.score for each in trials]
            searcher.tell(np.array(losses), np.empty((len(trials), 0)))
        points = searcher.ask()[: own.trials - len(trials)].tolist()
        if not points:
            return trials, searcher.recommended.tolist()
        for first in range(0, len(points), own.side_by_side):
            batch = enumerate(points[first : first + own.side_by_side], len(trials))
            waiting = [Trial("search", n, _seed(own, "search", n), point) for n, point in batch]
            trials += runs.made(waiting, median_bars(trials))
        _check_some_worked(trials, "trials")


def _choose(
    runs: Runs, space: SearchSpace, own: TuneSettings, trials: list[Trial], favourite: list[float]
) -> tuple[list[Trial], Trial]:
    """The finalists' new runs, and the trial that wins. The model's favourite is a finalist."""
    worked = [each for each in trials if each.score is not None]
    worked.sort(key=lambda each: -outcome_of(each, trials))
    worked.sort(key=lambda each: not np.allclose(each.point or (), favourite, atol=0))
    distinct: dict[str, Trial] = {}
    for each in worked:
        distinct.setdefault(str(space.settings(each.point or [])), each)
    finalists, seeds = [*distinct.values()], (_seed(own, "choice", index) for index in count())
    made: list[Trial] = []

    def mean(finalist: Trial) -> float:
        """Its trial counts for half a run, as that was chosen for being high."""
        again = [outcome_of(each, trials + made) for each in made if each.number == finalist.number]
        return fmean([*again, *again, outcome_of(finalist, trials)])

    for size, repeats in _heats(own):
        heat = product(finalists[:size], islice(seeds, repeats))
        made += runs.made([Trial("choice", each.number, seed, each.point) for each, seed in heat])
        finalists = sorted(finalists[:size], key=mean, reverse=True)
    return made, finalists[0]


def _heats(own: TuneSettings) -> list[tuple[int, int]]:
    *earlier, last = _HEATS
    return [heat for heat in earlier if heat[0] * _TRIALS_FOR_A_FINALIST <= own.trials] + [last]


def _test(runs: Runs, own: TuneSettings, winner: Trial) -> list[Trial]:
    seeds = [_seed(own, "test", index) for index in range(own.seeds)]
    entries = (winner.number, winner.point), (None, None)
    made = runs.made([Trial("test", n, seed, point) for seed in seeds for n, point in entries])
    _check_some_worked(made, "runs of the last stage")
    return made


def _seed(own: TuneSettings, stage: Stage, index: int) -> int:
    """Far from the small seeds with which users will check the result."""
    rng = np.random.default_rng([own.seed, _STAGES.index(stage), index])
    return int(rng.integers(2**20, 2**31))


def _check_some_worked(trials: list[Trial], what: str) -> None:
    if all(each.failure for each in trials):
        cause, _, details = str(trials[0].failure).partition("\n")
        error = RunError(f"all {len(trials):,} {what} failed; at the first, {cause}")
        if details:
            error.add_note(details)
        raise error


def _environment(source: EnvSource) -> dict[str, Any]:
    """As a settings file names it. One that was given as an object has no such name."""
    if source.origin is None:
        return {}
    return {"env": source.origin.env, "env_args": list(source.origin.env_args) or None}


def _listener(
    progress: Progress, title: str, total: int, stack: ExitStack
) -> Callable[[Trial, bool], None]:
    """Takes each run, and whether it was made now and not in an earlier sitting."""
    show = progress if callable(progress) else None
    if progress is True:
        show = stack.enter_context(progress_view(title, ComparisonStatus(total, None)))
        show(ComparisonStatus.record(0, 0, None))
    started, done, made = time.perf_counter(), 0, 0

    def listen(trial: Trial, is_new: bool) -> None:
        nonlocal done, made
        done, made, seconds = done + 1, made + is_new, time.perf_counter() - started
        if show and is_new:
            record = ComparisonStatus.record(done, seconds, Findings.headline(trial))
            show({**record, "runs_per_second": made / seconds})

    return listen
