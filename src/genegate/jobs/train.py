"""Training a policy: check everything, start the workers, run the loop and keep the result."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.errors import InputError
from genegate.jobs.evaluate import PolicyLike, as_policy
from genegate.jobs.judge import Judge
from genegate.jobs.training_loop import StopReason, TrainingLoop
from genegate.learners import setup
from genegate.policy.policy import Policy
from genegate.report.progress import TrainingStatus, progress_view
from genegate.rollout.arena import Arena
from genegate.rollout.environments import EnvLike, env_source
from genegate.rollout.episodes import Evaluation
from genegate.runs.files import check_unused
from genegate.runs.folder import RunFolder
from genegate.runs.metrics import Record
from genegate.settings.algorithms import DEFAULT_ALGORITHM, TRAIN, train_settings
from genegate.settings.jobs import TrainSettings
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
    kept_init: bool  # whether training failed to beat `init`, which is then `policy`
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
    init: PolicyLike | None = None,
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
        init: A policy, run folder or policy file to start from. If training does not clearly
            beat it on fresh episodes, it is the result.
        progress: True shows progress on standard error. A function is given each row of the
            metrics instead.
        **settings: `steps`, `seed`, `workers`, `target`, `time_limit` and the algorithm's own,
            as `genegate train --help` lists them.
    """
    started = time.perf_counter()
    saved = None if init is None else as_policy(init)
    _settings(algo, preset, settings, saved, {})  # before an environment is built
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_unused(path)
    source = env_source(env, env_kwargs)
    facts = source.probe()
    checked = _settings(algo, preset, settings, saved, setup.defaults_for(facts, algo))
    start = saved or setup.fresh_policy(facts, checked)
    blueprint = start.blueprint
    blueprint.check_fits(facts.observation_space, facts.action_space)
    workers = min(checked.workers or usable_cores(), setup.checked_parallelism(blueprint, checked))

    with ExitStack() as stack:
        listeners = [progress] if callable(progress) else []
        if progress is True:
            title = f"{algo} on {source.label}, seed {checked.seed}"
            view = progress_view(title, TrainingStatus(checked.steps, checked.time_limit))
            listeners.append(stack.enter_context(view))
        arena = stack.enter_context(Arena(source, blueprint, facts.episode_limit, workers))
        trainer = setup.trainer_for(arena, checked, start.parameters, trained=saved is not None)
        judge = Judge(arena, checked, saved.parameters if saved else None)
        loop = TrainingLoop(trainer, judge, checked, started)

        def policy() -> Policy:
            return Policy(blueprint, judge.kept(trainer.parameters), source.origin)

        if path is not None:
            config = {**(source.origin._asdict() if source.origin else {}), "algo": algo}
            if isinstance(init, str | PathLike):
                config["init"] = str(Path(init).expanduser().resolve())
            config |= {"preset": preset, **checked.stored()}
            folder = stack.enter_context(closing(RunFolder(path, config)))
            listeners += [folder.log, _now_and_then(lambda: folder.save(policy()))]
            # However the run ends, Ctrl-C and errors included, what was learnt is kept.
            stack.callback(lambda: folder.save(policy()))
        for record in loop.records():
            for listener in listeners:
                listener(record)
        evaluation = judge.score(judge.final(trainer.parameters))

    assert loop.stopped_by is not None
    return Run(
        policy(),
        evaluation,
        trainer.steps,
        time.perf_counter() - started,
        loop.steps_per_second,
        loop.stopped_by,
        kept_init=judge.champion is start.parameters,
        path=path,
    )


def _settings(
    algo: str,
    preset: str | None,
    given: dict[str, Any],
    saved: Policy | None,
    defaults: dict[str, Any],
) -> TrainSettings:
    if saved is None:
        return train_settings(algo, preset, given, defaults)
    inherited = {
        name: value
        for name, value in setup.inherited_settings(saved).items()
        if name in TRAIN[algo].fields
    }
    checked = train_settings(algo, preset, inherited | given, defaults)
    for name, value in inherited.items():
        if getattr(checked, name) != value:
            raise InputError(f"{name} cannot be {given[name]!r}: the policy in init has {value!r}")
    return checked


def _now_and_then(save: Callable[[], None]) -> Callable[[Record], None]:
    due = 0.0

    def listener(record: Record) -> None:
        nonlocal due
        if time.perf_counter() >= due:
            save()
            due = time.perf_counter() + _SECONDS_BETWEEN_SAVES

    return listener
