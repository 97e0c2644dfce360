"""Environments that hang, dawdle or start simulators."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import time
from pathlib import Path

from tiny_envs import Aim


def hang(how):
    Path("hanging").touch()
    if how == "sleep":
        time.sleep(600)
    while how == "retry":
        try:
            time.sleep(0.01)
        except Exception:
            continue
    # Locking a mutex twice waits in C, whatever signal comes. PyDLL keeps the GIL meanwhile.
    library, mutex = (ctypes.PyDLL if how == "gil" else ctypes.CDLL)(None), bytes(bytearray(256))
    library.pthread_mutex_lock(mutex)
    library.pthread_mutex_lock(mutex)


class Hangs(Aim):
    """Hangs in `where` while the file `when` exists."""

    def __init__(self, how="sleep", where="reset", when=".", in_workers=False):
        super().__init__()
        self.how, self.where, self.when = how, where, Path(when)
        self.immune = in_workers and multiprocessing.current_process().name == "MainProcess"

    def reset(self, **options):
        self.hang_in("reset")
        return super().reset(**options)

    def step(self, action):
        self.hang_in("step")
        return super().step(action)

    def hang_in(self, method):
        if method == self.where and not self.immune and self.when.exists():
            hang(self.how)


class Slow(Aim):
    def reset(self, **options):
        time.sleep(0.15)
        return super().reset(**options)


def start_simulator():
    with Path("simulators").open("a") as file:
        print(subprocess.Popen(["sleep", "600"], close_fds=False).pid, file=file)


def crashes(x):
    start_simulator()
    os.kill(os.getpid(), signal.SIGKILL)


def sticks(x):
    start_simulator()
    hang("gil")
