"""Loading a saved policy, and scoring one on fresh episodes."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.collect.collector import Collector
from genegate.collect.episodes import Evaluation
from genegate.collect.video import film
from genegate.envs.sources import EnvLike, Wrappers, env_source, with_wrappers
from genegate.errors import InputError
from genegate.jobs.interrupts import watched
from genegate.policy.policy import Policy
from genegate.runs.folder import load_policy, recorded_env
from genegate.runs.provenance import vouch_for
from genegate.settings.jobs import SCORING_EPISODES, SCORING_SEED, EvaluateSettings
from genegate.streams import scoring_seeds

PolicyLike = Policy | str | PathLike[str]


def load(path: str | PathLike[str]) -> Policy:
    """The policy in a run folder or a policy file. No code from it runs."""
    return load_policy(Path(path).expanduser())


def as_policy(policy: PolicyLike) -> Policy:
    if isinstance(policy, str | PathLike):
        return load(policy)
    if not isinstance(policy, Policy):
        raise InputError(f"expected a policy, or the path of one, not {type(policy).__name__}")
    return policy


@watched
def evaluate(
    policy: PolicyLike,
    env: EnvLike | None = None,
    episodes: int = SCORING_EPISODES,
    seed: int = SCORING_SEED,
    *,
    stochastic: bool | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Wrappers | None = None,
    workers: int = 1,
    video: str | PathLike[str] | None = None,
) -> Evaluation:
    """Play whole episodes, by default the ones that scored the policy's run.

    Without `env`, the environment is the one that the policy was trained on. For that one,
    named or not, `env_kwargs` are laid over the arguments that it had then, and `wrappers`
    replace its own. `video` names an mp4 or gif file for the first episode.
    """
    settings = EvaluateSettings.checked(
        {"episodes": episodes, "seed": seed, "stochastic": stochastic, "workers": workers}
    )
    path = Path(policy).expanduser() if isinstance(policy, str | PathLike) else None
    policy = as_policy(policy)
    recorded = recorded_env(policy, path)
    if env is None and recorded.origin is None:
        raise InputError("this policy does not name its environment; give one (--env)")
    chosen = recorded.env() if env is None else env
    kwargs = recorded.kwargs_for(chosen, with_wrappers(env_kwargs, wrappers))
    seeds = scoring_seeds(settings.seed, settings.episodes)
    if video is not None:
        film(Path(video).expanduser(), policy, chosen, kwargs, seeds[0], settings.stochastic)
    source = env_source(chosen, kwargs)
    facts = source.probe()
    policy.spec.check_fits(facts.observation_space, facts.action_space)
    if isinstance(env, str) and not recorded.trusted:
        vouch_for(source.origin)
    workers = min(settings.workers, len(seeds))
    with source.code.active(), Collector(source, policy.spec, facts, workers) as collector:
        return collector.evaluate(policy.parameters, seeds, settings.stochastic)
