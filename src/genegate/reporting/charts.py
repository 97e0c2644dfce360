"""Line charts as SVG text, which needs no script, font or plotting library."""

import math
import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

# Okabe and Ito's colours, which stay apart under colour blindness, and two more.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#777777"]
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 420, 50, 404, 30, 215
_MOST_POINTS = 200
_LETTER = 7.2  # a generous width, for laying out the legend


class Size(NamedTuple):
    """Of a chart, whose text stays as large."""

    width: int
    bottom: int  # of its plot


USUAL, WIDE, NARROW = Size(_WIDTH, _BOTTOM), Size(880, 300), Size(330, 235)


class Line(NamedTuple):
    name: str  # empty for none in the legend
    x: np.ndarray
    y: np.ndarray
    colour: int
    band: tuple[np.ndarray, np.ndarray] | None = None
    dots: bool = False  # a dot at each point, in place of a line


class _Axis:
    def __init__(
        self, values: np.ndarray, start: float, end: float, log: bool, rounded: bool = False
    ) -> None:
        """If `rounded`, it begins and ends at a tick."""
        self._log, self._start, self._end = log, start, end
        values = self._scaled(values)
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        margin = 0 if high - low > 1e-9 * abs(high) else abs(high) / 10 or 1
        self._low, self._high = low - margin, high + margin
        rough = (self._high - self._low) / min(8, abs(end - start) / (32 if rounded else 55))
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
        self._step = step = max(step, 1.0) if log else step
        if rounded:
            self._low = step * math.floor(self._low / step)
            self._high = step * math.ceil(self._high / step)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.log10(values) if self._log else np.asarray(values, float)

    def _place(self, scaled: np.ndarray) -> np.ndarray:
        share = (scaled - self._low) / (self._high - self._low)
        return np.asarray(self._start + share * (self._end - self._start))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self._place(self._scaled(values))

    def ticks(self) -> Iterator[tuple[float, str]]:
        first, last = (round(end / self._step, 6) for end in (self._low, self._high))
        values = self._step * np.arange(math.ceil(first), math.floor(last) + 1)
        for value, place in zip(values, self._place(values), strict=True):
            yield place, _short(10**value if self._log else value + 0.0)


def _short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.6g}{suffix}"
    return f"{value:.6g}"


def _text(x: float, y: float, words: str, anchor: str = "start", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{extra}>{escape(words)}</text>'


def _cut(words: str, width: float) -> str:
    most = int(width / _LETTER)
    return words if len(words) <= most else f"{words[: most - 1]}…"


def svg(title: str, height: float, parts: Sequence[str], width: int = _WIDTH) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height:.0f}" role="img" '
        f'aria-label="{escape(title)}" font-family="system-ui, sans-serif" font-size="12" '
        f'fill="#333"><rect width="100%" height="100%" fill="#fff"/>'
        + _text(4, 15, _cut(title, width), extra=' font-weight="600"')
        + "".join(parts)
        + "</svg>"
    )


def side_by_side(charts: Sequence[str]) -> str:
    """One picture of several charts, two to a row."""
    height = max(int(re.findall(r'viewBox="0 0 \d+ (\d+)', chart)[0]) for chart in charts)
    box = f'width="{_WIDTH}" height="{height}"'
    cells = (
        chart.replace("<svg", f'<svg x="{i % 2 * _WIDTH}" y="{i // 2 * height}" {box}', 1)
        for i, chart in enumerate(charts)
    )
    size = f'width="{min(2, len(charts)) * _WIDTH}" height="{math.ceil(len(charts) / 2) * height}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(cells)}</svg>\n'


def line_chart(
    title: str,
    x_label: str,
    lines: Sequence[Line],
    may_be_log: bool = False,
    size: Size = USUAL,
    from_zero: bool = True,
) -> str:
    """With `may_be_log`, positive values that span a hundredfold get a logarithmic axis."""
    heights = np.concatenate([[], *(y for line in lines for y in (line.y, *(line.band or ())))])
    heights = heights[np.isfinite(heights)]
    positive = heights[heights > 0]
    log = (
        may_be_log
        and len(positive) > 0
        and heights.min() >= 0
        and heights.max() > 100 * positive.min()
    )
    right, bottom = size.width - (_WIDTH - _RIGHT), size.bottom
    across = _Axis(
        np.concatenate([[0] * from_zero, *(line.x for line in lines)]), _LEFT, right, False
    )
    up = _Axis(heights, bottom, _TOP, log, rounded=True)
    parts = [_text((_LEFT + right) / 2, bottom + 35, x_label, "middle")]
    for place, label in up.ticks():
        parts.append(f'<path d="M{_LEFT} {place:.1f}H{right}" stroke="#e5e5e5"/>')
        parts.append(_text(_LEFT - 5, place + 4, label, "end"))
    parts.append(f'<path d="M{_LEFT} {bottom}H{right}" stroke="#888"/>')
    for place, label in across.ticks():
        parts.append(f'<path d="M{place:.1f} {bottom}v5" stroke="#888"/>')
        parts.append(_text(place, bottom + 18, label, "middle"))
    parts += [shape for line in lines for shape in _shapes(line, across, up)]
    left, top = 4.0, bottom + (54 if any(line.name for line in lines) else 35)
    for line in (line for line in lines if line.name):
        name = _cut(line.name, size.width)
        width = 28 + _LETTER * len(name)
        left, top = (4, top + 17) if left > 4 and left + width > size.width else (left, top)
        mark = f'<circle cx="{left + 5:.0f}" cy="{top - 4}" r="5" fill="{_colour(line)}"/>'
        parts += [mark, _text(left + 14, top, name)]
        left += width
    return svg(title, top + 8, parts, size.width)


def _colour(line: Line) -> str:
    return COLOURS[line.colour % len(COLOURS)]


def _shapes(line: Line, across: _Axis, up: _Axis) -> Iterator[str]:
    columns = np.array([across(line.x), *map(up, (line.y, *(line.band or ())))])
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    count = columns.shape[1]
    x, y, *band = columns[:, np.linspace(0, count - 1, min(count, _MOST_POINTS)).astype(int)]

    def points(x: np.ndarray, y: np.ndarray) -> list[str]:
        return [f"{a:.1f},{b:.1f}" for a, b in zip(x.tolist(), y.tolist(), strict=True)]

    colour = _colour(line)
    if band:
        outline = " ".join(points(x, band[0]) + points(x, band[1])[::-1])
        yield f'<polygon points="{outline}" fill="{colour}" opacity=".18"/>'
    if line.dots or count == 1:
        dots = "".join(f"M{point}h0" for point in points(x, y))
        yield f'<path d="{dots}" stroke="{colour}" stroke-width="6" stroke-linecap="round"/>'
    else:
        dashes = ' stroke-dasharray="5 3"' * (line.colour >= len(COLOURS))
        stroke = f'stroke="{colour}" stroke-width="1.6" stroke-linejoin="round"{dashes}'
        yield f'<polyline points="{" ".join(points(x, y))}" fill="none" {stroke}/>'


def gene_picture(population: np.ndarray) -> str:
    """A row for each chromosome, the elite's first. Open genes are dark."""
    rows, genes = population.shape
    height = min(22 * rows, _BOTTOM - _TOP)
    strokes = []
    for row, chromosome in enumerate(population):
        edges = np.flatnonzero(np.diff(chromosome, prepend=False, append=False)).reshape(-1, 2)
        strokes.append("".join(f"M{start} {row + 0.5}H{end}" for start, end in edges.tolist()))
    place = f"translate({_LEFT} {_TOP}) scale({(_RIGHT - _LEFT) / genes:.4f} {height / rows:.4f})"
    parts = [
        f'<g transform="{place}" stroke-width=".9"><rect width="{genes}" height="{rows}" '
        f'fill="#f0f0f0"/><path d="{strokes[0]}" stroke="{COLOURS[0]}"/>'
        f'<path d="{"".join(strokes[1:])}" stroke="#555"/></g>',
        _text(_LEFT - 5, _TOP + min(15, height / rows + 4), "elite", "end"),
        _text((_LEFT + _RIGHT) / 2, _TOP + height + 17, f"{genes} genes; dark is open", "middle"),
    ]
    return svg("The latest population", _TOP + height + 26, parts)
