"""genegate's side of the training benchmarks, and the bare environment."""

import threading
import time
import timeit
from contextlib import suppress

import genegate
from benchmarks.harness import Stopwatch


class Enough(Exception):
    pass


def train(env, algo, seconds, **settings):
    """Through the public function, writing a run folder as a user's run would."""
    watch = Stopwatch(seconds)

    def tick(record):
        if not watch.tick(record["steps"]):
            raise Enough

    with suppress(Enough):
        genegate.train(env, algo, out="run", progress=tick, **{"steps": 2e6, **settings})
    return watch.result()


def whole_run(env, **settings):
    return {"seconds": genegate.train(env, out="run", **settings).seconds}


def score(env, **settings):
    run = genegate.train(env, workers=1, **settings)
    return {"steps": run.steps, "score": run.score, "cpu_seconds": time.process_time()}


def curve(env, **settings):
    rows = []
    run = genegate.train(env, out="run", progress=rows.append, **settings)
    points = [(r["steps"], r["seconds"], r["score"]) for r in rows if r["score"] is not None]
    return {
        "rate": run.steps_per_second,
        "seconds": run.seconds,
        "score": run.score,
        "curve": points,
    }


def bare(env, seconds, stride=1000):
    """One process stepping the environment with ready-made random actions."""
    import gymnasium

    env, watch, steps = gymnasium.make(env), Stopwatch(seconds), 0
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(stride)]
    while watch.tick(steps):
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        steps += len(actions)
    return watch.result()


def evaluate(env, episodes):
    policy = genegate.train(env, steps=1, workers=1).policy
    started = time.perf_counter()
    lengths = genegate.evaluate(policy, env, episodes=episodes).lengths
    return {"rate": sum(lengths) / (time.perf_counter() - started)}


def act(env):
    policy = genegate.train(env, steps=1, workers=1).policy
    observation = policy.observation_space.sample()
    return {"rate": 20_000 / timeit.timeit(lambda: policy.act(observation), number=20_000)}


def extra_time(plain, other, seconds):
    """Two runs take turns, a row of metrics each. Returns how much longer `other` takes."""
    turns, ready, stop = [threading.Semaphore(0) for _ in "ab"], threading.Semaphore(0), False
    paces = [[], []]

    def run(arguments, turn, pace):
        last = None

        def take_turn(record):
            nonlocal last
            if last:
                pace.append((time.perf_counter() - last[1]) / (record["steps"] - last[0]))
            ready.release()
            turn.acquire()
            if stop:
                raise Enough
            last = record["steps"], time.perf_counter()

        with suppress(Enough):
            genegate.train(**arguments, steps=1e7, progress=take_turn)

    runs = zip((plain, other), turns, paces, strict=True)
    threads = [threading.Thread(target=run, args=each) for each in runs]
    for thread in threads:
        thread.start()
        ready.acquire()
    end = time.time() + seconds
    while time.time() < end:
        for turn in turns:
            turn.release()
            ready.acquire()
    stop = True
    for turn, thread in zip(turns, threads, strict=True):
        turn.release()
        thread.join()
    return {"share": sum(paces[1]) / sum(paces[0]) - 1}
