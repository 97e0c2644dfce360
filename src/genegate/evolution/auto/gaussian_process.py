"""Gaussian-process regression: a Matérn 5/2 kernel, with a length scale for each variable."""

import math

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.optimize import minimize

# A longer or looser prior lets a few noisy calls declare a variable irrelevant, and stop there.
_LENGTH, _LENGTH_STD = 0.2, 0.6  # for one variable; the second is of its logarithm
_REFIT_AFTER = 1.2  # the growth of the data at which the kernel is fitted again
_LENGTHS = math.log(0.005), math.log(100)
_NOISES = math.log(1e-8), math.log(10)  # variances, as a share of the signal's
_FIT_STEPS = 12


class GaussianProcess:
    """Its outputs share the kernel, and each has its own mean and variance.

    `variables` [axes] numbers the variable that each axis belongs to.
    """

    def __init__(self, variables: np.ndarray, noisy: bool) -> None:
        self._variables, count = variables, variables.max() + 1
        # Logarithms of the length scales and then of the noise, and their normal priors.
        length, noise = _LENGTH * math.sqrt(count), 0.05 if noisy else 1e-6
        self._prior_means = np.log([length] * count + [noise])
        self._prior_stds = np.array([_LENGTH_STD] * count + [2.0 if noisy else 3.0])
        self._logs, self._fitted_at = self._prior_means, 0

    def fit(self, inputs: np.ndarray, outputs: np.ndarray, seen: int) -> None:
        """To `inputs` [rows, axes] and `outputs` [rows, outputs], out of `seen` evaluations."""
        self._offsets, self._scales = outputs.mean(axis=0), outputs.std(axis=0)
        self._inputs = inputs
        self._targets = (outputs - self._offsets) / np.where(self._scales, self._scales, 1)
        if seen >= _REFIT_AFTER * self._fitted_at and self._scales.any():
            self._fitted_at, bounds = seen, [_LENGTHS] * (len(self._logs) - 1) + [_NOISES]
            options = {"maxiter": _FIT_STEPS, "maxfun": 2 * _FIT_STEPS, "ftol": 1e-4}
            self._logs = minimize(
                self._loss, self._logs, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            ).x
        self._lengths, self._noise = np.exp(self._logs[self._variables]), math.exp(self._logs[-1])
        self._known = inputs / self._lengths
        factor = _factor(_matern(self._known, self._known)[0], self._noise)
        self._whitener = lapack.dtrtri(factor, lower=True)[0]
        self._whitened = self._whitener @ self._targets
        self._amplitudes = self._scales * np.sqrt((self._whitened**2).mean(axis=0))

    @property
    def noise(self) -> float:
        """The standard deviation of the first output's noise."""
        return float(self._amplitudes[0]) * math.sqrt(self._noise)

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and the standard deviations [rows, outputs], without noise."""
        loadings = _matern(inputs / self._lengths, self._known)[0] @ self._whitener.T
        variances = np.maximum(1 - np.einsum("rk,rk->r", loadings, loadings), 1e-12)
        means = self._offsets + self._scales * (loadings @ self._whitened)
        return means, np.maximum(np.sqrt(variances)[:, None] * self._amplitudes, 1e-12)

    def expect(self, point: np.ndarray) -> None:
        """Take it that `point` will give its mean, so that a batch's next one goes elsewhere."""
        scaled = point[None] / self._lengths
        loadings = self._whitener @ _matern(scaled, self._known)[0][0]
        std = math.sqrt(max(1 - loadings @ loadings, 0) + self._noise)
        row = np.append(-loadings @ self._whitener, 1) / std
        self._whitener = np.vstack([np.pad(self._whitener, ((0, 0), (0, 1))), row])
        self._whitened = np.pad(self._whitened, ((0, 1), (0, 0)))
        self._known = np.vstack([self._known, scaled])

    def _loss(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, with each output's variance at its best, and its gradient."""
        scaled, noise = self._inputs / np.exp(logs[self._variables]), math.exp(logs[-1])
        targets = self._targets[:, self._scales > 0]
        rows, outputs = targets.shape
        kernel, slope = _matern(scaled, scaled)
        factor = _factor(kernel, noise)
        inverse = cho_solve((factor, True), np.eye(rows), check_finite=False)
        solved = inverse @ targets
        variances = (targets * solved).mean(axis=0)
        surprises = (logs - self._prior_means) / self._prior_stds
        loss = outputs * np.log(factor.diagonal()).sum() + rows / 2 * np.log(variances).sum()
        # Rasmussen and Williams's equation 5.9, with the sums over pairs of rows as products.
        by_kernel = (outputs * inverse - (solved / variances) @ solved.T) / 2
        pairs = by_kernel * slope
        by_axis = 2 * (pairs.sum(axis=1) @ scaled**2 - (scaled * (pairs @ scaled)).sum(axis=0))
        gradient = np.append(np.bincount(self._variables, by_axis), noise * by_kernel.trace())
        return loss + surprises @ surprises / 2, gradient + surprises / self._prior_stds


def _matern(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel between rows, and -2 times its derivative by their squared distance."""
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    distances = np.sqrt(5 * np.maximum(squares, 0))
    decay = np.exp(-distances)
    linear = (1 + distances) * decay
    return linear + distances * distances * decay / 3, 5 / 3 * linear


def _factor(kernel: np.ndarray, noise: float) -> np.ndarray:
    lower: np.ndarray = cholesky(kernel + noise * np.eye(len(kernel)), True, check_finite=False)
    return lower
