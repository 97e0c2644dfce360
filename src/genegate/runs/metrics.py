"""A run's records, as `metrics.csv` and as TensorBoard events."""

import csv
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from genegate.errors import InputError
from genegate.runs.files import METRICS_FILE, write_atomically

Record = Mapping[str, float | str | None]


class MetricsWriter:
    """Continues the table from `steps`. Every record must have the same keys."""

    def __init__(self, folder: Path, steps: int) -> None:
        # Slow to import, and only needed by a run that writes. Its record writer takes a whole
        # row as one event, where its SummaryWriter needs a thread and an event for each number.
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event

        self._event = Event
        kept = _keep_rows_up_to(folder / METRICS_FILE, steps)
        self._file = (folder / METRICS_FILE).open("a", newline="", encoding="utf-8")
        self._table = csv.writer(self._file, lineterminator="\n")
        # Events are written afresh from the table, so that neither holds a step twice.
        for stale in folder.glob("events.out.tfevents.*.genegate"):
            stale.unlink()
        now = time.time()
        self._events = RecordWriter(
            str(folder.absolute() / f"events.out.tfevents.{now:.0f}.genegate")
        )
        self._events.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        for row in kept:
            self._write_event(row, now - float(kept[-1]["seconds"]) + float(row["seconds"]))

    def write(self, record: Record) -> None:
        if self._file.tell() == 0:
            self._table.writerow(record)
        self._table.writerow(record.values())
        self._file.flush()
        self._write_event(record, time.time())

    def sync(self) -> None:
        os.fsync(self._file.fileno())
        self._events.flush()

    def close(self) -> None:
        self._events.close()
        self._file.close()

    def _write_event(self, record: Mapping[str, Any], when: float) -> None:
        event = self._event(wall_time=when, step=int(record["steps"]))
        for name, value in record.items():
            if name != "steps":
                with suppress(TypeError, ValueError):  # a blank, or the phase's name
                    event.summary.value.add(tag=name, simple_value=float(value))
        self._events.write(event.SerializeToString())


def _keep_rows_up_to(path: Path, steps: int) -> list[dict[str, str]]:
    """Drop the rows that came after a checkpoint, and a line that was only half written."""
    if not path.exists():
        return []
    try:
        lines = [line for line in path.read_text("utf-8-sig").split("\n")[:-1] if line]
        rows = [row for row in csv.DictReader(lines) if int(row["steps"]) <= steps]
    except (KeyError, ValueError) as cause:
        raise InputError(f"cannot continue {path} ({cause}); move it away to begin anew") from None
    write_atomically(path, "".join(f"{line}\n" for line in lines[: len(rows) + 1]).encode())
    return rows
