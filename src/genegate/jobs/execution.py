"""Running a checked plan to its end, whether it is new or resumed, and keeping what it learns."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from genegate.collect.collector import Collector
from genegate.collect.episodes import Evaluation
from genegate.envs.probing import EnvFacts
from genegate.envs.sources import EnvSource
from genegate.errors import InputError
from genegate.jobs.interrupts import Interrupts
from genegate.learning.algorithm import Algorithm
from genegate.networks.spec import Parameters
from genegate.policy.policy import Policy
from genegate.reporting.progress import TrainingStatus, progress_view
from genegate.runs.files import write_result
from genegate.runs.folder import Checkpoint, RunFolder
from genegate.runs.metrics import Record
from genegate.settings.jobs import SCORING_SEED, TrainSettings
from genegate.state import State
from genegate.streams import scoring_seeds
from genegate.training.loop import StopReason, Training
from genegate.workers.backends import Backend

Progress = bool | Callable[[Record], None]

_RUNS_ON_ONE_GPU = 2
_SECONDS_BETWEEN_SAVES = 3.0
_SHARE_SPENT_SAVING = 0.01
_SECONDS_BETWEEN_VIEWS = 1.0


@dataclass(frozen=True)
class Run:
    """A finished run."""

    policy: Policy
    evaluation: Evaluation  # of `policy`, on fresh episodes
    steps: int
    seconds: float  # from the call to the score
    steps_per_second: float  # while training, once the update has been compiled
    stopped_by: StopReason
    kept_init: bool  # whether training failed to beat `init`, which is then `policy`
    path: Path | None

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
        return self.algorithm.parallelism(spec, facts, self.settings)


def execute(
    plan: Plan, backend: Backend, folder: RunFolder | None, progress: Progress, started: float
) -> Run:
    settings, (start, held, state) = plan.settings, plan.start
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts()) if folder else Interrupts()
        view = None
        if progress is True:
            title = f"{plan.algo} on {plan.source.label}, seed {settings.seed}"
            status = TrainingStatus(settings.steps, settings.time_limit)
            view = stack.enter_context(progress_view(title, status))
        workers = min(settings.workers or backend.cores(), plan.check())
        spec = start.spec if start.spec.masked else plan.facts.masking(start.spec)
        collector = Collector(plan.source, spec, plan.facts, workers, backend)
        stack.enter_context(collector)
        first, to_beat = start.parameters, held.parameters if held else None
        training = Training(plan.algorithm, collector, settings, first, to_beat, started)
        if state is not None:
            training.restore(state)

        def policy(parameters: Parameters) -> Policy:
            return Policy(collector.spec, parameters, plan.source.origin)

        def save() -> None:
            if folder is not None:
                latest, best = training.trainer.parameters, training.best.held
                folder.save(Checkpoint(policy(latest), best and policy(best), training.state()))

        listeners = [progress] if callable(progress) else []
        if folder is not None:
            folder.open_metrics(training.steps)
            listeners.insert(0, folder.log)
        _drive(training, listeners, view, save, interrupts)
        kept = training.finish()
        save()
        evaluation = collector.evaluate(kept, scoring_seeds(SCORING_SEED, settings.eval_episodes))
        if folder is not None:
            scores: State = {"score": evaluation.mean, "returns": evaluation.returns}
            write_result(
                folder.path, scores | {"steps": training.steps, "stopped_by": training.stopped_by}
            )

    assert training.stopped_by is not None
    return Run(
        policy(kept),
        evaluation,
        training.steps,
        time.perf_counter() - started,
        training.steps_per_second,
        training.stopped_by,
        training.best.source == "init",
        folder.path if folder else None,
    )


def _drive(
    training: Training,
    listeners: list[Callable[[Record], None]],
    view: Callable[[Record], None] | None,
    save: Callable[[], None],
    interrupts: Interrupts,
) -> None:
    save_at = view_at = 0.0
    while training.stopped_by is None:
        if interrupts.pending:
            save()
            raise KeyboardInterrupt
        is_row = training.step()
        now = time.perf_counter()
        if view is not None and (is_row or now >= view_at):
            view(training.record())
            view_at = now + _SECONDS_BETWEEN_VIEWS
        if is_row and listeners:
            record = training.record()
            for listen in listeners:
                listen(record)
        if now >= save_at:
            save()
            cost = time.perf_counter() - now
            save_at = now + max(_SECONDS_BETWEEN_SAVES, cost / _SHARE_SPENT_SAVING)
