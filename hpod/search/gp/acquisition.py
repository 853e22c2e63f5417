"""Where the model expects the most improvement."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hpod.model.plugins import Problem, TrialView
from hpod.search.gp.encoding import Encoding
from hpod.search.gp.evidence import Evidence, Sample
from hpod.search.gp.gaussian_process import Array, GaussianProcess, squared_distances

_ANYWHERE = 64
_NEARBY = 128
_LEADERS = 5
_RADII = (0.05, 0.15, 0.4)
_MOST_ON_BOUNDS = 0.8
_FIRST_STEPS = 8
_FEW_POINTS = 60
# A model of the very points that it chose is surer than it should be. A warm start's are not among them.
_BOLDNESS = 2.1
_BOLD_FROM = 8  # trials
_BOLD_UNTIL = 2 / 3  # of `trials`. What is explored later would hardly be used
# Improvement is divided by this power of the seconds. At 1, the cheapest corner would fill the search.
_THRIFT = 0.8
_FLAT_RADIUS = 0.1  # of a range


class Acquisition:
    def __init__(self, problem: Problem, weighs_cost: bool) -> None:
        self._bold_until = _BOLD_UNTIL * (problem.trials or math.inf)
        self._encoding = Encoding(problem.space)
        self._evidence = Evidence(problem, self._encoding)
        owners = self._encoding.owners
        self._model = GaussianProcess(owners)
        self._cost_model = GaussianProcess(owners) if weighs_cost else None
        self._fits = 0
        self._threads = ThreadpoolController()

    def candidates(self, trials: Sequence[TrialView], seed: int) -> Iterator[dict[str, Any]]:
        """The most promising first. There are none while the trials so far teach nothing."""
        self._evidence.update(trials)
        # The matrices are small, and threads that spin for one another crawl on a machine full of trials.
        with self._threads.limit(limits=1, user_api="blas"):
            boldness = _BOLDNESS if _BOLD_FROM <= len(trials) < self._bold_until else 1.0
            return map(self._encoding.params, self._ranked(np.random.default_rng(seed), boldness))

    def _ranked(self, generator: np.random.Generator, boldness: float) -> Array:
        encoding = self._encoding
        if (sample := self._evidence.sample(generator)) is None:
            return np.empty(0)
        # One more point among many hardly moves the hyperparameters.
        steps = int(len(sample.targets) < _FEW_POINTS or self._fits % 3 == 0) if self._fits else _FIRST_STEPS
        self._fits += 1
        self._model.fit(encoding.features(sample.units), sample.targets, sample.noise, steps)
        score = self._model.expected_improvement(encoding.features(self._evidence.pending()), boldness)
        units = encoding.snap(self._scatter(sample.units[:_LEADERS], generator))
        features = encoding.features(units)
        worth = score(features) / self._costs(sample, units, steps) ** _THRIFT
        return units[np.argsort(-worth * self._novelty(sample, features), kind="stable")]

    def _novelty(self, sample: Sample, features: Array) -> Array:
        """From 0 to 1. Where the metric is flat, the model would hope for a lucky draw of noise for ever."""
        if not sample.flat.any():
            return np.ones(len(features))
        flat = self._encoding.features(sample.units[sample.flat])
        nearest = squared_distances(features, flat).min(1)
        return np.asarray(np.minimum(1, nearest / _FLAT_RADIUS**2))

    def _costs(self, sample: Sample, units: Array, steps: int) -> Array:
        """The seconds that each point is expected to take, start included, as a multiple of the usual."""
        timed = sample.seconds > 0
        if self._cost_model is None or timed.sum() < 3:
            return np.ones(len(units))
        logs = np.log(sample.seconds[timed])
        if (spread := logs.std()) == 0:
            return np.ones(len(units))
        features = self._encoding.features(sample.units[timed])
        self._cost_model.fit(features, (logs - logs.mean()) / spread, np.zeros(len(logs)), steps)
        return np.asarray(np.exp(spread * self._cost_model.predict(self._encoding.features(units))))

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
