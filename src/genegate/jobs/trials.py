"""Making the runs of `tune`: side by side, stopped early if they do poorly, and never twice."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from genegate.envs.sources import EnvSource
from genegate.errors import Error, RunError
from genegate.jobs.batch import share_the_machine
from genegate.jobs.evaluate import evaluate
from genegate.jobs.search_space import SearchSpace
from genegate.jobs.train import train
from genegate.runs.tuning_folder import MARKS, Trial, TuningFolder
from genegate.training.callbacks import Event
from genegate.workers.backends import backend_at
from genegate.workers.dispatcher import Dispatcher

_JUDGED_MARKS = range(1, 7)  # from two tenths to seven: earlier says little, later saves little
_FEWEST_TO_COMPARE = 3


class Machine(NamedTuple):
    ray: str | None
    workers: int | None
    useful: int  # the most runs that are ever waiting at once
    most_at_once: int | None  # that one machine can take, if that is not one for each core


class Order(NamedTuple):
    trial: Trial
    settings: dict[str, Any]
    bars: Sequence[float | None]  # at each mark, the training score below which it is stopped


def median_bars(earlier: Sequence[Trial]) -> list[float | None]:
    """The median stopping rule (Golovin and others, 2017), among the trials that got so far."""
    bars: list[float | None] = [None] * MARKS
    for mark in _JUDGED_MARKS:
        scores = [score for each in earlier for score in each.curve[mark : mark + 1]]
        known = [score for score in scores if score is not None]
        bars[mark] = median(known) if len(known) >= _FEWEST_TO_COMPARE else None
    return bars


class Runs:
    """`fixed` are the keywords of `train` that every run has. Workers start when first needed."""

    def __init__(
        self,
        source: EnvSource,
        fixed: dict[str, Any],
        space: SearchSpace,
        folder: TuningFolder | None,
        machine: Machine,
        listen: Callable[[Trial, bool], None],
    ) -> None:
        self._source, self._fixed, self._space = source, fixed, space
        self._folder, self._machine, self._listen = folder, machine, listen
        self._earlier = {each.key: each for each in folder.earlier} if folder else {}
        self._stack = ExitStack()
        self._dispatcher: Dispatcher | None = None
        self.close = self._stack.close

    def made(self, planned: Sequence[Trial], bars: Sequence[float | None] = ()) -> list[Trial]:
        """Each with its outcome. One that was made before keeps the settings that it had then."""
        done, orders = {}, []
        for trial in planned:
            earlier = self._earlier.get(trial.key)
            if earlier and not earlier.failure:
                done[trial.key] = earlier
                self._listen(earlier, False)
                continue
            point = earlier.point if earlier else trial.point
            settings = {} if point is None else self._space.settings(point)
            orders.append(Order(trial._replace(point=point), settings, bars))
        for order, result, seconds in self._workers().run(iter(orders)) if orders else ():
            if isinstance(result, RunError):  # its worker died
                result = order.trial._replace(failure=str(result), seconds=round(seconds, 3))
            done[result.key] = result
            if self._folder:
                self._folder.add(result)
            self._listen(result, True)
        return [done[trial.key] for trial in planned]

    def _workers(self) -> Dispatcher:
        if self._dispatcher is None:
            ray, workers, useful, most_at_once = self._machine
            backend = self._stack.enter_context(backend_at(ray))
            cores = workers or backend.cores()
            at_once = min(cores, useful)
            if most_at_once and not (workers or backend.remote):
                at_once = min(at_once, most_at_once)
            spare = 1 if backend.remote else cores // at_once  # processes that play, in each run
            keywords = self._fixed | {"workers": spare}
            build = partial(_Runner, self._source, keywords, bool(most_at_once), backend.remote)
            dispatcher = Dispatcher(build, at_once, "the run", backend)
            self._dispatcher = self._stack.enter_context(closing(dispatcher))
        return self._dispatcher


class _Runner:
    def __init__(
        self, source: EnvSource, keywords: dict[str, Any], may_use_gpu: bool, remote: bool
    ) -> None:
        self._source, self._keywords, self._remote = source, keywords, remote
        share_the_machine(keywords["workers"], may_use_gpu)

    def ready(self) -> None:
        pass

    def perform(self, order: Order) -> Trial:
        if not self._remote:
            for number in (signal.SIGINT, signal.SIGTERM):  # the search decides what they mean
                signal.signal(number, signal.SIG_IGN)
        trial, started = order.trial, time.perf_counter()
        watch = _Watch(self._keywords["steps"], order.bars)
        keywords: dict[str, Any] = self._keywords | order.settings | {"seed": trial.seed}
        try:
            run = train(self._source, callbacks=[watch], **keywords)
            # On episodes of its own, as nothing may be chosen by those that score a run.
            episodes, workers = len(run.evaluation.returns), keywords["workers"]
            score = evaluate(run.policy, self._source, episodes, trial.seed, workers=workers).mean
            trial = trial._replace(score=score, stopped=run.stopped_by == "callback")
        except Error as error:
            trial = trial._replace(
                failure="\n".join([str(error), *getattr(error, "__notes__", ())])
            )
        seconds = round(time.perf_counter() - started, 3)
        return trial._replace(steps=watch.steps, curve=tuple(watch.curve), seconds=seconds)

    def close(self) -> None:
        pass


class _Watch:
    """A callback that notes the training score at each mark, and stops a run below the bar."""

    def __init__(self, budget: int, bars: Sequence[float | None]) -> None:
        self._budget, self._bars = budget, bars
        self.steps = 0
        self.curve: list[float | None] = []

    def __call__(self, event: Event) -> bool:
        self.steps, score = event.steps, event.metrics["score"]
        assert not isinstance(score, str)
        passed = min(MARKS * event.steps // self._budget, MARKS)
        if passed == len(self.curve):
            return False
        self.curve += [score] * (passed - len(self.curve))
        bar = self._bars[passed - 1] if self._bars else None
        return score is not None and bar is not None and score < bar
