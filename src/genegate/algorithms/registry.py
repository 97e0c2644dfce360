"""Every algorithm that `train` offers. Nothing else asks which one is running."""

from contextlib import suppress

from genegate.algorithms.a2c import A2C
from genegate.algorithms.dqn import DQN
from genegate.algorithms.es import Evolved
from genegate.algorithms.ppo import PPO
from genegate.algorithms.sac import SAC
from genegate.envs.probing import EnvFacts
from genegate.errors import InputError
from genegate.evolution import strategies
from genegate.hybrid.wrapping import plain_and_gated
from genegate.learning.algorithm import Algorithm
from genegate.settings.catalogue import Catalogue

DEFAULT_ALGORITHM = "g2ppo"
TRAIN = Catalogue[Algorithm](
    {
        **plain_and_gated(PPO, "ppo", "g2ppo"),
        **plain_and_gated(A2C, "a2c", "g2ac"),
        **plain_and_gated(SAC, "sac", "g2sac"),
        **plain_and_gated(DQN, "dqn", "g2dqn"),
        # Episode scores are noisy and dear, which calls for longer steps than `minimize` takes.
        "cma-es": Evolved(strategies.CMASettings),
        "heuristic-es": Evolved(strategies.HeuristicESSettings, schedule="h3"),
        "simple-es": Evolved(strategies.SimpleESSettings),
        "ars": Evolved(strategies.ARSSettings, step_size=0.5),
        "openai-es": Evolved(strategies.OpenAIESSettings, step_size=0.3),
    },
    custom=Evolved(strategies.CustomSettings),
)
_FEW_STEPS = {"g2sac": "sac", "g2dqn": "dqn"}  # they learn from each step many times


def needing_fewer_steps(algo: str, facts: EnvFacts) -> str | None:
    """An algorithm that takes this environment, and usually needs far fewer steps than `algo`."""
    if algo in (*_FEW_STEPS, *_FEW_STEPS.values()):
        return None
    for name in _FEW_STEPS:
        entry, steps = TRAIN[name], TRAIN[name].fields["steps"].default
        with suppress(InputError):
            settings = TRAIN.checked(name, {}, defaults=entry.defaults_for(facts, {}, steps))
            entry.parallelism(entry.first_policy(facts, settings)[0], facts, settings)
            return name
    return None
