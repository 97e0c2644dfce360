"""A run's records, as `metrics.csv` and as TensorBoard events."""

import csv
import time
from collections.abc import Mapping
from pathlib import Path

from genegate.runs.files import METRICS_FILE

Record = Mapping[str, float | str | None]


class MetricsWriter:
    """Every record must have the same keys, `steps` among them."""

    def __init__(self, folder: Path) -> None:
        # Slow to import, and only needed by a run that writes. Its record writer takes a whole
        # row as one event, where its SummaryWriter needs a thread and an event for each number.
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event

        self._event = Event
        self._file = (folder / METRICS_FILE).open("x", newline="", encoding="utf-8")
        self._table = csv.writer(self._file, lineterminator="\n")
        events = folder.absolute() / f"events.out.tfevents.{int(time.time())}.genegate"
        self._events = RecordWriter(str(events))
        self._events.write(
            Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString()
        )

    def write(self, record: Record) -> None:
        if self._file.tell() == 0:
            self._table.writerow(record)
        self._table.writerow(record.values())
        self._file.flush()
        event = self._event(wall_time=time.time(), step=record["steps"])
        for name, value in record.items():
            if name != "steps" and isinstance(value, int | float):
                event.summary.value.add(tag=name, simple_value=value)
        self._events.write(event.SerializeToString())

    def flush(self) -> None:
        self._events.flush()

    def close(self) -> None:
        self._file.close()
        self._events.close()
