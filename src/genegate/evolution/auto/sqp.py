"""The local method: sequential quadratic programming with BFGS updates, by finite differences.

    measure how precise the function is, and give up if it has noise or steps
    repeat:
        take differences along the principal axes of the curvature learnt so far, as one batch
        find the step that is best for the quadratic model, within the linearised constraints
        search along that step, and give up if it gains nothing

It is SLSQP's outline (Kraft, 1988). SciPy's cannot hand over a batch and wait, takes differences
of one size along the coordinates, and starts from a curvature in the function's own units.
"""

import math
from collections import deque
from contextlib import suppress

import numpy as np
from scipy.optimize import nnls

from genegate.evolution.archive import Archive, Method, Results, Sample
from genegate.evolution.auto.line_search import line_search

_EPSILON = float(np.finfo(float).eps)
_PROBE_STEPS = (1e-7, 1e-4, 1e-2)  # in sigmas; the function must be smooth at one of them
_SMOOTH = 0.1  # the most that a second difference may be of the first
_NOISE = 1e-4  # of a first difference: less roughness than this cannot be told from curvature
_SLACK = 1000  # a constraint that holds by this many times its roughness may be rough
_LINES_TRIED = 3
_LONGEST_DIFFERENCE = 0.03  # in sigmas
_WORST_CONDITION = 1e15
_BIAS = 1e-5  # the share of a gradient that curvature may add to its differences
# BFGS mends too low a curvature in one line search, and too high a one only slowly. With
# constraints a long step is no use, as their linearisation does not hold that far.
_FIRST_CURVATURE = 1e-5  # of the one measured along the first step
_DAMPING = 0.2
_LONGEST_FIRST_TRY = 3.0  # in sigmas, or ten times the last step
_WORTH_A_CALL = 0.3  # of what one of a gradient's calls gains
_HOPELESS = 0.01  # three steps that close this share of the gap to the best point
_OVERSHOOT = 0.2  # of a violation, so that the step that mends it lands inside
_FURTHEST = 1e100  # a function that falls for ever is followed no further
_MARGIN = 1e-11  # in sigmas: how far inside each constraint a step aims


class LocalSearch:
    """Moves the continuous variables. Vectors have one number for each, in units of its sigma."""

    def __init__(self, archive: Archive, rng: np.random.Generator, width: int) -> None:
        self._archive, self._rng, self._width = archive, rng, width
        domain = archive.domain
        self._axes = np.flatnonzero(domain.continuous)
        self._low, self._high = domain.low[self._axes], domain.high[self._axes]
        self._sigma = domain.sigma[self._axes]
        # Until a descent finds otherwise. One that begins at a minimum finds no slope either.
        self.is_smooth, self._has_moved = True, False

    def descend(self, here: Sample, calls: float) -> Method[None]:
        """Until it converges, is stuck, has no hope of being the best, or has made `calls`."""
        archive = self._archive
        end, rival = archive.evaluations + calls, archive.best
        is_smooth = yield from self._measure_precision(here)
        self.is_smooth = is_smooth or (self.is_smooth and self._has_moved)
        self._curvature = np.eye(len(self._axes))
        self._penalties = np.zeros(len(here.constraints))
        self._unit = self._expected_gain = 0.0
        self._updates = 0
        last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        gains: deque[float] = deque([math.inf], maxlen=3)
        while is_smooth and archive.evaluations < end:
            slopes = yield from self._differences(here)
            if slopes is None:
                return
            # In the function's own unit, the first step is one sigma long whatever its scale.
            self._unit = self._unit or math.hypot(*slopes[0]) or 1.0
            slopes[0] /= self._unit
            if last is not None:
                moved, multipliers, earlier = last
                self._learn(moved, np.append(1, multipliers) @ (slopes - earlier))
            there, multipliers = yield from self._step(here, slopes)
            gains.append((self._merit(here) - self._merit(there)) * self._unit)
            moved = self._offset(here.position, there.position)
            here, last = there, (moved, multipliers, slopes)
            self._has_moved |= gains[-1] > 0
            archive.sigma = float(np.abs(moved).max()) or archive.sigma
            behind = here.value - rival.value if rival.violation == here.violation == 0 else 0
            has_stalled = not gains[-1] > 4 * self._noise(here) or sum(gains) < _HOPELESS * behind
            if has_stalled or np.abs(here.position).max() > _FURTHEST:
                return

    def _measure_precision(self, here: Sample) -> Method[bool]:
        """Find a step so long that neither noise nor rounding hides the slope, if there is one."""
        self._measured_noise = 0.0
        for step in _PROBE_STEPS:
            outputs = yield from self._along_a_line(here, step)
            if outputs is None:
                return False
            near, far = outputs - np.append(here.value, here.constraints)
            slopes, bends = np.abs(near), np.abs(far - 2 * near)
            # A constraint may be flat here. So may the value, while there is a violation to mend.
            has_slope = slopes[0] or (here.violation and slopes.any())
            is_slack = np.append(0, here.constraints) < -_SLACK * bends
            is_smooth = has_slope and ((bends <= _SMOOTH * slopes) | is_slack).all()
            is_shortest = step == _PROBE_STEPS[0]
            # Over the shortest step, curvature bends a line far less than this.
            if not is_smooth or (is_shortest and bends[0] > _NOISE * slopes[0]):
                self._measured_noise = bends[0]
            if is_smooth:
                self._first_difference = step
                if not is_shortest:  # rounding may have hidden the shorter steps altogether
                    self._measured_noise = max(self._measured_noise, _NOISE * slopes[0])
                return True
        return False

    def _along_a_line(self, here: Sample, step: float) -> Method[np.ndarray | None]:
        """The outputs one step and two steps away, in a random direction in which calls work."""
        rng, size, (below, above) = self._rng, len(self._axes), self._room(here)
        for _ in range(_LINES_TRIED):
            has_room = np.minimum(-below, above) > 2 * step
            signs = np.where(has_room, rng.choice([-1, 1], size), np.sign(above + below))
            offsets = np.outer([step, 2 * step], signs * rng.uniform(0.5, 1, size))
            results = yield self._at(here, offsets)
            if np.isfinite(results.values).all():
                return _outputs(results)
        return None

    def _noise(self, here: Sample) -> float:
        return max(2 * _EPSILON * abs(here.value), self._measured_noise)

    def _differences(self, here: Sample) -> Method[np.ndarray | None]:
        """The gradients [1 + constraints, variables], or None if calls fail on both sides."""
        below, above = self._room(here)
        diagonal = self._difference_steps(here, np.diag(self._curvature))
        offsets = np.diag(np.where(above > -below, 1, -1) * diagonal)
        # The principal axes would cross a bound, so a variable near one keeps to its own axis.
        free = np.flatnonzero(np.minimum(-below, above) > _LONGEST_DIFFERENCE)
        if len(free) > 1:
            curvatures, axes = _principal(self._curvature[np.ix_(free, free)])
            offsets[np.ix_(free, free)] = (axes * self._difference_steps(here, curvatures)).T
        results = yield self._at(here, offsets)
        positions, outputs = results.positions.copy(), _outputs(results)
        if (failed := np.isinf(results.values)).any():
            again = yield self._at(here, -offsets[failed])
            positions[failed], outputs[failed] = again.positions, _outputs(again)
        changes = outputs - np.append(here.value, here.constraints)
        with suppress(np.linalg.LinAlgError):  # rounding, or a bound, swallowed a step
            slopes = np.linalg.solve(self._offset(here.position, positions), changes).T
            if np.isfinite(slopes).all():
                return slopes
        return None

    def _difference_steps(self, here: Sample, curvatures: np.ndarray) -> np.ndarray:
        """Long enough to rise clear of noise, and short enough for curvature not to matter."""
        steps = np.full(len(curvatures), self._first_difference)
        if self._unit:
            steps = np.minimum(steps, _BIAS * np.sqrt(self._expected_gain / curvatures))
            # A low curvature may only be one that has not been measured yet.
            at_most = np.maximum(curvatures, self._curvature.diagonal().mean())
            steps = np.maximum(steps, np.sqrt(4 * self._noise(here) / self._unit / at_most))
            if len(here.constraints):  # whose own precision is unknown
                steps = np.maximum(steps, self._first_difference / 10)
        resolution = 100 * _EPSILON * np.abs(here.position[self._axes] / self._sigma).max()
        bounded: np.ndarray = np.maximum(np.minimum(steps, _LONGEST_DIFFERENCE), resolution)
        return bounded

    def _learn(self, moved: np.ndarray, change: np.ndarray) -> None:
        """BFGS: self-scaled (Oren and Luenberger, 1974), and damped (Powell, 1978)."""
        measured, expected = moved @ change, moved @ self._curvature @ moved
        if not self._updates and measured > 1e-6 * expected:  # any less may be rounding
            self._curvature *= (
                measured / expected * (1 if len(self._penalties) else _FIRST_CURVATURE)
            )
        elif self._updates and 0 < measured < expected:
            self._curvature *= max(measured / expected, 0.1)
        self._updates += 1
        expected_change = self._curvature @ moved
        expected = moved @ expected_change
        if measured < _DAMPING * expected:
            share = (1 - _DAMPING) * expected / (expected - measured)
            change = share * change + (1 - share) * expected_change
        updated = self._curvature + np.outer(change, change) / (moved @ change)
        updated -= np.outer(expected_change, expected_change) / expected
        self._curvature = updated if np.isfinite(updated).all() else np.eye(len(moved))

    def _step(self, here: Sample, slopes: np.ndarray) -> Method[tuple[Sample, np.ndarray]]:
        """The next iterate, which is `here` if none is better, and the constraints' multipliers."""
        step, multipliers = self._planned(here, slopes, here.constraints)
        self._penalties = np.maximum(1.5 * multipliers, (self._penalties + 1.5 * multipliers) / 2)
        linearised = here.constraints + slopes[1:] @ step
        slope = slopes[0] @ step + self._penalties @ (linearised.clip(0) - here.constraints.clip(0))
        if not -math.inf < slope < 0:
            return here, multipliers
        self._expected_gain = abs(step @ self._curvature @ step)
        if len(multipliers):
            first, worth = (yield self._at(here, step[None])).row(0), 1.0
            if 0 < first.violation < math.inf:  # plan again, allowing for the constraints' curves
                error = first.constraints - linearised + _OVERSHOOT * first.constraints.clip(0)
                corrected = self._planned(here, slopes, here.constraints + error)[0]
                second = (yield self._at(here, corrected[None])).row(0)
                if self._merit(second) < min(self._merit(here), self._merit(first)):
                    return second, multipliers
        else:
            first, worth = None, _WORTH_A_CALL / len(step)
            share = min(1, max(_LONGEST_FIRST_TRY, 10 * self._archive.sigma) / np.abs(step).max())
            step, slope = share * step, share * slope

        def path(length: float) -> np.ndarray:
            return self._at(here, length * step)

        there = yield from line_search(
            here, path, self._merit, slope, worth, self._width, first=first
        )
        return there, multipliers

    def _planned(
        self, here: Sample, slopes: np.ndarray, constraints: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The model's best step, and the multipliers.

        Where the linearised constraints conflict, it mends only a share of each violation.
        """
        curvatures, axes = _principal(self._curvature)
        root = axes / np.sqrt(curvatures)  # of the inverse
        newton = -root @ (root.T @ slopes[0])
        below, above = self._room(here)
        if not len(constraints) and ((below <= newton) & (newton <= above)).all():
            return newton, constraints
        normals = np.vstack([slopes[1:], np.eye(len(newton)), -np.eye(len(newton))])
        inside = constraints + _MARGIN * np.abs(slopes[1:]).sum(axis=1)
        for share in (1, 0.5, 0.1, 0.01, 0):
            limits = np.concatenate([-np.minimum(inside, share * inside), above, -below])
            if found := _nearest_within(normals @ root, limits - normals @ newton):
                return newton + root @ found[0], found[1][: len(constraints)]
        return newton.clip(below, above), np.zeros_like(constraints)

    def _merit(self, sample: Sample) -> float:
        """The value, and a penalty for each violation that outweighs what it gains."""
        if sample.value == math.inf:
            return math.inf
        return float(sample.value / self._unit + self._penalties @ sample.constraints.clip(0))

    def _room(self, here: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The offsets to the lower and to the upper bounds."""
        x = here.position[self._axes]
        below, above = (self._low - x) / self._sigma, (self._high - x) / self._sigma
        return np.maximum(below, -_FURTHEST), np.minimum(above, _FURTHEST)

    def _at(self, here: Sample, offsets: np.ndarray) -> np.ndarray:
        positions = np.tile(here.position, (*offsets.shape[:-1], 1))
        moved = here.position[self._axes] + offsets * self._sigma
        positions[..., self._axes] = moved.clip(self._low, self._high)
        return positions

    def _offset(self, origin: np.ndarray, positions: np.ndarray) -> np.ndarray:
        offset: np.ndarray = (positions - origin)[..., self._axes] / self._sigma
        return offset


def _outputs(results: Results) -> np.ndarray:
    return np.column_stack([results.values, results.constraints])


def _principal(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its eigenvalues, all positive, and its eigenvectors as columns."""
    values, vectors = np.linalg.eigh(curvature)
    return np.maximum(values, values[-1] / _WORST_CONDITION), vectors


def _nearest_within(
    normals: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The shortest u with `normals @ u <= limits`, and the multipliers; None if there is none.

    This is Lawson and Hanson's reduction of least distance to non-negative least squares.
    """
    lengths = np.linalg.norm(normals, axis=1)
    distances = np.where(lengths > 0, limits / lengths, np.inf)  # no step changes a constant
    scale = -distances.min()
    multipliers = np.zeros(len(limits))
    if scale <= 0:
        return np.zeros(normals.shape[1]), multipliers
    near = distances < 1e8 * scale
    system = -np.vstack([(normals[near] / lengths[near, None]).T, distances[near] / scale])
    try:
        weights, residual = nnls(system, np.eye(len(system))[-1], maxiter=30 * len(limits))
    except (RuntimeError, ValueError):  # it did not converge, or a number overflowed
        return None
    if residual < 1e-6:
        return None
    multipliers[near] = scale * weights / residual**2 / lengths[near]
    return -multipliers @ normals, multipliers
