"""Each feature on a small and a large input, from launch to exit, in the shell and in Python."""

import numpy as np

from benchmarks.harness import cold_launch, table

HERE = "benchmarks.speed.features"


def ridges(x):
    return float(np.cumsum(x - 1) @ np.cumsum(x - 1) + np.abs(x).max())


def outside_ball(x):
    return float(x @ x - len(x) / 2)


def noisy_ridges(x):
    return ridges(x) + np.random.default_rng().normal()


def train(env, steps, **settings):
    return "train", env, {"steps": steps, "eval_episodes": 2, **settings}


def minimize(function, dimensions, budget, **settings):
    return "minimize", f"{HERE}:{function}", {"x0": [0] * dimensions, "budget": budget, **settings}


def tune(env, algo, steps, trials):
    return "tune", env, {"algo": algo, "steps": steps, "trials": trials, "eval_episodes": 2}


CONSTRAINED = {"constraints": [f"{HERE}:outside_ball"]}
FEATURES = {
    "`g2sac`": [train(env, 2000, algo="g2sac") for env in ("Reacher-v5", "HumanoidStandup-v5")],
    "`g2dqn`": [train(env, 2000, algo="g2dqn") for env in ("Acrobot-v1", "ALE/Boxing-v5")],
    "`gru`": [train(env, 10_000, policy="gru") for env in ("Acrobot-v1", "HumanoidStandup-v5")],
    "`frame_stack`": [
        train(env, 10_000, frame_stack=4) for env in ("Acrobot-v1", "HumanoidStandup-v5")
    ],
    "`patience`": [train(env, 10_000, patience=9) for env in ("Acrobot-v1", "HumanoidStandup-v5")],
    "`num_envs`": [train("CartPole-v1", 100_000, env_kwargs={"num_envs": n}) for n in (8, 1024)],
    "`auto`": [minimize("ridges", *size) for size in [(3, 100), (1000, 20_000)]],
    "`constraints`": [minimize("ridges", *size, **CONSTRAINED) for size in [(3, 100), (100, 5000)]],
    "`noisy`": [minimize("noisy_ridges", *size, noisy=True) for size in [(3, 100), (100, 5000)]],
    "`tune`": [tune("Acrobot-v1", "ars", 2000, 4), tune("Reacher-v5", "ppo", 2000, 8)],
}


def shell_words(command, subject, settings):
    words = ["-m", "genegate", command, subject, "--out", "run"]
    for name, value in settings.items():
        if name == "env_kwargs":
            words += [f"--env-arg={key}={each}" for key, each in value.items()]
        elif name == "constraints":
            words += [f"--constraint={each}" for each in value]
        elif value is True:
            words.append(f"--{name}")
        else:
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words.append(f"--{name.replace('_', '-')}={text}")
    return words


def python_words(command, subject, settings):
    return ["-c", f"import genegate; genegate.{command}({subject!r}, out='run', **{settings})"]


def described(command, subject, settings):
    if command == "minimize":
        return f"n = {len(settings['x0']):,}, {settings['budget']:,} calls"
    copies = settings.get("env_kwargs", {}).get("num_envs")
    subject = f"{copies:,} of {subject}" if copies else subject
    trials = f"{settings['trials']} trials of `{settings['algo']}`, " if command == "tune" else ""
    return f"{subject}, {trials}{settings['steps']:,} steps"


def features():
    def row(name, job):
        times = (cold_launch(words(*job))[0] for words in (shell_words, python_words))
        return name, described(*job), *(f"{each:.1f}" for each in times)

    rows = (row(name, job) for name, jobs in FEATURES.items() for job in jobs)
    table(["Seconds", "Input", "Shell", "Python"], rows)
