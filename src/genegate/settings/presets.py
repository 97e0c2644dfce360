"""The papers' settings. Each preset spells out every value, so that no default can move it."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "g2n-mujoco": {
        "actors": 8,
        "horizon": 512,
        "hidden": (64, 64),
        "optimizer": "adam",
        "learning_rate": 3e-4,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "entropy_weight": 0.0,
        "value_weight": 0.5,
        "max_grad_norm": 0.5,
        "initial_log_std": 0.0,
        "scale_actions": False,
        "normalize_observations": True,
        "normalize_rewards": True,
        "epochs": 10,
        "minibatch": 64,
        "clip": 0.2,
        "open_probability": 0.8,
        "crossover": 0.8,
        "mutation": 0.03,
        "elite_steps": 10_240,
        "ga_episodes": 5,
    },
}
