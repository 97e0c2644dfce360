"""A small curve in a terminal's block characters."""

import numpy as np

_BLOCKS = " ▁▂▃▄▅▆▇█"
_MOST_POINTS = 1000


class Curve:
    """Values by step, in bounded memory, and the highest of them all."""

    def __init__(self) -> None:
        self.highest: float | None = None
        self._points: list[tuple[float, float]] = []
        self._spacing = 0.0  # in steps, between the points that are kept

    def add(self, step: float, value: float | None) -> None:
        if value is None or not np.isfinite(value):
            return
        self.highest = value if self.highest is None else max(self.highest, value)
        if not self._points or step - self._points[-1][0] > self._spacing:
            self._points.append((step, value))
        if len(self._points) > _MOST_POINTS:
            self._points, self._spacing = self._points[::2], 2 * step / _MOST_POINTS

    def drawn(self, width: int, height: int) -> tuple[list[str], float, float] | None:
        """Its lines from the top, and the values at the top and at the bottom."""
        if len(points := self._points[:]) < 2:  # a copy, as another thread adds to them
            return None
        steps, values = np.transpose(points)
        values = np.interp(np.linspace(steps[0], steps[-1], width), steps, values)
        low, high = float(values.min()), float(values.max())
        eighths = 1 + np.round((8 * height - 1) * (values - low) / (high - low or 1)).astype(int)
        lines = [
            "".join(_BLOCKS[level] for level in np.clip(eighths - 8 * line, 0, 8))
            for line in reversed(range(height))
        ]
        return lines, high, low
