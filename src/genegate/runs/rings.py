"""A replay buffer on disk: each checkpoint appends only the rows that are new.

Rows are numbered from the run's first, and lie in files of equally many. A checkpoint records how
many rows of each file are its own, and their checksum.
"""

import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from genegate.state import Ring

PATTERN = "replay-[0-9]*.bin"
_FILES_IN_A_RING = 8
Entry = dict[str, Any]


class RingFiles:
    """One ring's files in a run folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._saved = 0
        self._pieces: dict[int, list[int]] = {}  # by file: first row, rows, and their checksum
        self._needed_before: set[int] = set()  # by the previous checkpoint
        self.damaged: Path | None = None  # the file that `read` last found missing or damaged

    def append(self, ring: Ring) -> Entry:
        """Put the new rows on disk, and return what the checkpoint needs to find them."""
        capacity, width = ring.rows.shape
        per_file, oldest = -(-capacity // _FILES_IN_A_RING), max(0, ring.added - capacity)
        self._needed_before = set(self._pieces)
        pieces = {n: [*p] for n, p in self._pieces.items() if p[0] + p[1] > oldest}
        row = max(self._saved, oldest)
        while row < ring.added:
            number = row // per_file
            end = min(ring.added, (number + 1) * per_file, row + capacity - row % capacity)
            first, count, checksum = pieces.get(number, (row, 0, 0))
            content = ring.rows[row % capacity :][: end - row].data
            self._path(number).touch()
            with self._path(number).open("r+b") as file:
                file.seek((row - number * per_file) * width)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            pieces[number], row = [first, count + end - row, zlib.crc32(content, checksum)], end
        self._pieces, self._saved = pieces, ring.added
        listed = [[number, *piece] for number, piece in pieces.items()]
        return {"shape": [capacity, width], "added": ring.added, "pieces": listed}

    def drop_unneeded(self) -> None:
        """Call it once the checkpoint that `append` served is in place."""
        needed = {self._path(number) for number in (*self._pieces, *self._needed_before)}
        for path in set(self._folder.glob(PATTERN)) - needed if self._saved else ():
            path.unlink()

    def read(self, entry: Entry) -> Ring | None:
        """None if a file is missing or damaged. Later rows are appended to those that it read."""
        rows = np.zeros(entry["shape"], np.uint8)
        capacity, width = entry["shape"]
        per_file = -(-capacity // _FILES_IN_A_RING)
        for number, first, count, checksum in sorted(entry["pieces"]):
            if not self._path(number).exists():
                self.damaged = self._path(number)
                return None
            offset = (first - number * per_file) * width
            content = np.fromfile(self._path(number), np.uint8, count * width, offset=offset)
            if len(content) != count * width or zlib.crc32(content.data) != checksum:
                self.damaged = self._path(number)
                return None
            rows[(first + np.arange(count)) % capacity] = content.reshape(count, width)
        self._pieces = {number: piece for number, *piece in entry["pieces"]}
        self._saved = entry["added"]
        return Ring(rows, entry["added"])

    def _path(self, number: int) -> Path:
        return self._folder / f"replay-{number}.bin"
