"""Writes the stored files beside it. It must run with commit 47532d8, the release of format 1:

    cd tests && PYTHONPATH=CHECKOUT_OF_47532d8/src python -m format1.generate

`expected/` gets what that commit did with each file, for `test_format1.py` to compare with.
"""

import csv
import json
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from format1 import envs
from genegate.jobs.training_loop import TrainingLoop

import genegate
from genegate.runs.checkpoints import read_checkpoint
from genegate.runs.records import RunRecord

HERE = Path(__file__).parent
SMALL = {"workers": 1, "eval_episodes": 4}
LEARNER = {"hidden": (6,), "actors": 4, "horizon": 16, **SMALL}
PPO = {"epochs": 2, "minibatch": 32, "learning_rate": 0.01, **LEARNER}
GATES = {"elite_steps": 64, "ga_episodes": 2, "margin": 0, "open_probability": 0.7}
TURNS = {"steps": 12_000, "gamma": 0.0, **PPO}
NEEDLESS = ("events.out.*", ".lock", "checkpoint.previous.*", "report.html")


def stopped(name, env, algo, when, further=None, **settings):
    """A run that Ctrl-C stopped once `when(trainer)` held, and what resuming it then reached."""
    folder, advance = HERE / "runs" / name, TrainingLoop.advance

    def interrupting(loop):
        if when is None:
            raise KeyboardInterrupt
        is_row = advance(loop)
        if when(loop.trainer):
            signal.raise_signal(signal.SIGINT)
        return is_row

    with patch.object(TrainingLoop, "advance", interrupting), suppress(KeyboardInterrupt):
        genegate.train(env, algo, out=folder, **settings)
    assert not (folder / "result.json").exists(), f"{name} was never stopped"
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, name))
        loop = read_checkpoint(copy)["loop"]
        steps = loop["trainer"]["steps"] if loop else 0
        total = further and steps + further
        run = genegate.resume(copy, None if isinstance(env, str) else env, total)
        shutil.copy(copy / "policy.safetensors", HERE / "expected" / f"{name}.safetensors")
        rows = list(csv.DictReader((copy / "metrics.csv").read_text().splitlines()))
    return {
        "env": None if isinstance(env, str) else env.__name__,
        "stopped_at": steps,
        "genes_when_stopped": RunRecord.read(folder).genes(),
        "total_steps": total,
        "steps": run.steps,
        "score": run.score,
        "kept_init": run.kept_init,
        "rows": rows,
    }


def after(steps):
    return lambda trainer: trainer.steps >= steps


def runs():
    def in_ga_phase(trainer):
        return trainer.steps >= 2200 and trainer.metrics()["phase"] == "ga+elite"

    def in_a_turn(turns):
        return turns._credit and turns._generations == 3

    def holding(turns):
        return turns._evolved and not turns._credit and turns._gradient.steps == turns.steps

    follow, plain = envs.Follow, {"output_search": False, **GATES}
    init = genegate.load(HERE / "policies" / "mlp.safetensors")
    return {
        "g2ppo-ga": stopped("g2ppo-ga", follow, "g2ppo", in_ga_phase, steps=2560, **plain, **PPO),
        "g2ppo-turn": stopped("g2ppo-turn", envs.Delayed, "g2ppo", in_a_turn, 900, **TURNS),
        "g2ppo-evolved": stopped("g2ppo-evolved", envs.Delayed, "g2ppo", holding, 192, **TURNS),
        "g2ac": stopped("g2ac", follow, "g2ac", after(2100), steps=2368, **GATES, **LEARNER),
        "ppo-init": stopped(
            "ppo-init", follow, "ppo", after(2100), steps=2368, init=init, target=0, **PPO
        ),
        "g2ac-image": stopped(
            "g2ac-image", envs.Halves, "g2ac", after(2100), steps=2368, **GATES, **LEARNER
        ),
        "ars": stopped("ars", "Pendulum-v1", "ars", after(32_000), steps=36_000, **SMALL),
        "cma-es": stopped("cma-es", follow, "cma-es", after(2500), steps=3200, **SMALL),
        "unstarted": stopped("unstarted", follow, "ppo", None, steps=192, **PPO),
    }


def policy(name, env, **settings):
    """A policy file, and the actions that it gave in two episodes."""
    with tempfile.TemporaryDirectory() as scratch:
        run = genegate.train(env, out=scratch, **settings)
        shutil.copy(run.path / "policy.safetensors", HERE / "policies" / f"{name}.safetensors")
    instance, episodes = env(), []
    for seed in range(2):
        observation, steps = instance.reset(seed=seed)[0], []
        run.policy.reset()
        for _ in range(8):
            mask = instance.action_masks() if env is envs.Menu else None
            action = run.policy.act(observation, mask)
            steps.append({"observation": observation, "mask": mask, "action": action})
            observation = instance.step(action)[0]
        episodes.append(steps)
    return {"env": env.__name__, "score": run.score, "episodes": episodes}


def policies():
    return {
        "mlp": policy("mlp", envs.Follow, algo="ppo", steps=192, **PPO),
        "lstm": policy(
            "lstm", envs.Follow, algo="ars", policy="lstm", hidden=(3,), steps=1000, **SMALL
        ),
        "conv": policy("conv", envs.Halves, algo="g2ac", steps=2368, **GATES, **LEARNER),
        "masked-dict": policy(
            "masked-dict", envs.Menu, algo="ars", hidden=(5,), steps=2000, **SMALL
        ),
    }


def search():
    call = {"f": "format1.envs:bowl", "x0": [0.0, 0.0], "workers": 1}
    found = genegate.minimize(**call, budget=60, out=HERE / "minimize")
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(HERE / "minimize", Path(scratch, "minimize"))
        longer = genegate.minimize(**call, budget=90, out=copy)
    return {str(m.nfev): {"x": m.x, "fun": m.fun} for m in (found, longer)}


def comparison():
    genegate.compare("CartPole-v1", ["ars", "cma-es"], 2, steps=2500, out=HERE / "compare", **SMALL)


def main():
    for name in ("policies", "runs", "expected", "minimize", "compare"):
        shutil.rmtree(HERE / name, ignore_errors=True)
        (HERE / name).mkdir()
    for name, make in {"policies": policies, "runs": runs, "minimize": search}.items():
        text = json.dumps(make(), default=lambda array: np.asarray(array).tolist())
        (HERE / "expected" / f"{name}.json").write_text(f"{text}\n")
    comparison()
    for pattern in NEEDLESS:
        for path in HERE.rglob(pattern):
            path.unlink()


if __name__ == "__main__":
    main()
