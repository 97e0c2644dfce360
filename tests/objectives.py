"""Functions to minimise, importable by worker processes."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path


def sphere(x):
    return float(((x - 1) ** 2).sum())


def recipe(rate, stages, temp):
    return (math.log10(rate) + 3) ** 2 + (stages - 7) ** 2 + ((temp - 300) / 50) ** 2


def logged(x):
    time.sleep(0.01)
    with Path("calls.txt").open("a") as file:
        print(x.tolist(), file=file)
    return sphere(x)


def misbehaves(x, how):
    """A sphere, except where x[0] is negative."""
    if x[0] >= 0:
        return sphere(x)
    if how == "hang":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path(f"{child.pid}.child").touch()
        child.wait()
    if how == "die":
        os._exit(9)
    if how == "exit":
        sys.exit("giving up")
    if how == "raise":
        raise ZeroDivisionError("=no mesh")
    return float(how)


def dies(x):
    return misbehaves(x, "die")


def bowl(x):
    return float(((x - 3) ** 2).sum())


def plank(material, width, depth):
    price = {"steel": 3, "oak": 1, "=glass": 5, "clay": 4}[material]
    return price + {64: 1, 256: 0}[width] + (depth - 1) ** 2


def plank_is_thick(material, width, depth):
    return 1.5 - depth


def mixed(n, kind, x):
    return abs(n - 21) / 10 + {"a": 1, "b": 2, "c": 0}[kind] + (x - n / 20) ** 2
