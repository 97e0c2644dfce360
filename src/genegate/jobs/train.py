"""Training a policy: check everything, start the workers, run the loop and keep the result."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.jobs.training_loop import StopReason, TrainingLoop
from genegate.learners.gradient import GradientTrainer, check_batch_size
from genegate.policy.policy import Blueprint, Policy
from genegate.report.progress import progress_view
from genegate.rollout.arena import Arena
from genegate.rollout.environments import EnvLike, env_source
from genegate.rollout.episodes import Evaluation
from genegate.runs.folder import RunFolder, check_unused
from genegate.runs.metrics import Record
from genegate.settings.algorithms import DEFAULT_ALGORITHM, train_settings
from genegate.settings.gradient import GradientSettings
from genegate.workers.pool import usable_cores

_SECONDS_BETWEEN_SAVES = 10.0


@dataclass(frozen=True)
class Run:
    """A finished run."""

    policy: Policy
    evaluation: Evaluation  # of `policy`, acting deterministically on fresh episodes
    steps: int
    seconds: float  # from the call to the score
    steps_per_second: float  # while training, once the update has been compiled
    stopped_by: StopReason
    path: Path | None

    @property
    def score(self) -> float:
        return self.evaluation.mean


def train(
    env: EnvLike,
    algo: str = DEFAULT_ALGORITHM,
    *,
    out: str | PathLike[str] | None = None,
    preset: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    progress: bool | Callable[[Record], None] = False,
    **settings: Any,
) -> Run:
    """Train a policy, and score it on fresh episodes.

    Args:
        env: A Gymnasium id, `file.py:Name`, `package.module:Name`, a class, a factory or an
            instance.
        algo: The algorithm's name.
        out: The run folder to create. Without it, no files are written.
        preset: A paper's settings, by name.
        env_kwargs: Keyword arguments for the environment.
        progress: True shows progress on standard error. A function is given each row of the
            metrics instead.
        **settings: `steps`, `seed`, `workers`, `target`, `time_limit` and the algorithm's own,
            as `genegate train --help` lists them.
    """
    started = time.perf_counter()
    checked = train_settings(algo, preset, settings)
    assert isinstance(checked, GradientSettings)
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_unused(path)
    source = env_source(env, env_kwargs)
    facts = source.probe()
    blueprint = Blueprint.mlp(
        facts.observation_space, facts.action_space, checked.hidden, checked.scale_actions
    )
    check_batch_size(blueprint, checked)
    workers = min(checked.workers or usable_cores(), checked.actors)

    with ExitStack() as stack:
        listeners = [progress] if callable(progress) else []
        if progress is True:
            title = f"{algo} on {source.label}, seed {checked.seed}"
            view = progress_view(title, checked.steps, checked.time_limit)
            listeners.append(stack.enter_context(view))
        arena = stack.enter_context(Arena(source, blueprint, facts.episode_limit, workers))
        trainer = GradientTrainer(arena, checked)
        loop = TrainingLoop(trainer, arena, checked, started)

        def policy() -> Policy:
            return Policy(blueprint, trainer.parameters, source.origin)

        with ExitStack() as writing:
            if path is not None:
                named = source.origin._asdict() if source.origin else {}
                config = {**named, "algo": algo, "preset": preset, **checked.model_dump()}
                folder = writing.enter_context(closing(RunFolder(path, config)))
                listeners += [folder.log, _now_and_then(lambda: folder.save(policy()))]
                # However the loop ends, Ctrl-C and errors included, what was learnt is kept.
                writing.callback(lambda: folder.save(policy()))
            for record in loop.records():
                for listener in listeners:
                    listener(record)
        evaluation = loop.evaluation()

    assert loop.stopped_by is not None
    seconds = time.perf_counter() - started
    return Run(
        policy(), evaluation, trainer.steps, seconds, loop.steps_per_second, loop.stopped_by, path
    )


def _now_and_then(save: Callable[[], None]) -> Callable[[Record], None]:
    due = 0.0

    def listener(record: Record) -> None:
        nonlocal due
        if time.perf_counter() >= due:
            save()
            due = time.perf_counter() + _SECONDS_BETWEEN_SAVES

    return listener
