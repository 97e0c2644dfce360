"""Whole commands, from launch to exit."""

import subprocess
import sys
import time


def seconds(*words):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "genegate", *words], check=True)
    return time.perf_counter() - started


def on_a_run(env, hidden):
    seconds("train", env, "--steps", "1", "--hidden", hidden, "--out", "run")
    commands = [
        "evaluate run",
        "export run --numpy policy.py",
        "export run --onnx policy.onnx",
        "resume run --total-steps 4096",
        "report run",
    ]
    return {"seconds": {command: seconds(*command.split()) for command in commands}}
