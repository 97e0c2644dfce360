"""Stable-Baselines3, SBX and sb3-contrib at genegate's settings. Runs in the peers' environment."""

import os
import time
import timeit

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from benchmarks.harness import Stopwatch

SETTINGS = {
    ("ppo", False): {"n_steps": 512, "batch_size": 64, "n_epochs": 10},
    ("a2c", False): {"n_steps": 32, "gae_lambda": 0.95},
    ("ppo", True): {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "ent_coef": 0.01},
    ("a2c", True): {
        "n_steps": 5,
        "ent_coef": 0.01,
        "policy_kwargs": {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}},
    },
}


class Timed(BaseCallback):
    def __init__(self, seconds):
        super().__init__()
        self.watch, self.going = Stopwatch(seconds), True

    def _on_rollout_start(self):
        if self.model.num_timesteps:
            self.going = self.watch.tick(self.model.num_timesteps)

    def _on_step(self):
        return self.going


def _timed(model, seconds, callback=Timed, **arguments):
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    timed = callback(seconds)
    model.learn(10**9, callback=timed, **arguments)
    return timed.watch.result()


def _layout(subprocesses):
    where = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    return where if subprocesses else {}


def actor_critic(library, algo, env, seconds, actors=8, subprocesses=False, **settings):
    where, atari = _layout(subprocesses), "NoFrameskip" in env
    if atari:
        envs = VecFrameStack(make_atari_env(f"ale_py:{env}", actors, seed=0, **where), 4)
    else:
        envs = VecNormalize(make_vec_env(env, actors, seed=0, **where))
    learner = getattr(__import__(library), algo.upper())
    policy = "CnnPolicy" if atari else "MlpPolicy"
    return _timed(
        learner(policy, envs, seed=0, device="cpu", **SETTINGS[algo, atari] | settings), seconds
    )


def _recurrent_ppo(envs, seed=0, **settings):
    """genegate's sizes: actor and critic each have an LSTM and a dense layer, of 64 units."""
    from sb3_contrib import RecurrentPPO

    sizes = {"lstm_hidden_size": 64, "net_arch": [64]}
    return RecurrentPPO(
        "MlpLstmPolicy", envs, policy_kwargs=sizes, seed=seed, device="cpu", **settings
    )


def recurrent(env, seconds, subprocesses=False, **settings):
    envs = VecNormalize(make_vec_env(env, 8, seed=0, **_layout(subprocesses)))
    return _timed(_recurrent_ppo(envs, **settings), seconds)


def recurrent_score(env, steps, seed, learning_rate, **settings):
    """On one thread, with a falling rate; then 10 deterministic episodes."""
    import gymnasium
    from stable_baselines3.common.evaluation import evaluate_policy

    def build():
        built = gymnasium.make(env)
        if isinstance(built.observation_space, gymnasium.spaces.Dict):  # MiniGrid's, less its text
            built = gymnasium.wrappers.FilterObservation(built, ["direction", "image"])
        flat = gymnasium.wrappers.FlattenObservation(built)
        return gymnasium.wrappers.DtypeObservation(flat, "float32")

    torch.set_num_threads(1)
    envs = VecNormalize(make_vec_env(build, 8, seed=seed), gamma=settings["gamma"])
    model = _recurrent_ppo(envs, seed, learning_rate=lambda left: left * learning_rate, **settings)
    model.learn(steps)
    envs.training = False
    score = float(evaluate_policy(model, envs, 10)[0])
    return {"steps": model.num_timesteps, "score": score, "cpu_seconds": time.process_time()}


class TimedPastWarmUp(Timed):
    def _on_rollout_start(self):
        if self.model.num_timesteps > self.model.learning_starts + 50:
            super()._on_rollout_start()


def off_policy(library, algo, env, seconds):
    """At its defaults."""
    model = getattr(__import__(library), algo.upper())("MlpPolicy", env, seed=0, device="cpu")
    return _timed(model, seconds, callback=TimedPastWarmUp)


class Curve(BaseCallback):
    """The time, and the mean of the last 20 episodes, after every tenth rollout."""

    def __init__(self):
        super().__init__()
        self.points = []

    def _on_rollout_end(self):
        if self.n_calls % (10 * self.model.n_steps) == 0:
            scores = [episode["r"] for episode in self.model.ep_info_buffer][-20:]
            self.points.append((time.time(), float(sum(scores)) / len(scores)))

    def _on_step(self):
        return True


def default_ppo(env, seed):
    """1M steps with normalisation, on one thread, then 10 deterministic episodes."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    envs = VecNormalize(make_vec_env(env, seed=seed))
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu").learn(10**6, curve := Curve())
    trained, envs.training = time.time(), False
    score = float(evaluate_policy(model, envs, 10)[0])
    return {"trained": trained, "score": score, "curve": curve.points}


def evaluate(env, episodes):
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    envs = VecNormalize(make_vec_env(env, 10, seed=0))
    model, started = PPO("MlpPolicy", envs, device="cpu"), time.perf_counter()
    lengths = evaluate_policy(model, envs, episodes, return_episode_rewards=True)[1]
    return {"rate": int(sum(lengths)) / (time.perf_counter() - started)}


def act(env):
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    model = PPO("MlpPolicy", env, device="cpu")
    observation = model.observation_space.sample()
    seconds = timeit.timeit(lambda: model.predict(observation, deterministic=True), number=5000)
    return {"rate": 5000 / seconds}


def ars(env, seconds, subprocesses=False):
    from sb3_contrib import ARS
    from sb3_contrib.common.vec_env import AsyncEval

    def envs():
        return VecNormalize(make_vec_env(env, seed=0), norm_reward=False)

    model = ARS("LinearPolicy", envs(), n_delta=8, n_top=4, seed=0, device="cpu")
    parallel = (
        AsyncEval([envs] * len(os.sched_getaffinity(0)), model.policy) if subprocesses else None
    )
    timed = Timed(seconds)
    model.evaluate_candidates = _ticking(model, timed.watch)
    try:
        _timed(model, float("inf"), async_eval=parallel)
    except StopIteration:
        return timed.watch.result()


def _ticking(model, watch):
    """ARS ignores a callback's wish to stop when it evaluates in subprocesses."""
    evaluate = model.evaluate_candidates

    def evaluate_and_tick(*arguments):
        returns = evaluate(*arguments)
        if not watch.tick(model.num_timesteps):
            raise StopIteration
        return returns

    return evaluate_and_tick
