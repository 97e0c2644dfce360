"""Kill runs with SIGKILL at random moments, resume them, and compare them with runs left alone."""

import csv
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import harness

GENEGATE = [sys.executable, "-m", "genegate"]
KILLS = 5


def outcome(folder):
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    timeless = [[row[name] for name in row if "second" not in name] for row in rows]
    return timeless, (folder / "policy.safetensors").read_bytes()


def row(algo, folder):
    train = [*GENEGATE, "train", "HalfCheetah-v5", "--algo", algo, "--steps", "4e5", "--out"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.time()
    subprocess.run([*train, folder / "alone"], check=True, **quiet)
    seconds, killed, kills = time.time() - started, folder / "killed", 0
    while True:
        begun = (killed / "config.toml").exists()
        command = [*GENEGATE, "resume", killed] if begun else [*train, killed]
        moment = random.uniform(0.05, 0.4) * seconds if kills < KILLS else None
        try:
            subprocess.run(command, check=True, timeout=moment, **quiet)  # SIGKILL at the timeout
            return algo, kills, outcome(killed) == outcome(folder / "alone")
        except subprocess.TimeoutExpired:
            kills += 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = (row(algo, Path(folder, algo)) for algo in ("g2ppo", "g2ac", "ars", "cma-es"))
        harness.table(["Algorithm", "Kills", "Same policy and metrics"], rows)
