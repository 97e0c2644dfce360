"""The settings that a job has whatever its algorithm."""

from pydantic import Field

from genegate.settings.base import Count, Episodes, Positive, Seed, Settings, Workers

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
    workers: Workers | None = Field(
        default=None, description="processes that play; by default, one for each usable core"
    )
    eval_episodes: Episodes = Field(
        default=SCORING_EPISODES, description="fresh episodes that score the saved policy"
    )


class EvaluateSettings(Settings):
    episodes: Episodes = Field(default=SCORING_EPISODES, description="episodes to play")
    seed: Seed = Field(default=SCORING_SEED, description="the seed that the episodes follow from")
    stochastic: bool = Field(
        default=False, description="sample actions instead of taking the likeliest"
    )
    workers: Workers = Field(default=1, description="processes that play")
