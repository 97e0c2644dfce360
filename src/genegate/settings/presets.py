"""The papers' settings. Each preset spells out every value, so that no default can move it."""

from typing import Any

# The paper's method, with none of genegate's additions.
PLAIN_LEARNER: dict[str, Any] = {
    "gamma": 0.99,
    "log_std_rate": 1.0,
    "input_gain": 1.0,
    "input_decay": 0.0,
    "critic_activation": "tanh",
    "whiten_inputs": False,
}
PLAIN_GATES: dict[str, Any] = {
    "open_probability": 0.8,
    "crossover": 0.8,
    "mutation": 0.03,
    "margin": 0.0,
    "output_search": False,
}

PRESETS: dict[str, dict[str, Any]] = {
    "g2n-mujoco": {
        "actors": 8,
        "horizon": 512,
        "hidden": (64, 64),
        "convolutions": "nature",
        "optimizer": "adam",
        "learning_rate": 3e-4,
        "gae_lambda": 0.95,
        "entropy_weight": 0.0,
        "value_weight": 0.5,
        "max_grad_norm": 0.5,
        "initial_log_std": 0.0,
        "scale_actions": False,
        "normalize_observations": True,
        "clip_rewards": False,
        "normalize_rewards": True,
        "epochs": 10,
        "minibatch": 64,
        "clip": 0.2,
        "pool_rare_losses": False,
        **PLAIN_LEARNER,
        **PLAIN_GATES,
        "elite_steps": 10_240,
        "ga_episodes": 5,
    },
    "g2n-atari": {
        "actors": 64,
        "horizon": 5,
        "hidden": (512,),
        "convolutions": "nature",
        "optimizer": "rmsprop-tf",
        "learning_rate": 7e-4,
        "gae_lambda": 1.0,
        "entropy_weight": 0.01,
        "value_weight": 0.5,
        "max_grad_norm": 0.5,
        "clip_rewards": True,
        "normalize_rewards": False,
        "pool_rare_losses": False,
        **PLAIN_LEARNER,
        **PLAIN_GATES,
        "elite_steps": 500,
        "ga_episodes": 20,
    },
}
