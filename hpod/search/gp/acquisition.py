"""Where the model expects the most improvement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hpod.model.plugins import Problem, TrialView
from hpod.search.gp.encoding import Encoding
from hpod.search.gp.evidence import Evidence
from hpod.search.gp.gaussian_process import Array, GaussianProcess

_ANYWHERE = 64
_NEARBY = 128
_LEADERS = 5
_RADII = (0.05, 0.15, 0.4)
_MOST_ON_BOUNDS = 0.8
_FIRST_STEPS = 8
_FEW_POINTS = 60


class Acquisition:
    def __init__(self, problem: Problem, boldness: float) -> None:
        self._boldness = boldness
        self._encoding = Encoding(problem.space)
        self._evidence = Evidence(problem, self._encoding)
        self._model = GaussianProcess(self._encoding.owners)
        self._fits = 0
        self._threads = ThreadpoolController()

    def candidates(self, trials: Sequence[TrialView], seed: int) -> Iterator[dict[str, Any]]:
        """The most promising first. There are none while the trials so far teach nothing."""
        self._evidence.update(trials)
        # The matrices are small, and threads that spin for one another crawl on a machine full of trials.
        with self._threads.limit(limits=1, user_api="blas"):
            return map(self._encoding.params, self._ranked(np.random.default_rng(seed)))

    def _ranked(self, generator: np.random.Generator) -> Array:
        encoding = self._encoding
        if (sample := self._evidence.sample(generator)) is None:
            return np.empty(0)
        # One more point among many hardly moves the hyperparameters.
        steps = int(len(sample.targets) < _FEW_POINTS or self._fits % 3 == 0) if self._fits else _FIRST_STEPS
        self._fits += 1
        self._model.fit(encoding.features(sample.units), sample.targets, sample.noise, steps)
        score = self._model.expected_improvement(encoding.features(self._evidence.pending()), self._boldness)
        units = encoding.snap(self._scatter(sample.units[:_LEADERS], generator))
        return units[np.argsort(-score(encoding.features(units)), kind="stable")]

    def _scatter(self, leaders: Array, generator: np.random.Generator) -> Array:
        """Points anywhere, and points near the leaders. Many lie on bounds, where a trend leads."""
        width = leaders.shape[1]
        unordered = self._encoding.unordered
        centres = leaders[generator.integers(len(leaders), size=_NEARBY)]
        radii = generator.choice(_RADII, (_NEARBY, 1))
        # In many dimensions a move in all of them at once hardly ever improves.
        moves = generator.normal(size=centres.shape) * radii * (generator.random(centres.shape) < 10 / width)
        redrawn = np.isnan(centres) | (unordered & (generator.random(centres.shape) < radii))
        nearby = np.where(redrawn, generator.random(centres.shape), centres + moves * ~unordered)
        units = np.concatenate([generator.random((_ANYWHERE, width)), np.clip(nearby, 0, 1)])
        share = (
            _MOST_ON_BOUNDS * generator.random((len(units), 1)) * (generator.random((len(units), 1)) < 0.75)
        )
        return np.where((generator.random(units.shape) < share) & ~unordered, units.round(), units)
