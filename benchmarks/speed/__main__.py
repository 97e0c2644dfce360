"""genegate's speed and memory beside its peers', as the tables of docs/speed.md.

    make bench                  # every table
    make bench ARGS="ppo ars"   # some of them

Each figure comes from a fresh process. Run it on an otherwise idle machine.
"""

import argparse
import statistics
import subprocess
import sys
import time
from operator import itemgetter

from benchmarks.harness import run, table
from benchmarks.speed.features import features

SECONDS = 5
MUJOCO, ATARI = {"preset": "g2n-mujoco"}, {"preset": "g2n-atari"}
GAMES = [f"{game}NoFrameskip-v4" for game in ("Breakout", "Pong", "Seaquest")]
STRATEGIES = ["ars", "openai-es", "simple-es", "heuristic-es", "cma-es"]
WIDE = ["benchmarks.speed.awkward:Wide-v0", "benchmarks.speed.awkward:Wider-v0"]
# A peer gets the best of these.
LAYOUTS = [{"cores": 1}, {}, {"subprocesses": True}]


def ours(env, algo, seconds=SECONDS, **settings):
    return run("speed.our_training.train", env=env, algo=algo, seconds=seconds, **settings)


def peer(job, layouts=LAYOUTS, seconds=SECONDS, **arguments):
    results = [
        run(f"speed.peer_training.{job}", seconds=seconds, **arguments, **each) for each in layouts
    ]
    return max(results, key=lambda result: result["rate"])


def sb3(algo, env, **arguments):
    return peer("actor_critic", library="stable_baselines3", algo=algo, env=env, **arguments)


def bare(env):
    return run("speed.our_training.bare", env=env, seconds=2, stride=50)


def rates(*results):
    return [f"{result['rate']:,.0f}" for result in results]


def lead(result, *rivals):
    return f"{result['rate'] / max(rival['rate'] for rival in rivals):.1f}"


def ppo():
    def row(env):
        rivals = sb3("ppo", env), peer("actor_critic", library="sbx", algo="ppo", env=env)
        result = ours(env, "g2ppo", **MUJOCO)
        return env, *rates(result, *rivals, bare(env)), lead(result, *rivals)

    envs = ["HalfCheetah-v5", "Hopper-v5", "Reacher-v5", "Ant-v5", "CartPole-v1"]
    table(["Steps a second", "`g2ppo`", "SB3", "SBX", "Bare", "Lead"], map(row, envs))


def sizes():
    """At genegate's defaults, and SB3 at the same sizes."""

    def row(env, actors=8, horizon=256, epochs=10, algo="g2ppo"):
        same = {"n_steps": horizon, "batch_size": 256, "n_epochs": epochs}
        layouts = LAYOUTS[:: 2 if 1 < actors < 100 else 3]
        rival = sb3("ppo", env, layouts=layouts, seconds=1, actors=actors, **same)
        result = ours(env, algo, 2, actors=actors, horizon=horizon)
        name, memory = f"{env} x {actors}", f"{result['megabytes']:,.0f}"
        return name, *rates(result, rival, bare(env)), lead(result, rival), memory

    def rows():
        yield row("CartPole-v1", actors=1, horizon=2048, algo="ppo")
        yield row("CartPole-v1")
        yield row("CartPole-v1", actors=256, horizon=64)
        yield from (row(env, epochs=5) for env in ("Humanoid-v5", *WIDE))
        yield row("benchmarks.speed.awkward:Uneven-v0")
        yield row("benchmarks.speed.awkward:Slow-v0", horizon=32)

    table(["Steps a second", "genegate", "SB3", "Bare", "Lead", "MB"], rows())
    uneven = "benchmarks.speed.awkward:Uneven-v0"
    table(
        ["Steps a second", "`ars`", "Bare"], [[uneven, *rates(ours(uneven, "ars"), bare(uneven))]]
    )


def a2c():
    def row(env):
        result, rival = ours(env, "g2ac"), sb3("a2c", env)
        return env, *rates(result, rival), lead(result, rival)

    table(["Steps a second", "`g2ac`", "SB3", "Lead"], map(row, ["HalfCheetah-v5", "CartPole-v1"]))


def off_policy():
    """All at their defaults; ours past its warm-up, at the pace of the budget given."""

    def row(env, algo, steps, libraries=("sbx",)):
        rivals = {
            library: peer("off_policy", LAYOUTS[:2], 3, library=library, algo=algo, env=env)
            for library in libraries
        }
        result = ours(env, f"g2{algo}", steps=steps, warmup_steps=0)
        theirs = [rates(rivals[n])[0] if n in rivals else "" for n in both]
        return (
            f"`g2{algo}`, {env}, {steps:,}",
            *rates(result),
            *theirs,
            lead(result, *rivals.values()),
        )

    def rows():
        bodies = "HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid"
        yield from (row(f"{body}-v5", "sac", 300_000) for body in bodies)
        yield row("CartPole-v1", "dqn", 50_000, both)
        yield row("LunarLander-v3", "dqn", 150_000, both)

    both = "sbx", "stable_baselines3"
    table(["Steps a second", "genegate", "SBX", "SB3", "Lead"], rows())


def memory():
    """At genegate's defaults for a memory, and RecurrentPPO at the same sizes.

    RecurrentPPO is far slower on a rollout in which an episode begins, so it is timed for longer.
    """

    def row(env):
        rival = peer("recurrent", LAYOUTS, 15, env=env, n_steps=256, batch_size=512, n_epochs=4)
        results = [ours(env, "g2ppo", policy=policy) for policy in ("gru", "lstm")]
        return env, *rates(*results, rival), *(lead(result, rival) for result in results)

    header = ["Steps a second", "`gru`", "`lstm`", "RecurrentPPO", "Lead of `gru`", "of `lstm`"]
    table(header, map(row, ["CartPole-v1", "HalfCheetah-v5"]))


def ars():
    def column(env):
        # In turns, and medians, because these ratios are near the machine's own noise.
        turns = [(ours(env, "ars", 3), bare(env)) for _ in range(3)]
        result, alone = (
            sorted(each, key=itemgetter("rate"))[1] for each in zip(*turns, strict=True)
        )
        rivals = [peer("ars", [layout], 3, env=env) for layout in LAYOUTS[::2]]
        results = [result, *(ours(env, algo, 3) for algo in STRATEGIES[1:]), *rivals, alone]
        return [env, *rates(*results), *(lead(result, other) for other in (*rivals, alone))]

    others = ["sb3-contrib, one process", "sb3-contrib, subprocesses", "Bare"]
    names = ["Steps a second", *(f"`{algo}`" for algo in STRATEGIES), *others]
    names += [f"`ars` / {name}" for name in others]
    header, *rows = zip(names, *map(column, ["HalfCheetah-v5", "CartPole-v1"]), strict=True)
    table(header, rows)


def vector():
    def row(algo):
        plain = ours("CartPole-v1", algo)
        batched = [ours("CartPole-v1", algo, env_kwargs={"num_envs": n}) for n in (64, 256)]
        return f"`{algo}`", *rates(plain, *batched), *(lead(each, plain) for each in batched)

    header = ["Steps a second, CartPole-v1", "Plain", "Vector of 64", "of 256", "64 / plain"]
    table([*header, "256 / plain"], map(row, ["ars", "g2ppo"]))


def atari():
    """At genegate's defaults, and SB3 at its usual Atari settings."""

    def row(env, algo, rival, actors):
        # One process with every thread is its fastest layout for pixels.
        theirs = sb3(rival, env, layouts=[{}], actors=actors)
        result = ours(env, algo)
        memory = [f"{each['megabytes']:,.0f}" for each in (result, theirs)]
        return f"`{algo}`, {env}", *rates(result, theirs), lead(result, theirs), *memory

    pairs = ("g2ppo", "ppo", 8), ("g2ac", "a2c", 16)
    rows = (row(game, *pair) for pair in pairs for game in GAMES)
    table(["Steps a second", "genegate", "SB3", "Lead", "MB", "SB3's MB"], rows)


def costs():
    """Two runs take turns, so that the machine's noise falls on both."""

    def row(name, plain, other, seconds=20):
        result = run("speed.our_training.extra_time", plain=plain, other=other, seconds=seconds)
        return name, f"{result['share']:+.1%}"

    def gates(env, plain, gated, **settings):
        return ({"env": env, "algo": algo, **settings} for algo in (plain, gated))

    def wrapped(name):
        return {"env": f"benchmarks.speed.layouts:{name}", "algo": "g2ppo"}

    cheetah = {"env": "HalfCheetah-v5", "algo": "g2ppo"}
    rows = [
        row("Gates, HalfCheetah-v5", *gates("HalfCheetah-v5", "ppo", "g2ppo", **MUJOCO)),
        row("Gates, Breakout", *gates(GAMES[0], "a2c", "g2ac", **ATARI), seconds=40),
        row("The run folder, with checkpoints", cheetah, cheetah | {"out": "run"}, seconds=30),
        row("A Dict of 3 fields for a Box, HalfCheetah-v5", *map(wrapped, ["flat", "fields"])),
    ]
    table(["Cost of", "Extra time"], rows)


def startup():
    def help_seconds():
        started = time.perf_counter()
        subprocess.check_output([sys.executable, "-m", "genegate", "--help"])
        return time.perf_counter() - started

    def first_update(result):
        return f"{result['first_round'] - result['started']:.1f} s", f"{result['megabytes']:,.0f}"

    def whole_run(steps):
        result = run("speed.our_training.whole_run", env="HalfCheetah-v5", steps=steps, **MUJOCO)
        return (
            f"A whole run of {steps:,} steps",
            f"{result['seconds']:.1f} s",
            f"{result['megabytes']:,.0f}",
        )

    env, brief = "HalfCheetah-v5", {"seconds": 0, "layouts": [{}]}
    ours(env, "g2ppo", 0, **MUJOCO)  # fills the compilation cache
    rows = [
        ("`genegate --help`", f"{statistics.median(help_seconds() for _ in range(9)):.2f} s", ""),
        ("Launch to the end of the first update", *first_update(ours(env, "g2ppo", 0, **MUJOCO))),
        ("The same in SB3", *first_update(sb3("ppo", env, **brief))),
        (
            "The same in SBX",
            *first_update(peer("actor_critic", library="sbx", algo="ppo", env=env, **brief)),
        ),
        *map(whole_run, [100_000, 1_000_000]),
    ]
    table([env, "Time", "Peak MB, all processes"], rows)


def act():
    results = (
        run("speed.our_training.act", env="Hopper-v5"),
        run("speed.peer_training.act", env="Hopper-v5"),
    )
    row = ["Hopper-v5", *rates(*results), lead(*results)]
    table(["Calls a second", "`policy.act`", "SB3's `predict`", "Lead"], [row])


def commands():
    small, large = (
        run("speed.our_commands.on_a_run", env=env, hidden=hidden)["seconds"]
        for env, hidden in [("CartPole-v1", "64,64"), ("Humanoid-v5", "512,512")]
    )
    rows = [(f"`{name}`", f"{small[name]:.1f}", f"{large[name]:.1f}") for name in small]
    table(["Seconds", "CartPole-v1, 64-64", "Humanoid-v5, 512-512"], rows)

    def row(env, episodes):
        results = [
            run(f"speed.{side}_training.evaluate", env=env, episodes=episodes)
            for side in ("our", "peer")
        ]
        return f"{env}, {episodes:,} episodes", *rates(*results, bare(env)), lead(*results)

    rows = [row("HalfCheetah-v5", 10), row("HalfCheetah-v5", 100), row("CartPole-v1", 5000)]
    table(["Steps a second", "`evaluate`", "SB3's `evaluate_policy`", "Bare", "Lead"], rows)


def cheap():
    def row(algo):
        results = [
            run("minimize.our_searches.cheap", algo=algo, budget=10**power) for power in (5, 6)
        ]
        seconds = [f"{result['seconds']:.1f}" for result in results]
        return algo, *seconds, f"{results[-1]['megabytes']:,.0f}"

    header = ["Seconds", "100,000 calls", "1,000,000 calls", "MB"]
    table(header, map(row, ["pycma", "cma-es", "heuristic-es", "ars"]))


def minimize():
    def generation(algo, dimensions):
        result = run("minimize.our_searches.generation", algo=algo, dimensions=dimensions)
        return (
            f"{algo}, n = {dimensions:,}",
            f"{1e3 * result['seconds']:.3g}",
            f"{result['bytes'] / 1e6:.3g}",
        )

    sizes = [("pycma", 1000), *(("heuristic-es", 10**power) for power in range(3, 7))]
    table(
        ["One generation of 24", "ms", "Peak MB allocated"], (generation(*size) for size in sizes)
    )
    ratios = [
        (
            f"`cma-es` / pycma's own loop {options}, n = {n}",
            run("minimize.our_searches.overhead", dimensions=n, same=options != "at its defaults"),
        )
        for options in ("with the same options", "at its defaults")
        for n in (10, 100)
    ]
    ratios.append(("2 workers / 1, on calls of 50 ms", run("minimize.our_searches.parallel")))
    table(["Time", "Ratio"], ((name, f"{result['ratio']:.2f}") for name, result in ratios))


def compare():
    alone, both = (run("speed.our_comparisons.ten_runs", cores)["seconds"] for cores in (1, 2))
    report = run("speed.our_comparisons.hundred_runs")["seconds"]
    rows = [
        ("`compare`: 10 runs of 100,000 steps, on 1 core", f"{alone:.1f}"),
        ("The same on 2 cores", f"{both:.1f} ({both / alone:.2f} of that)"),
        ("`report`: 100 runs of 2M steps", f"{report:.1f}"),
    ]
    table(["Command", "Seconds"], rows)


def ray():
    result = run("speed.our_comparisons.ray_generation", env="HalfCheetah-v5")
    row = ["HalfCheetah-v5", *(f"{1e3 * result[name]:.0f}" for name in ("local", "ray"))]
    row += [f"{result[name]:,}" for name in ("sent", "received")]
    table(["A generation of `ars`", "ms, local", "ms, Ray", "Bytes out", "Bytes back"], [row])


LEARNERS = ppo, sizes, a2c, off_policy, memory, ars, vector, atari
JOBS = costs, startup, act, commands, features, minimize, cheap, compare, ray
TABLES = {function.__name__: function for function in (*LEARNERS, *JOBS)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    for name in parser.parse_args().tables or TABLES:
        TABLES[name]()
