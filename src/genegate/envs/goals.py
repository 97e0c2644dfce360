"""Goal-conditioned environments, as Gymnasium-Robotics defines them."""

import logging
from typing import Any

import numpy as np
from gymnasium import spaces

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def is_goal_conditioned(env: Any, observation: Any) -> bool:
    parts = env.observation_space.spaces if isinstance(env.observation_space, spaces.Dict) else {}
    goals = [parts.get(name) for name in (ACHIEVED, DESIRED)]
    shapes = {
        goal.shape if isinstance(goal, spaces.Box | spaces.MultiBinary) else None for goal in goals
    }
    if len(shapes) > 1 or None in shapes or not env.has_wrapper_attr("compute_reward"):
        return False
    try:
        goal_outcomes(
            env, *(np.reshape(observation[name], (1, -1)) for name in (ACHIEVED, DESIRED))
        )
    except Exception as cause:
        logging.getLogger("genegate").warning(
            "goals cannot be relabelled: compute_reward, given an empty info, raised %r", cause
        )
        return False
    return True


def goal_outcomes(env: Any, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """For each pair of flat goals [rows, size]: the reward, and 1 if the episode would end."""
    space, reward = env.observation_space[DESIRED], env.get_wrapper_attr("compute_reward")
    can_end = env.has_wrapper_attr("compute_terminated")
    ends = env.get_wrapper_attr("compute_terminated") if can_end else lambda *_: False
    pairs = (goals.astype(space.dtype).reshape(-1, *space.shape) for goals in (achieved, desired))
    return np.array(
        [
            [np.asarray(each(*pair, {})).item() for each in (reward, ends)]
            for pair in zip(*pairs, strict=True)
        ],
        np.float64,
    )
