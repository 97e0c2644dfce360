"""Starting a run: everything is checked before any work starts, or any file is written."""

import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from genegate.algorithms.registry import DEFAULT_ALGORITHM, TRAIN
from genegate.envs.probing import EnvFacts
from genegate.envs.sources import EnvLike, Wrappers, env_source, with_validation, with_wrappers
from genegate.errors import InputError
from genegate.evolution.strategies import by_name
from genegate.evolution.strategy import Strategy
from genegate.fingerprints import fingerprint
from genegate.jobs.evaluate import PolicyLike, as_policy
from genegate.jobs.execution import Plan, Progress, Run, execute
from genegate.jobs.interrupts import watched
from genegate.policy.policy import Policy
from genegate.runs.folder import Checkpoint, RunFolder, check_free
from genegate.runs.provenance import described
from genegate.runs.validation import described_validation
from genegate.settings.presets import PRESETS
from genegate.training.callbacks import Callback, checked_callbacks
from genegate.workers.backends import backend_at


@watched
def train(
    env: EnvLike,
    algo: str | type[Strategy] = DEFAULT_ALGORITHM,
    *,
    out: str | PathLike[str] | None = None,
    preset: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    validation_env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Wrappers | None = None,
    init: PolicyLike | None = None,
    ray: str | None = None,
    progress: Progress = False,
    callbacks: Iterable[Callback] = (),
    **settings: Any,
) -> Run:
    """Train a policy, and score it on fresh episodes.

    Args:
        env: A Gymnasium id, `file.py:Name`, `package.module:Name`, a class, a factory or an
            instance. It may be a vector environment.
        algo: The algorithm's name, or your own subclass of `Strategy`.
        out: The run folder to create. Without it, no files are written.
        preset: A paper's settings, by name.
        env_kwargs: Keyword arguments for the environment.
        validation_env_kwargs: Laid over `env_kwargs` for a held-out environment. The run keeps the
            policy that does best there.
        wrappers: Each takes the environment and returns another; the first is the innermost.
            One that is named as `file.py:Name` or `package.module:Name` is recorded with the run.
        init: A policy, run folder or policy file to start from. If training does not clearly
            beat it on fresh episodes, it is the result.
        ray: For an evolution strategy, a Ray cluster to play on: `HOST:PORT`, `auto` or `local`.
        progress: True shows progress on standard error. A function is given each row of the
            metrics instead.
        callbacks: Functions that are given an `Event` with each row. Returning True stops the run.
        **settings: `steps`, `seed`, `workers`, `target`, `time_limit` and the algorithm's own,
            as `genegate train --help` lists them.
    """
    started = time.perf_counter()
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_free(path)
    env_kwargs = with_wrappers(env_kwargs, wrappers)
    callbacks = checked_callbacks(callbacks)
    plan, config = planned(env, algo, preset, env_kwargs, init, settings, validation_env_kwargs)
    plan.check(ray)
    with ExitStack() as stack:
        stack.enter_context(plan.source.code.active())
        backend = stack.enter_context(backend_at(ray))
        folder = (
            stack.enter_context(closing(RunFolder.new(path, config, plan.start))) if path else None
        )
        return execute(plan, backend, folder, progress, started, callbacks)


def planned(
    env: EnvLike,
    algo: str | type[Strategy],
    preset: str | None,
    env_kwargs: Mapping[str, Any] | None,
    init: PolicyLike | None,
    settings: dict[str, Any],
    validation_env_kwargs: Mapping[str, Any] | None = None,
) -> tuple[Plan, dict[str, Any]]:
    """The run that `train` would make of these arguments, and its `config.toml`."""
    saved = None if init is None else as_policy(init)
    if isinstance(algo, type):
        settings = {"name": algo.__name__, **settings}
    algo, settings = by_name(algo, settings)
    given = _settings(algo, preset, settings, saved, {})  # before an environment is built
    source = env_source(env, env_kwargs)
    source = with_validation(source, env, validation_env_kwargs)
    facts = source.probe().stacking(given.frame_stack)
    for name in facts.left_out:
        source.say_once(f"{name} has no fixed size, so the policy does not see it")
    inherited = {} if saved is None else _inherited_settings(saved)
    defaults = defaults_of(algo, facts, preset, inherited | settings, given.steps)
    checked = _settings(algo, preset, settings, saved, defaults)
    if saved is None:
        start = Checkpoint(Policy(*TRAIN[algo].first_policy(facts, checked)), None, None)
    else:
        spec, first = facts.masking(TRAIN[algo].adopted(saved.spec)), saved.parameters
        if settings.get("initial_log_std") is not None:
            first = first._replace(log_std=np.full_like(first.log_std, checked.initial_log_std))
        if getattr(checked, "sampled", False):
            spec = replace(spec, sampled=True)
        start = Checkpoint(Policy(spec, first), Policy(spec, saved.parameters), None)
    config = {**described(source), "algo": algo, "preset": preset}
    if isinstance(init, str | PathLike):
        config["init"] = str(Path(init).expanduser().resolve())
    config |= described_validation(source) | checked.stored()
    # What the settings' text cannot hold: a function, or the weights to start from.
    if unwritten := [*code_in(checked), *([fingerprint(saved.parameters)] if saved else [])]:
        config["method_fingerprint"] = "-".join(unwritten)
    if source.origin is None:
        config["task"] = checked.task or source.label
    return Plan(algo, TRAIN[algo], checked, source, facts, start), config


def defaults_of(
    algo: str, facts: EnvFacts, preset: str | None, given: Mapping[str, Any], steps: int
) -> dict[str, Any]:
    """Some follow other settings, whether those are `given` or a preset's."""
    return TRAIN[algo].defaults_for(facts, {**PRESETS.get(preset or "", {}), **given}, steps)


def code_in(settings: Any) -> list[str]:
    """The fingerprint of each setting that is a function or a class."""
    return [fingerprint(value) for _, value in settings if callable(value)]


def _settings(
    algo: str,
    preset: str | None,
    given: dict[str, Any],
    saved: Policy | None,
    defaults: dict[str, Any],
) -> Any:
    if saved is None:
        return TRAIN.checked(algo, given, preset, defaults)
    inherited = {
        name: value
        for name, value in _inherited_settings(saved).items()
        if name in TRAIN[algo].fields
    }
    if "initial_log_std" in TRAIN[algo].fields:
        given = {"initial_log_std": None, **given}
    checked = TRAIN.checked(algo, inherited | given, preset, defaults)
    for name, value in inherited.items():
        if getattr(checked, name) != value:
            raise InputError(f"{name} cannot be {given[name]!r}: the policy in init has {value!r}")
    return checked


def _inherited_settings(policy: Policy) -> dict[str, Any]:
    """The settings that a saved policy fixes for a run that starts from it."""
    spec, hidden = policy.spec, policy.spec.network.hidden
    inherited: dict[str, Any] = {"policy": spec.network.kind, "scale_actions": spec.scale_actions}
    inherited["frame_stack"] = spec.observations.frames
    if spec.network.convolutions:
        inherited["convolutions"] = spec.network.convolutions
    if spec.observations.continuous:
        inherited["normalize_observations"] = policy.parameters.moments is not None
    return inherited | ({"hidden": hidden} if hidden else {})
