"""Loading a saved policy, and scoring one on fresh episodes."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.collect.arena import Arena
from genegate.collect.episodes import Evaluation
from genegate.collect.video import film
from genegate.envs.arguments import parse_env_args
from genegate.envs.sources import EnvLike, env_source
from genegate.errors import InputError
from genegate.jobs.interrupts import watched
from genegate.policy.policy import Policy
from genegate.runs.folder import load_policy
from genegate.settings.jobs import SCORING_EPISODES, SCORING_SEED, EvaluateSettings
from genegate.streams import Stream, episode_seeds, stream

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
    workers: int = 1,
    video: str | PathLike[str] | None = None,
) -> Evaluation:
    """Play whole episodes, by default the ones that scored the policy's run.

    Without `env`, the environment is the one that the policy was trained on, and `env_kwargs`
    are laid over the arguments that it had then. `video` names an mp4 or gif file for the
    first episode.
    """
    settings = EvaluateSettings.checked(
        {"episodes": episodes, "seed": seed, "stochastic": stochastic, "workers": workers}
    )
    policy = as_policy(policy)
    if env is None:
        if policy.origin is None:
            raise InputError("this policy does not name its environment; give one (--env)")
        env = policy.origin.env
        env_kwargs = {**parse_env_args(policy.origin.env_args), **(env_kwargs or {})}
    seeds = episode_seeds(stream(settings.seed, Stream.EVALUATION), settings.episodes)
    if video is not None:
        film(Path(video).expanduser(), policy, env, env_kwargs or {}, seeds[0], settings.stochastic)
    source = env_source(env, env_kwargs)
    facts = source.probe()
    policy.spec.check_fits(facts.observation_space, facts.action_space)
    with Arena(source, policy.spec, facts, min(settings.workers, len(seeds))) as arena:
        return arena.evaluate(policy.parameters, seeds, settings.stochastic)
