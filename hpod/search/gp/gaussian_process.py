"""A Matern-5/2 Gaussian process with a length scale per parameter, in NumPy alone."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Log-normal priors, as (median, deviation of the logarithm), for targets of variance one on the unit cube.
_LENGTH = (1.5, 1.0)
_SIGNAL = (1.0, 1.0)
_NOISE = (0.05, 1.5)
_JITTER = 1e-5
_DIRECT = 24


def squared_distances(one: Array, other: Array) -> Array:
    squares = (one * one).sum(1)[:, None] + (other * other).sum(1) - 2 * one @ other.T
    return np.asarray(np.maximum(squares, 0))


def _distances(one: Array, other: Array) -> Array:
    return np.asarray(np.sqrt(5 * squared_distances(one, other)))


def _matern(distances: Array) -> Array:
    return np.asarray((1 + distances + distances * distances / 3) * np.exp(-distances))


def _invert_lower(factor: Array) -> Array:
    """By halves, since NumPy has no triangular solver and importing SciPy's takes longer than a search."""
    half = len(factor) // 2
    if len(factor) <= _DIRECT:
        return np.asarray(np.linalg.inv(factor))
    inverse = np.zeros_like(factor)
    inverse[:half, :half] = top = _invert_lower(factor[:half, :half])
    inverse[half:, half:] = bottom = _invert_lower(factor[half:, half:])
    inverse[half:, :half] = -bottom @ factor[half:, :half] @ top
    return inverse


class GaussianProcess:
    """Its hyperparameters follow the data by a step or two at each fit, so that no suggestion is slow."""

    def __init__(self, owners: NDArray[np.int64]) -> None:
        """`owners` gives the parameter of each feature. The features of one share a length scale."""
        self._owners = owners
        parameters = int(owners.max()) + 1
        # Points lie further apart the more dimensions there are.
        length = (_LENGTH[0] * math.sqrt(max(1, parameters / 8)), _LENGTH[1])
        medians, self._deviations = np.array([*[length] * parameters, _SIGNAL, _NOISE]).T
        self._centres = np.log(medians)
        self._logs = self._centres.copy()
        self._strides = np.full(len(medians), 0.2)
        self._gradient = np.zeros(len(medians))

    def fit(self, features: Array, targets: Array, noise: Array, steps: int) -> None:
        """`noise` is each point's variance on top of the one that is learnt."""
        self._condition(features, targets, noise)
        for _ in range(steps):
            self._climb()
            self._condition(features, targets, noise)

    def _condition(self, features: Array, targets: Array, noise: Array) -> None:
        self._lengths = np.exp(self._logs[self._owners])
        self._signal, self._noise = np.exp(self._logs[-2:])
        self._points = features / self._lengths
        self._apart = _distances(self._points, self._points)
        self._kernel = self._signal * _matern(self._apart)
        covariance = self._kernel + np.diag(noise + self._noise + _JITTER * self._signal)
        self._whiten = _invert_lower(np.linalg.cholesky(covariance))
        # The mean is estimated through the kernel, so that a crowd of near copies counts about once.
        ones = self._whiten.sum(1)
        white = self._whiten @ targets
        self._mean = (ones @ white) / (ones @ ones)
        self._weights = self._whiten.T @ (white - self._mean * ones)

    def _climb(self) -> None:
        """One step of resilient propagation on the log posterior."""
        points = self._points
        apart = self._apart
        residue = np.outer(self._weights, self._weights) - self._whiten.T @ self._whiten
        slopes = residue * (self._signal * 5 / 3 * (1 + apart) * np.exp(-apart))
        lengths = slopes.sum(1) @ (points * points) - ((slopes @ points) * points).sum(0)
        variances = [(residue * self._kernel).sum() / 2, self._noise * np.trace(residue) / 2]
        gradient = np.concatenate([np.bincount(self._owners, lengths), variances])
        gradient -= (self._logs - self._centres) / self._deviations**2
        # Rounding differs between machines, and must not decide a direction.
        gradient[np.abs(gradient) < 1e-6] = 0
        self._strides = np.clip(self._strides * np.where(gradient * self._gradient > 0, 1.3, 0.6), 0.03, 0.4)
        self._gradient = gradient
        self._logs += np.sign(gradient) * self._strides

    def _between(self, one: Array, other: Array) -> Array:
        return np.asarray(self._signal * _matern(_distances(one, other)))

    def predict(self, features: Array) -> Array:
        return np.asarray(self._between(features / self._lengths, self._points) @ self._weights + self._mean)

    def expected_improvement(self, pending: Array, boldness: float) -> Callable[[Array], Array]:
        """As a function of features, with the uncertainty multiplied by `boldness`.

        The `pending` points are believed to turn out as predicted.
        """
        pending = pending / self._lengths
        towards = self._between(pending, self._points)
        known = towards @ self._whiten.T
        unknown = self._between(pending, pending) - known @ known.T
        precision = np.linalg.inv(unknown + np.eye(len(pending)) * (self._noise + _JITTER * self._signal))
        # The best of the smoothed values: a lucky draw of the noise is no bar to clear.
        best = np.concatenate([self._kernel @ self._weights, towards @ self._weights]).min()

        def score(features: Array) -> Array:
            points = features / self._lengths
            kernel = self._between(points, self._points)
            white = kernel @ self._whiten.T
            shared = self._between(points, pending) - white @ known.T
            variance = self._signal - (white * white).sum(1) - ((shared @ precision) * shared).sum(1)
            deviation = boldness * np.sqrt(np.maximum(variance, 1e-9))
            gain = (best - kernel @ self._weights) / deviation
            below = np.array([math.erfc(each) for each in (-gain / math.sqrt(2)).tolist()]) / 2
            return np.asarray(deviation * (gain * below + np.exp(-gain * gain / 2) / math.sqrt(2 * math.pi)))

        return score
