"""HalfCheetah's observation as one Box and as a Dict, through the same wrapper."""

import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation


def flat():
    env = gymnasium.make("HalfCheetah-v5")
    return TransformObservation(env, lambda x: x[:], env.observation_space)


def fields():
    def split(x):
        return {"height": x[:1], "angles": x[1:8], "speeds": x[8:]}

    env = gymnasium.make("HalfCheetah-v5")
    lows, highs = split(env.observation_space.low), split(env.observation_space.high)
    space = spaces.Dict({name: spaces.Box(lows[name], highs[name], dtype=float) for name in lows})
    return TransformObservation(env, split, space)
