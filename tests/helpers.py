"""What several test files look at."""

import csv
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from tensorboardX.proto.event_pb2 import Event

from genegate.networks.spaces import leaves

GENEGATE = [sys.executable, "-m", "genegate"]
REPOSITORY = Path(__file__).parents[1]


def started(*words):
    """A command line in a process group of its own."""
    command = [*GENEGATE, *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, **pipes, text=True, start_new_session=True)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.01)


def live_workers():
    children = [c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE]
    return [child for child in children if "--process-name" in child.cmdline()]


def all_gone(processes):
    return all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(processes, 3)[1])


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def tensorboard_events(path):
    data = path.read_bytes()
    while data:  # each record: length, checksum, event, checksum
        (length,) = struct.unpack("Q", data[:8])
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def by_leaf(space, value):
    for _, path, leaf in leaves(space, ""):
        part = value
        for key in path:
            part = part[key]
        yield leaf, np.asarray(part)
