"""The settings that a job has whatever its algorithm."""

from typing import Literal

from pydantic import Field

from genegate.settings.base import (
    Count,
    Episodes,
    Label,
    Names,
    Positive,
    Seed,
    Settings,
    Widths,
    Workers,
)

SCORING_EPISODES = 10
SCORING_SEED = 0


class TrainSettings(Settings):
    steps: Count = Field(
        default=1_000_000, le=10**12, description="environment steps, summed over actors"
    )
    seed: Seed = Field(default=0, description="the seed of every random stream")
    target: float | None = Field(
        default=None, description="stop once the policy scores this much on fresh episodes"
    )
    time_limit: Positive | None = Field(
        default=None, description="stop training after this many seconds"
    )
    patience: Count | None = Field(
        default=None, description="stop after this many validations in a row bring no better score"
    )
    workers: Workers | None = Field(
        default=None, description="processes that play; by default, one for each usable core"
    )
    eval_episodes: Episodes = Field(
        default=SCORING_EPISODES, description="fresh episodes that score the saved policy"
    )
    hidden: Widths = Field(default=(64, 64), description="widths of the hidden layers")
    convolutions: Literal["nature", "light"] = Field(
        default="nature",
        description="for images with sides from 60; light in PPO and A2C. Other defaults follow it",
    )
    scale_actions: bool = Field(
        default=True, description="map outputs of -1 to 1 onto the bounds of Box actions"
    )
    normalize_observations: bool = Field(
        default=True, description="standardise Box observations, and clip them at 10"
    )
    frame_stack: Count = Field(
        default=1, le=1024, description="how many of the latest observations the policy sees"
    )
    name: Label | None = Field(default=None, description="what reports call these settings")
    task: Label | None = Field(default=None, description="what reports call the environment")


class CompareSettings(Settings):
    seeds: Count = Field(default=5, le=1000, description="runs of each algorithm on each task")
    target: float | None = Field(
        default=None, description="the training score to time each run to; it stops none"
    )
    workers: Workers | None = Field(
        default=None, description="runs at a time; by default, one for each usable core"
    )


class StudySettings(Settings):
    quick: bool = Field(default=False, description="a small form, of a few minutes at most")
    seed: Seed = Field(default=0, description="toy and coding: the first seed")
    seeds: Count | None = Field(default=None, le=10_000, description="runs of each entry")
    envs: Names | None = Field(default=None, description="other tasks or games, with commas")
    algos: Names | None = Field(default=None, description="only these entries, as in PPO8,G2PPO")
    steps: Count | None = Field(default=None, description="another budget for each run")
    workers: Workers | None = Field(
        default=None, description="runs at a time; by default, one for each usable core"
    )


class TuneSettings(Settings):
    steps: Count = Field(default=100_000, le=10**12, description="environment steps of one trial")
    trials: Count = Field(default=40, ge=2, le=400, description="settings to try")
    seeds: Count = Field(
        default=5, ge=4, le=1000, description="new runs of the best settings, and of the defaults"
    )
    side_by_side: Count = Field(
        default=4, ge=2, le=1024, description="trials that are chosen at once, and can run at once"
    )
    seed: Seed = Field(default=0, description="the seed of the search, and of its runs' seeds")
    workers: Workers | None = Field(
        default=None, description="runs at a time; by default, one for each usable core"
    )


class EvaluateSettings(Settings):
    episodes: Episodes = Field(default=SCORING_EPISODES, description="episodes to play")
    seed: Seed = Field(default=SCORING_SEED, description="the seed that the episodes follow from")
    stochastic: bool | None = Field(
        default=None, description="sample actions, not the likeliest; on Atari, the default"
    )
    workers: Workers = Field(default=1, description="processes that play")


class MinimizeSettings(Settings):
    budget: Count = Field(default=10_000, le=10**12, description="evaluations, exactly")
    seed: Seed = Field(default=0, description="the seed of every random stream")
    target: float | None = Field(default=None, description="stop at a value this low")
    time_limit: Positive | None = Field(
        default=None, description="stop the search after this many seconds"
    )
    timeout: Positive | None = Field(
        default=None, description="seconds after which one call is killed, and counts as failed"
    )
    workers: Workers | None = Field(
        default=None,
        description="processes that call the function; by default 1, or all of Ray's cores",
    )
    vectorized: bool = Field(
        default=False, description="the function takes many points, and returns a value for each"
    )
    noisy: bool = Field(
        default=False, description="values vary from call to call, so measure the result by repeats"
    )


class AskTellSettings(Settings):
    budget: Count | None
    seed: Seed = 0
