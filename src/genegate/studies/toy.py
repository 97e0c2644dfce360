"""Figure 1 of Chang and others: a population of 8 on a surface with several peaks.

The model is the smallest that has a gate: a point in the plane, the sum of a vector for each open
gene. The elite climbs the true gradient, and the library's own gated phases choose the elite.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

from genegate.envs.vector import EpisodeEnd
from genegate.hybrid.gates import GatedPhases, GatedSettings
from genegate.reporting.charts import COLOURS, svg
from genegate.reporting.page import Section
from genegate.reporting.tables import Table
from genegate.settings.presets import PLAIN_GATES
from genegate.studies.study import Findings, Request

PEAKS = np.array([[1.2, 1.1], [0.0, 0.0], [-1.3, 1.0], [-1.1, -1.2], [1.3, -1.0]])
HEIGHTS = np.array([1.0, 0.5, 0.7, 0.6, 0.8])  # the first is the highest
_WIDTH, _EXTENT = 0.45, 2.4
_GENES, _RATE, _STARTS = 64, 0.002, 1.6
_REACHES = 0.3, 1.2
_GENERATIONS, _STEPS = 10, 30
LEARNERS = ("gated", "plain", "plain, from the best of 8 starts")


class Climb(NamedTuple):
    points: np.ndarray  # [steps, individuals, 2], the elite first

    @property
    def on_highest_peak(self) -> bool:
        return bool(np.linalg.norm(self.points[-1, 0] - PEAKS[0]) < _WIDTH)


def bumps(points: np.ndarray) -> np.ndarray:
    """[..., peaks]: each peak's share of the height."""
    distances = ((points[..., None, :] - PEAKS) ** 2).sum(axis=-1)
    return np.asarray(HEIGHTS * np.exp(-distances / (2 * _WIDTH**2)))


def climb(seed: int, reach: float, learner: str) -> Climb:
    """All three learners of a seed start from the same weights and gates."""
    settings = GatedSettings(seed=seed, elite_steps=_STEPS - 1, ga_episodes=1, **PLAIN_GATES)
    phases, rng = GatedPhases(settings, _GENES, episode_limit=1), np.random.default_rng(seed)
    differing_genes = 2 * settings.open_probability * (1 - settings.open_probability) * _GENES
    weights, gates = rng.normal(0, reach / np.sqrt(differing_genes), (_GENES, 2)), phases.population
    bias = rng.uniform(-_STARTS, _STARTS, 2) - gates[0] @ weights
    first = bumps(gates @ weights + bias).sum(axis=-1).argmax() if learner == LEARNERS[2] else 0
    gates, points = gates[first : first + 1], []
    for _ in range(_GENERATIONS * _STEPS):
        gates = phases.population if learner == "gated" else gates
        points.append(gates @ weights + bias)
        heights = bumps(points[-1])
        slope = heights[0] @ (PEAKS - points[-1][0]) / _WIDTH**2
        weights = weights + _RATE * np.outer(gates[0], slope)
        if learner == "gated":
            scores = heights.sum(axis=-1)
            phases.observe(
                scores[None], [EpisodeEnd(0, i, s, 1, None) for i, s in enumerate(scores)]
            )
    return Climb(np.array(points))


def run(request: Request) -> Findings:
    settings = request.settings
    count = settings.seeds or (50 if settings.quick else 500)
    seeds, cases = range(settings.seed, settings.seed + count), [*product(_REACHES, LEARNERS)]
    request.announce(f"{len(cases) * count:,} climbs", len(cases) * count / 200)
    wins = {case: [climb(seed, *case).on_highest_peak for seed in seeds] for case in cases}
    rows = [[name, *(_share(wins[reach, name]) for reach in _REACHES)] for name in LEARNERS]
    far = _REACHES[-1]
    shown = seeds[np.greater(wins[far, "gated"], wins[far, "plain"]).argmax()]
    section = Section(
        "Figure 1",
        f"How many of {count} seeds end on the highest peak, with a 95% interval. Drawn: seed "
        f"{shown} at reach {far}, the first on which only the gates got there, if any did.",
        [Table(["Learner", *(f"Reach {reach}" for reach in _REACHES)], rows)],
        [_picture(f"The {name} learner", climb(shown, far, name)) for name in LEARNERS[:2]],
    )
    footnote = (
        "The elite is black, its hops are orange, and the others are grey. Darker is higher. Reach "
        "is how far another gate first moves the point along each axis; peaks are about 1.6 apart."
    )
    runs = [
        {"seed": seed} | {f"{name} at {reach}": int(won[i]) for (reach, name), won in wins.items()}
        for i, seed in enumerate(seeds)
    ]
    return Findings("Gates on a surface with five peaks", [section], footnote, runs)


def _share(wins: list[bool]) -> str:
    low, high = stats.binomtest(sum(wins), len(wins)).proportion_ci()
    return f"{np.mean(wins):.0%} ({low:.0%} to {high:.0%})"


def _picture(title: str, path: Climb) -> str:
    scale = 200 / max(_EXTENT, 1.05 * np.abs(path.points).max())

    def places(points: np.ndarray) -> list[list[float]]:
        return list(([210, 225] + points * [scale, -scale]).round(1).tolist())

    def line(points: np.ndarray, style: str) -> str:
        corners = " ".join(f"{x},{y}" for x, y in places(points))
        return f'<polyline points="{corners}" fill="none" stroke-linecap="round" {style}/>'

    parts = [
        f'<circle cx="{x}" cy="{y}" r="{scale * _WIDTH * np.sqrt(2 * np.log(height / level)):.1f}" '
        f'fill="{COLOURS[0]}" opacity=".09"/>'
        for (x, y), height in zip(places(PEAKS), HEIGHTS, strict=True)
        for level in np.arange(0.05, height, 0.1)
    ]
    stretches = np.split(path.points, _GENERATIONS)
    for points in stretches:
        parts += [line(points[::4, i], 'stroke="#777"') for i in range(1, points.shape[1])]
    parts.append(
        line(path.points[:, 0], f'stroke="{COLOURS[1]}" stroke-width="2" stroke-dasharray="3 5"')
    )
    parts += [line(points[:, 0], 'stroke="#000" stroke-width="3"') for points in stretches]
    (x, y), *_ = places(path.points[0])
    return svg(title, 430, [*parts, f'<circle cx="{x}" cy="{y}" r="4" fill="#fff" stroke="#000"/>'])
