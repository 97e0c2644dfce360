"""Writing a run's rows: to its own record and, for people, to `metrics.csv` and TensorBoard."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from genegate.runs.files import METRICS_FILE, METRICS_RECORD
from genegate.runs.history import read_metrics
from genegate.runs.rows import RowWriter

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
        # Events are written afresh from the record, so that neither holds a step twice.
        for stale in folder.glob("events.out.tfevents.*.genegate"):
            stale.unlink()
        now = time.time()
        events = folder.absolute() / f"events.out.tfevents.{now:.0f}.genegate"
        with ExitStack() as stack:
            rows = RowWriter(folder / METRICS_RECORD, folder / METRICS_FILE, kept, earlier)
            self._rows = stack.enter_context(closing(rows))
            self._events = stack.enter_context(closing(RecordWriter(str(events))))
            self._stack = stack.pop_all()
        self._events.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        for row in kept:
            self._write_event(row, now - kept[-1]["seconds"] + row["seconds"])

    def write(self, record: Record) -> None:
        self._rows.add(record)
        self._rows.table.flush()
        self._write_event(record, time.time())

    def sync(self) -> None:
        self._rows.sync()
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
