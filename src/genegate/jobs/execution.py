"""Running a checked plan to its end, whether it is new or resumed, and keeping what it learns."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

from genegate.collect.collector import Collector
from genegate.collect.episodes import Evaluation
from genegate.envs.probing import EnvFacts
from genegate.envs.sources import EnvSource
from genegate.errors import InputError
from genegate.jobs.interrupts import Interrupts
from genegate.jobs.watching import Watcher
from genegate.learning.algorithm import Algorithm
from genegate.networks.spec import Parameters
from genegate.policy.policy import Policy
from genegate.reporting.progress import TrainingStatus, progress_view
from genegate.runs.files import write_result
from genegate.runs.folder import Checkpoint, RunFolder
from genegate.runs.history import read_metrics
from genegate.runs.metrics import Record
from genegate.settings.jobs import SCORING_SEED, TrainSettings
from genegate.streams import scoring_seeds
from genegate.training.callbacks import Callback, Event, any_stops
from genegate.training.loop import StopReason, Training
from genegate.workers.backends import LOCAL, Backend
from genegate.workers.threads import one_blas_thread

Progress = bool | Callable[[Record], None]

_RUNS_ON_ONE_GPU = 2
_SECONDS_BETWEEN_SAVES = 3.0
_SHARE_SPENT_SAVING = 0.01


@dataclass(frozen=True)
class Run:
    """A finished run."""

    policy: Policy
    evaluation: Evaluation  # of `policy`, on fresh episodes of the training environment
    steps: int
    seconds: float  # from the call to the score
    steps_per_second: float  # while training, once the update has been compiled
    stopped_by: StopReason
    kept_init: bool  # whether training failed to beat `init`, which is then `policy`
    path: Path | None
    validation_score: float | None = None  # of `policy`, on the episodes that chose it

    @property
    def score(self) -> float:
        return self.evaluation.mean


@dataclass(frozen=True)
class Plan:
    algo: str
    algorithm: Algorithm
    settings: TrainSettings
    source: EnvSource
    facts: EnvFacts
    start: Checkpoint

    @cached_property
    def validation_facts(self) -> EnvFacts | None:
        return self.source.validation.probe() if self.source.validation else None

    @property
    def most_at_once(self) -> int | None:
        """How many runs like it one machine can take, if that is not one for each core."""
        if self.facts.one_instance:
            return 1
        on_gpu = self.algorithm.uses_gpu(self.start.policy.spec, self.settings)
        return _RUNS_ON_ONE_GPU if on_gpu else None

    def check(self, ray: str | None = None) -> int:
        """Refuse a plan that cannot be run. Return how many workers it can keep busy."""
        if ray is not None and not self.algorithm.runs_on_ray:
            raise InputError(
                f"Ray runs the evolution strategies' episodes, not {self.algo}'s; "
                "compare can run whole runs of any algorithm on it"
            )
        spec, facts = self.start.policy.spec, self.facts
        spec.check_fits(facts.observation_space, facts.action_space)
        if other := self.validation_facts:
            try:
                spec.check_fits(other.observation_space, other.action_space)
            except InputError as misfit:
                raise InputError(f"with the validation arguments, {misfit}") from None
        return self.algorithm.parallelism(spec, facts, self.settings)


def execute(
    plan: Plan,
    backend: Backend,
    folder: RunFolder | None,
    progress: Progress,
    started: float,
    callbacks: Sequence[Callback] = (),
) -> Run:
    settings, (start, held, state) = plan.settings, plan.start
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts()) if folder else Interrupts()
        watch = _watcher(plan, folder, stack) if progress is True else None
        collector, held_out = _collectors(plan, backend, stack)
        first, to_beat = start.parameters, held.parameters if held else None
        training = Training(plan.algorithm, collector, settings, first, to_beat, started, held_out)
        stack.enter_context(one_blas_thread())  # again, for a library that the learner has loaded
        if state is not None:
            training.restore(state)

        def policy(parameters: Parameters) -> Policy:
            return Policy(collector.spec, parameters, plan.source.origin)

        def save() -> None:
            if folder is not None:
                latest, best = training.trainer.parameters, training.best.held
                folder.save(Checkpoint(policy(latest), best and policy(best), training.state()))

        def call_back(record: Record) -> None:
            try:
                if any_stops(callbacks, Event(training.steps, record, policy(training.kept))):
                    training.stopped_by = training.stopped_by or "callback"
            except Exception:
                save()
                raise

        listeners = [progress] if callable(progress) else []
        listeners += [call_back] if callbacks else []
        if folder is not None:
            folder.open_metrics(training.steps)
            listeners.insert(0, folder.log)
        _drive(training, listeners, watch, save, interrupts)
        training.finish()
        save()
        kept, evaluation = _scored(policy(training.kept), training, collector, settings)
        validated = training.best.validation_returns
        validation_score = fmean(validated) if validated else None
        if folder is not None:
            folder.save_policy(kept)
            result = {
                "score": evaluation.mean,
                "returns": evaluation.returns,
                "info": evaluation.info,
                "validation_score": validation_score,
                "sampled": kept.spec.sampled,
                "steps": training.steps,
                "stopped_by": training.stopped_by,
            }
            write_result(folder.path, result)

    assert training.stopped_by is not None
    return Run(
        kept,
        evaluation,
        training.steps,
        time.perf_counter() - started,
        training.steps_per_second,
        training.stopped_by,
        training.best.source == "init",
        folder.path if folder else None,
        validation_score,
    )


def _watcher(plan: Plan, folder: RunFolder | None, stack: ExitStack) -> Watcher:
    rows = read_metrics(folder.path) if folder else []
    earlier = [row for row in rows if row["steps"] <= plan.start.steps]
    status = TrainingStatus(plan.settings.steps, plan.settings.time_limit, earlier)
    title = f"{plan.algo} on {plan.source.label}, seed {plan.settings.seed}"
    return Watcher(stack.enter_context(progress_view(title, status)), plan.algo, plan.facts)


def _collectors(
    plan: Plan, backend: Backend, stack: ExitStack
) -> tuple[Collector, Collector | None]:
    """Those of the training environment and of the validation environment, if there is one."""
    source, settings, spec = plan.source, plan.settings, plan.start.policy.spec
    spec = spec if spec.masked else plan.facts.masking(spec)
    workers = min(settings.workers or backend.cores(), plan.check())
    collector = stack.enter_context(Collector(source, spec, plan.facts, workers, backend))
    if source.validation is None or plan.validation_facts is None:
        return collector, None
    # On this machine, as the training's workers may hold all of a cluster's cores.
    workers = min(workers, LOCAL.cores(), settings.eval_episodes)
    held_out = Collector(source.validation, spec, plan.validation_facts, workers)
    return collector, stack.enter_context(held_out)


def _scored(
    policy: Policy, training: Training, collector: Collector, settings: TrainSettings
) -> tuple[Policy, Evaluation]:
    """The policy in its better way of acting, and the episodes that give the run's score."""
    parameters, seeds = policy.parameters, scoring_seeds(SCORING_SEED, settings.eval_episodes)
    evaluation = collector.evaluate(parameters, seeds)
    spec = collector.spec
    if training.prefers_sampling(evaluation.mean):
        spec = replace(spec, sampled=True)
        evaluation = collector.evaluate(parameters, seeds, stochastic=True)
    return Policy(spec, parameters, policy.origin), evaluation


def _drive(
    training: Training,
    listeners: list[Callable[[Record], None]],
    watch: Watcher | None,
    save: Callable[[], None],
    interrupts: Interrupts,
) -> None:
    save_at = 0.0
    while training.stopped_by is None:
        if interrupts.pending:
            save()
            raise KeyboardInterrupt
        is_row = training.step()
        if watch is not None:
            watch(training, is_row)
        if is_row and listeners:
            record = training.record()
            for listen in listeners:
                listen(record)
        if (now := time.perf_counter()) >= save_at:
            save()
            cost = time.perf_counter() - now
            save_at = now + max(_SECONDS_BETWEEN_SAVES, cost / _SHARE_SPENT_SAVING)
