"""From a checkpoint of format 1 to today's."""

import numpy as np

from genegate.networks.normaliser import Moments
from genegate.networks.spec import Parameters
from genegate.policy.policy import Policy
from genegate.state import State
from genegate.streams import Stream, episode_seeds, stream

_REWARD_SCALE_ARRAYS = 4
_VALIDATION_EPISODES = 8


def from_format_1(
    policy: Policy, champion: Policy | None, loop: State, seed: int
) -> tuple[Policy, Policy | None, State]:
    """The learner's latest policy, the one that is held, and the state of the training."""
    trainer, judge = loop["trainer"], loop["judge"]
    source = "init" if judge["kept_init"] else "learner"
    best = {"source": source, "protected": champion is not None, "seeds": [], "returns": []}
    best["validation_returns"] = []
    training = {
        "steps": trainer["steps"],
        "recent": {"scores": loop["recent"], "infos": []},
        "validator": {"validated_at": 0, "cost": 0, "score": 0.0, "record": 0.0, "stale": 0}
        | {"sampling_helped": False},
        "best": best,
        "evaluator": judge,
        **{key: loop[key] for key in ("seconds", "episodes", "target_met")},
    }
    inner = trainer.get("gradient", trainer)
    actors = [
        actor | {"raw_actions": actor["samples"], "carry": []} for actor in inner.get("actors", ())
    ]
    training["collector"] = {
        "actors": actors,
        "batched": inner.get("collector"),
        "longest_episode": 0,
        "endless": False,
    }
    if "learner" in inner:
        inner = _learner(inner, shared_trunk=policy.spec.network.convolutional)
    if "gradient" not in trainer:
        return policy, champion, training | {"trainer": inner}
    seeds = episode_seeds(stream(seed, Stream.GENERATION_EPISODES), _VALIDATION_EPISODES)
    if champion is None:
        best |= {"seeds": seeds, "returns": trainer["standard"]}
        if trainer["evolved"]:
            champion, best["source"] = policy, "evolution"
    weights, log_std, gate, moments = trainer["latest"]
    latest = Policy(policy.spec, Parameters(weights, log_std, gate, moments and Moments(*moments)))
    return latest, champion, training | {"trainer": _output_search(trainer, inner, seeds)}


def _learner(trainer: State, shared_trunk: bool) -> State:
    leaves = trainer["learner"]["arrays"]
    networks, reward_scale = leaves[:-_REWARD_SCALE_ARRAYS], leaves[-_REWARD_SCALE_ARRAYS:]
    split = len(networks) if shared_trunk else len(networks) // 2
    arrays = {"actor": networks[:split], "critic": networks[split:], "reward_scale": reward_scale}
    if gates := trainer["phases"]:
        gates["table"] |= {"heat": 0, "elite_scores": []}
        if gates["phase"] == "elite":  # the table was the last generation's until the next began
            table, size = gates["table"], len(gates["population"])
            table["rewards"], table["episodes_touched"] = np.zeros(size), np.ones(size)
            table["steps"], table["scores"] = 0, [[] for _ in range(size)]
    none = np.zeros(0)
    rare_losses = {
        "steps": trainer["steps"],
        "largest_usual": 0.0,
        "count": 0,
        "inputs_before": np.zeros(1),
        "taken": none,
        "lost": none,
    }
    learner = trainer["learner"] | {"arrays": arrays}
    return {"learner": learner, "gates": gates, "rare_losses": rare_losses}


def _output_search(turns: State, inner: State, seeds: list[int]) -> State:
    return turns | {
        "inner": inner,
        "plateau": turns["trend"] | {"first_score": turns["trend"]["origin"]},
        "strategy": turns["search"]["strategy"],
        "moments": None,
        "validation_seeds": seeds,
        "score_to_beat": turns["turn_best"],
        "wait": turns["pause"],
        "wait_began": turns["pause_began"],
    }
