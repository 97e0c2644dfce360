"""Running a checked plan to its end, whether it is new or resumed, and keeping what it learns."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from genegate.collect.arena import Arena
from genegate.collect.episodes import Evaluation
from genegate.envs.probing import EnvFacts
from genegate.envs.sources import EnvSource
from genegate.errors import InputError
from genegate.jobs.interrupts import Interrupts
from genegate.jobs.judge import Judge
from genegate.jobs.training_loop import StopReason, TrainingLoop
from genegate.learners import setup
from genegate.networks.spec import Parameters
from genegate.policy.policy import Policy
from genegate.reporting.progress import TrainingStatus, progress_view
from genegate.runs.files import write_result
from genegate.runs.folder import Checkpoint, RunFolder
from genegate.runs.metrics import Record
from genegate.settings.jobs import PolicySearchSettings, TrainSettings
from genegate.state import State
from genegate.workers.backends import Backend

Progress = bool | Callable[[Record], None]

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
    settings: TrainSettings
    source: EnvSource
    facts: EnvFacts
    start: Checkpoint

    def check(self, ray: str | None = None) -> int:
        """Refuse a plan that cannot be run. Return how many workers it can keep busy."""
        if ray is not None and not isinstance(self.settings, PolicySearchSettings):
            raise InputError(
                f"Ray runs the evolution strategies' episodes, not {self.algo}'s; "
                "compare can run whole runs of any algorithm on it"
            )
        spec, facts = self.start.policy.spec, self.facts
        spec.check_fits(facts.observation_space, facts.action_space)
        return setup.checked_parallelism(spec, self.settings)


def execute(
    plan: Plan, backend: Backend, folder: RunFolder | None, progress: Progress, started: float
) -> Run:
    settings, (start, champion, state) = plan.settings, plan.start
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts()) if folder else Interrupts()
        view = None
        if progress is True:
            title = f"{plan.algo} on {plan.source.label}, seed {settings.seed}"
            status = TrainingStatus(settings.steps, settings.time_limit)
            view = stack.enter_context(progress_view(title, status))
        workers = min(settings.workers or backend.cores(), plan.check())
        arena = stack.enter_context(Arena(plan.source, start.spec, plan.facts, workers, backend))
        trainer = setup.trainer_for(arena, settings, start.parameters, trained=champion is not None)
        judge = Judge(arena, settings, champion.parameters if champion else None)
        loop = TrainingLoop(trainer, judge, settings, started)
        if state is not None:
            loop.restore(state)
            trainer.parameters = start.parameters

        def policy(parameters: Parameters) -> Policy:
            return Policy(start.spec, parameters, plan.source.origin)

        def save() -> None:
            if folder is not None:
                best = policy(judge.champion) if judge.champion else None
                folder.save(Checkpoint(policy(trainer.parameters), best, loop.state()))

        listeners = [progress] if callable(progress) else []
        if folder is not None:
            folder.open_metrics(trainer.steps)
            listeners.insert(0, folder.log)
        _drive(loop, listeners, view, save, interrupts)
        kept = judge.final(trainer.parameters, trainer.steps)
        save()
        evaluation = judge.score(kept)
        if folder is not None:
            scores: State = {"score": evaluation.mean, "returns": evaluation.returns}
            write_result(
                folder.path, scores | {"steps": trainer.steps, "stopped_by": loop.stopped_by}
            )

    assert loop.stopped_by is not None
    return Run(
        policy(kept),
        evaluation,
        trainer.steps,
        time.perf_counter() - started,
        loop.steps_per_second,
        loop.stopped_by,
        judge.kept_init,
        folder.path if folder else None,
    )


def _drive(
    loop: TrainingLoop,
    listeners: list[Callable[[Record], None]],
    view: Callable[[Record], None] | None,
    save: Callable[[], None],
    interrupts: Interrupts,
) -> None:
    save_at = view_at = 0.0
    while loop.stopped_by is None:
        if interrupts.pending:
            save()
            raise KeyboardInterrupt
        is_row = loop.advance()
        now = time.perf_counter()
        if view is not None and (is_row or now >= view_at):
            view(loop.record())
            view_at = now + _SECONDS_BETWEEN_VIEWS
        if is_row and listeners:
            record = loop.record()
            for listen in listeners:
                listen(record)
        if now >= save_at:
            save()
            cost = time.perf_counter() - now
            save_at = now + max(_SECONDS_BETWEEN_SAVES, cost / _SHARE_SPENT_SAVING)
