"""A table in `results/` that a benchmark fills row by row, so that it can be stopped and go on."""

import csv
from pathlib import Path


class Saved:
    """The first `key_length` columns name a measurement. Delete its row to have it made again."""

    def __init__(self, name, columns, key_length):
        self.path = Path(__file__).with_name("results") / name
        self._key_length, self._rows = key_length, {}
        if not self.path.exists():
            self.path.write_text(",".join(columns) + "\n")
        for row in list(csv.reader(self.path.read_text().splitlines()))[1:]:
            self._rows[tuple(row[:key_length])] = [float(cell) for cell in row[key_length:]]

    def row(self, measure, *key):
        """The numbers that `measure(*key)` gives."""
        name = tuple(map(str, key))
        if name not in self._rows:
            cells = [f"{number:.9g}" for number in measure(*key)]
            self._rows[name] = [float(cell) for cell in cells]
            with self.path.open("a") as file:
                print(*name, *cells, sep=",", file=file)
        return self._rows[name]
