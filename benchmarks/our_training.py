"""genegate's side of the training benchmarks, and the bare environment."""

import statistics
import threading
import time
from contextlib import suppress

from harness import Stopwatch

import genegate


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
    return {"score": genegate.train(env, out="run", **settings).score}


def bare(env, seconds):
    """One process stepping the environment with ready-made random actions."""
    import gymnasium

    env, watch, steps = gymnasium.make(env), Stopwatch(seconds), 0
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(1000)]
    while watch.tick(steps):
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        steps += len(actions)
    return watch.result()


def gate_cost(env, plain, gated, seconds, **settings):
    """Two runs take turns, a record each, so that the machine's moods fall on both alike."""
    turns = {algo: threading.Semaphore(0) for algo in (plain, gated)}
    paces = {plain: [], gated: []}
    ready, stop = threading.Semaphore(0), threading.Event()

    def run(algo):
        last = None

        def take_turn(record):
            nonlocal last
            if last:
                paces[algo].append((time.perf_counter() - last[1]) / (record["steps"] - last[0]))
            ready.release()
            turns[algo].acquire()
            if stop.is_set():
                raise Enough
            last = record["steps"], time.perf_counter()

        with suppress(Enough):
            genegate.train(env, algo, steps=1e7, out=algo, progress=take_turn, **settings)

    for algo in turns:
        threading.Thread(target=run, args=(algo,)).start()
        ready.acquire()
    end = time.time() + seconds
    while time.time() < end:
        for turn in turns.values():
            turn.release()
            ready.acquire()
    stop.set()
    for turn in turns.values():
        turn.release()
    ratios = [with_gates / without for without, with_gates in zip(*paces.values(), strict=True)]
    return {"cost": statistics.median(ratios) - 1, "turns": len(ratios)}
