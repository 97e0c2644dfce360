"""The model-based method: Bayesian optimisation, by expected improvement within the constraints."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

from genegate.evolution.archive import Archive, Method, Results
from genegate.evolution.auto.gaussian_process import GaussianProcess

_MOST_ROWS, _MOST_NOISY_ROWS = 150, 300
_CELLS = 2000  # to an axis; the model sees one point in each
_UNWARPED, _UNWARPED_IF_NOISY = 0.6, 0.9  # warping would also make the noise uneven
_GLOBAL, _LOCAL, _REFINED = 100, 150, 60  # candidates for each point
_REFINEMENTS, _PARENTS = 2, 4
_RADII = math.log(1e-3), math.log(1.5)  # of local candidates, in sigmas
_FURTHEST = 25  # in the model's units, of four sigmas; a point beyond says nothing of the best


class ModelSearch:
    """One Gaussian process models the value, and another all the constraints."""

    def __init__(self, archive: Archive, rng: np.random.Generator, batch: int) -> None:
        self._archive, self._rng, self._batch = archive, rng, batch
        domain = self._domain = archive.domain
        begins_variable = np.ones(len(domain.start), bool)
        for axes in domain.choices:
            begins_variable[axes][1:] = False
        self._variables = np.cumsum(begins_variable) - 1  # that each axis belongs to
        self._count = int(self._variables[-1]) + 1
        self._units = np.where(domain.sigma > 0, 4 * domain.sigma, 1)
        self._objective = GaussianProcess(self._variables, archive.noisy)
        self._constraints = GaussianProcess(self._variables, archive.noisy)

    def search(self, calls: int) -> Method[None]:
        """A design if too few points are known, then batches. It ends early if none is new."""
        archive = self._archive
        end = archive.evaluations + calls
        size = min(max(2 * self._count + 2, 6), max(2, min(calls, archive.remaining) // 3))
        known = self._cells(archive.recent().positions) if archive.evaluations else np.empty((0, 1))
        if len(np.unique(known, axis=0)) < size:
            whole_batches = math.ceil(size / self._batch) * self._batch
            design = self._design(min(whole_batches, max(1, archive.remaining)))
            if not archive.evaluations:
                design[0] = self._domain.start
            yield self._domain.snapped(design)
        while (left := end - archive.evaluations) > 0:
            size = min(self._batch, left, archive.remaining if archive.remaining > 0 else left)
            if np.isinf(archive.recent().values).all():
                yield self._domain.snapped(self._design(size))
                continue
            self._fit()
            batch = np.array([each for _ in range(size) if (each := self._next()) is not None])
            if not len(batch):
                return
            archive.sigma = float(4 * np.abs(self._inputs(batch)).max()) or archive.sigma
            yield batch
        if archive.noisy and np.isfinite(archive.recent().values).any():
            self._fit()  # for its finalist

    def _design(self, size: int) -> np.ndarray:
        """A Latin hypercube, in which each option of a `Choice` comes up about as often."""
        domain, rng = self._domain, self._rng
        low, high = domain.box(self._archive.best.position)
        slices = rng.permuted(np.tile(np.arange(size), (len(low), 1)), axis=1).T
        design: np.ndarray = low + (slices + rng.random(slices.shape)) / size * (high - low)
        for axes in domain.choices:
            options = rng.permutation(axes.stop - axes.start)
            design[:, axes] = np.eye(len(options))[options[slices[:, axes.start] % len(options)]]
        return design

    def _fit(self) -> None:
        archive = self._archive
        self._centre = archive.best.position
        seen = archive.recent()
        seen = seen._replace(positions=self._domain.snapped(seen.positions))
        self._known = {position.tobytes() for position in seen.positions}
        data = Results(*(array[self._rows_to_model(seen)] for array in seen))
        inputs, worked = self._inputs(data.positions), np.isfinite(data.values)
        values = np.where(worked, data.values, data.values[worked].max())
        values = _warped(values, _UNWARPED_IF_NOISY if archive.noisy else _UNWARPED)
        values = values + ~worked  # a failure is worse than the worst
        self._objective.fit(inputs, values[:, None], archive.evaluations)
        violations = data.violations
        self._is_constrained = data.constraints.shape[1] > 0
        if self._is_constrained:
            constraints = data.constraints[worked]
            usual = np.median(np.abs(constraints), axis=0)
            squashed = np.arcsinh(constraints / np.where(usual, usual, 1))
            self._constraints.fit(inputs[worked], squashed, archive.evaluations)
        if archive.noisy:  # no single draw is to be believed, and doubt counts against a point
            means, stds = self._objective.predict(inputs)
            values = (means + stds)[:, 0]
            if self._is_constrained:
                means, stds = self._constraints.predict(inputs)
                violations = violations + (means + 2 * stds).clip(0).sum(axis=1)
        order = np.lexsort((values, violations, data.violations > 0))
        self._leaders = data.positions[order[:_PARENTS]]
        self._to_beat = values[order[0]] if data.violations[order[0]] == 0 else None
        if archive.noisy:
            archive.finalists = [self._leaders[0]]

    def _rows_to_model(self, seen: Results) -> np.ndarray:
        """Those nearest to the best, less finite differences, which would crowd out the rest."""
        rows, most = seen.order(), _MOST_NOISY_ROWS
        if not self._archive.noisy:
            firsts = np.unique(self._cells(seen.positions[rows]), axis=0, return_index=True)[1]
            rows, most = rows[np.sort(firsts)], _MOST_ROWS
        inputs = self._inputs(seen.positions[rows])
        distances = np.linalg.norm(inputs - inputs[0], axis=1)
        nearest = np.argsort(distances, kind="stable")[:most]
        kept: np.ndarray = rows[nearest[distances[nearest] < _FURTHEST]]
        return kept

    def _cells(self, positions: np.ndarray) -> np.ndarray:
        cells: np.ndarray = np.rint(
            (positions - self._archive.best.position) / self._units * _CELLS
        )
        return cells

    def _next(self) -> np.ndarray | None:
        """The most promising of random candidates, after rounds of steps from the best of them."""
        rng, domain = self._rng, self._domain
        anywhere = rng.uniform(*domain.box(self._centre), (_GLOBAL, len(self._centre)))
        parents = self._leaders[rng.geometric(0.6, _LOCAL).clip(max=len(self._leaders)) - 1]
        radii = np.exp(rng.uniform(*_RADII, (_LOCAL, 1)))
        candidates = domain.snapped(np.vstack([anywhere, self._near(parents, radii)]))
        promise = self._promise(candidates)
        for _ in range(_REFINEMENTS):
            parents = candidates[np.argsort(-promise)[rng.integers(_PARENTS, size=_REFINED)]]
            away = np.abs((parents - self._leaders[0]) / self._units).max(axis=1, keepdims=True)
            radii = np.minimum(4 * away, 1) * np.exp(rng.uniform(-4, 0, (_REFINED, 1)))
            children = domain.snapped(self._near(parents, radii))
            candidates = np.vstack([candidates, children])
            promise = np.append(promise, self._promise(children))
        for row in np.argsort(-promise):
            chosen: np.ndarray = candidates[row]
            if self._archive.noisy or chosen.tobytes() not in self._known:
                self._expect(chosen)
                return chosen
        return None

    def _expect(self, position: np.ndarray) -> None:
        """Go on as if the call there had given what the models predict."""
        self._known.add(position.tobytes())
        inputs, is_feasible = self._inputs(position[None]), True
        self._objective.expect(inputs[0])
        if self._is_constrained:
            self._constraints.expect(inputs[0])
            is_feasible = bool((self._constraints.predict(inputs)[0] <= 0).all())
        if is_feasible and self._to_beat is not None:
            self._to_beat = min(self._to_beat, self._objective.predict(inputs)[0].item())

    def _near(self, parents: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Each parent, with a random subset of its variables moved by about its radius."""
        rng, domain = self._rng, self._domain
        draws = rng.random((len(parents), self._count))
        moves = draws <= np.maximum(
            rng.random((len(parents), 1)) * 1.3, draws.min(1, keepdims=True)
        )
        spread = np.maximum(radii * domain.sigma, 0.6 * domain.whole)
        moved = parents + spread * rng.standard_normal(parents.shape)
        for axes in domain.choices:
            redrawn = rng.random((len(parents), 1)) < 0.5
            moved[:, axes] = np.where(redrawn, rng.random(moved[:, axes].shape), parents[:, axes])
        near: np.ndarray = np.where(moves[:, self._variables], moved, parents)
        return near.clip(domain.low, domain.high)

    def _promise(self, candidates: np.ndarray) -> np.ndarray:
        """The logarithm of the expected improvement, times the chance of being feasible."""
        inputs, promise = self._inputs(candidates), np.zeros(len(candidates))
        if self._is_constrained:
            means, stds = self._constraints.predict(inputs)
            promise += log_ndtr(-means / stds).sum(axis=1)
        if self._to_beat is not None:
            mean, std = (column[:, 0] for column in self._objective.predict(inputs))
            promise += np.log(std) + _log_improvement((self._to_beat - mean) / std)
            if self._archive.noisy:  # a call teaches little where noise is most of the doubt
                noise = self._objective.noise
                promise += np.log1p(-noise / np.hypot(std, noise))
        return promise

    def _inputs(self, positions: np.ndarray) -> np.ndarray:
        inputs: np.ndarray = (positions - self._centre) / self._units
        return inputs


def _warped(values: np.ndarray, share: float) -> np.ndarray:
    """In units of their own. Those above the lowest `share` are drawn in, as some may be vast."""
    knee = float(np.quantile(values, share, method="lower"))
    scaled = (values - knee) / (knee - values.min() or values.max() - knee or 1)
    warped: np.ndarray = np.where(scaled > 0, np.log1p(scaled.clip(0, 1e300)), scaled)
    return warped


def _log_improvement(z: np.ndarray) -> np.ndarray:
    """log E[max(0, z + N)] for a standard normal N, which stays finite far below zero."""
    z = z.clip(-1e4, None)
    tail = np.minimum(z, 5)
    ratio = math.sqrt(math.pi / 2) * erfcx(-tail / math.sqrt(2))  # of the cdf to the density
    exact = np.log1p(tail * ratio) - tail**2 / 2 - math.log(2 * math.pi) / 2
    logs: np.ndarray = np.where(z > 5, np.log(np.maximum(z, 5)), exact)
    return logs
