"""Writing a run's rows: to its own record and, for people, to `metrics.csv` and TensorBoard."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from genegate.runs.files import METRICS_FILE, write_atomically
from genegate.runs.history import METRICS_RECORD, read_metrics
from genegate.runs.spreadsheet import Spreadsheet

Record = Mapping[str, float | str | None]


class MetricsWriter:
    """Continues from `steps`, and drops any later rows. A record may bring new keys."""

    def __init__(self, folder: Path, steps: int) -> None:
        # Slow to import, and only needed by a run that writes. Its record writer takes a whole
        # row as one event, where its SummaryWriter needs a thread and an event for each number.
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event

        self._event = Event
        earlier = read_metrics(folder)
        kept = [row for row in earlier if row["steps"] <= steps]
        write_atomically(folder / METRICS_RECORD, "".join(map(_line, kept)).encode())
        # Events are written afresh from the record, so that neither holds a step twice.
        for stale in folder.glob("events.out.tfevents.*.genegate"):
            stale.unlink()
        now = time.time()
        events = folder.absolute() / f"events.out.tfevents.{now:.0f}.genegate"
        with ExitStack() as stack:
            self._file = stack.enter_context((folder / METRICS_RECORD).open("ab"))
            self._table = Spreadsheet(folder / METRICS_FILE, kept, earlier)
            stack.callback(self._table.close)
            self._events = stack.enter_context(closing(RecordWriter(str(events))))
            self._stack = stack.pop_all()
        self._events.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        for row in kept:
            self._write_event(row, now - kept[-1]["seconds"] + row["seconds"])

    def write(self, record: Record) -> None:
        line = _line(record)
        self._file.write(line.encode())
        self._file.flush()
        self._table.add(json.loads(line))  # as a resumed run will read it
        self._write_event(record, time.time())

    def sync(self) -> None:
        os.fsync(self._file.fileno())
        self._events.flush()

    def close(self) -> None:
        self._stack.close()

    def _write_event(self, record: Mapping[str, Any], when: float) -> None:
        event = self._event(wall_time=when, step=int(record["steps"]))
        for name, value in record.items():
            if name != "steps":
                with suppress(TypeError, ValueError):  # a blank, or the phase's name
                    event.summary.value.add(tag=name, simple_value=float(value))
        self._events.write(event.SerializeToString())


def _line(record: Record) -> str:
    return json.dumps(dict(record), default=float) + "\n"  # NumPy's scalars need `default`
