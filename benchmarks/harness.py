"""Runs one function in a fresh process, ours or the peers', and watches its memory.

Run as a module, this is that process.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
LONGEST_SECONDS = 1800
PEERS = os.environ.get("PEERS_PYTHON", str(ROOT / ".venv-peers/bin/python"))


def run(job, cores=None, **arguments):
    """Call `folder.module.function`, which returns a dict. Modules `peer_*` run with the peers.

    Adds `started`, the time of the launch, and `megabytes`, the peak over all its processes.
    """
    import psutil

    python = PEERS if ".peer_" in job else sys.executable
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        command = [python, "-m", __name__, job, json.dumps(arguments), json.dumps(cores)]
        started, peak = time.time(), 0
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        variables = os.environ | {"PYTHONPATH": paths}
        process = psutil.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        while process.poll() is None:
            if time.time() > started + LONGEST_SECONDS:
                process.kill()
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.5)
        result = Path(folder, "result.json")
        if not result.exists():
            sys.exit(f"{job} failed:\n{Path(log.name).read_text()}")
        return json.loads(result.read_text()) | {"started": started, "megabytes": peak / 1e6}


def cold_launch(words):
    """Python's seconds from launch to exit, with nothing compiled before, and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"XDG_CACHE_HOME": folder, "PYTHONPATH": str(ROOT)}
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *words], cwd=folder, env=variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - started, done.stdout


def table(header, rows):
    print("\n|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


class Stopwatch:
    """Times whole rounds of training for about `seconds`, leaving out the first."""

    def __init__(self, seconds):
        self._seconds, self._ticks = seconds, []

    def tick(self, steps):
        """Call at the end of each round. Returns whether to go on."""
        self._ticks.append((steps, time.time()))
        return len(self._ticks) < 3 or self._ticks[-1][1] - self._ticks[1][1] < self._seconds

    def result(self):
        (_, first_round), (before, start), *_, (after, end) = self._ticks
        return {"rate": (after - before) / (end - start), "first_round": first_round}


if __name__ == "__main__":
    job, arguments, cores = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])
    if cores:  # the one way to set the thread count of every library at once
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    module, function = job.rsplit(".", 1)
    result = getattr(importlib.import_module(f"benchmarks.{module}"), function)(**arguments)
    Path("result.json").write_text(json.dumps(result))
