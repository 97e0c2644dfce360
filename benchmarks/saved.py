"""A table that a benchmark fills row by row, so that it can be stopped and go on."""

import csv
from pathlib import Path


class Saved:
    """It lies in `results/`, beside `script`. The first `key_length` columns name a measurement.

    Delete a row to have it made again.
    """

    def __init__(self, script, name, columns, key_length):
        self.path = Path(script).with_name("results") / name
        self._rows = {}
        if not self.path.exists():
            self.path.write_text(",".join(columns) + "\n")
        for row in list(csv.reader(self.path.read_text().splitlines()))[1:]:
            self._rows[tuple(row[:key_length])] = [float(cell) for cell in row[key_length:]]

    def get(self, *key):
        return self._rows.get(tuple(map(str, key)))

    def add(self, key, numbers):
        cells = [f"{number:.9g}" for number in numbers]
        self._rows[tuple(map(str, key))] = [float(cell) for cell in cells]
        with self.path.open("a") as file:
            print(*key, *cells, sep=",", file=file)

    def row(self, measure, *key):
        """The numbers that `measure(*key)` gives."""
        if self.get(*key) is None:
            self.add(key, measure(*key))
        return self.get(*key)
