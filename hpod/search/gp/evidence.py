"""The history as arrays, kept up to date at the cost of what changed."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from hpod.model.plugins import Problem, TrialView
from hpod.model.states import TrialState
from hpod.search.gp.encoding import Encoding
from hpod.search.gp.gaussian_process import Array, GaussianProcess
from hpod.search.history import Changes, fitting, has_score, is_bad
from hpod.search.trust import Trust

_MOST_POINTS = 96
_MOST_PENDING = 64
_BORROWED_NOISE = 0.1
_LEAST_OWN = 3  # trials, by which to judge a warm start
_UNFINISHED_NOISE = 2.0  # where a place at the trial's last rung says nothing
_GRAIN = 0.01  # of the way from the best loss to the median
_LEAST_TIED = 3  # trials. Two may have the same score by chance
_quantile = NormalDist().inv_cdf


@dataclass(frozen=True)
class Sample:
    """What a model is fitted to, best first."""

    units: Array
    targets: Array
    noise: Array
    borrowed: NDArray[np.bool_]
    seconds: Array  # of the completed trials, and 0 for the others
    flat: NDArray[np.bool_]  # the trials whose final score several others have too


class Evidence:
    """Its rows are the trials of a warm start, and then the experiment's own."""

    def __init__(self, problem: Problem, encoding: Encoding) -> None:
        self._problem = problem
        self._encoding = encoding
        self._borrowed = len(problem.warm_start)
        self._changes = Changes()
        self._trust = Trust(problem)
        self._trials: list[TrialView] = []
        self._losses = np.empty((0, len(problem.objectives)))  # NaN: the trial says nothing
        self._provisional = np.empty(0, dtype=bool)
        self._units: dict[int, Array | None] = {}  # encoded when first needed; None: outside the space
        self._pending: set[int] = set()
        self._first_at: dict[tuple[int, float], int] = {}  # by rung and loss: the first row that stood there

    def update(self, trials: Sequence[TrialView]) -> None:
        self._trials = [*self._problem.warm_start, *trials]
        new = np.empty((len(self._trials) - len(self._losses), self._losses.shape[1]))
        self._losses = np.concatenate([self._losses, new])
        self._provisional = np.concatenate([self._provisional, np.zeros(len(new), dtype=bool)])
        for row, trial in self._changes.since(self._trials):
            self._provisional[row] = trial.provisional
            self._units.pop(row, None)
            if row >= self._borrowed and trial.rungs:
                self._trust.enter(trial)
            (self._pending.discard if trial.state.ended else self._pending.add)(row)
            for standing in trial.rungs.items():
                self._first_at.setdefault(standing, row)
            # An unfinished score is comparable only where a scheduler has cut others short too.
            comparable = trial.state.ended or (trial.rungs and not self._is_on_plateau(row, trial))
            if trial.discarded or not (is_bad(trial) or (has_score(trial) and comparable)):
                self._losses[row] = math.nan
            else:
                self._losses[row] = math.inf if is_bad(trial) else trial.losses

    def _is_on_plateau(self, row: int, trial: TrialView) -> bool:
        """Its score so far is just what another trial had there, so it owes nothing to its parameters."""
        return self._first_at.get((max(trial.rungs), trial.loss), row) != row

    def _encoded(self, row: int) -> Array | None:
        if row not in self._units:
            params = fitting(self._problem.space, self._trials[row].params)
            self._units[row] = None if params is None else self._encoding.units(params)
            if params is None:
                self._losses[row] = math.nan
        return self._units[row]

    def pending(self) -> Array:
        rows = map(self._encoded, sorted(self._pending)[-_MOST_PENDING:])
        return np.array([each for each in rows if each is not None]).reshape(
            -1, len(self._encoding.unordered)
        )

    def sample(self, generator: np.random.Generator) -> Sample | None:
        """The best trials and a draw of the others. None while there is nothing to tell apart."""
        sample = self._sample(generator, first_row=0)
        if sample is not None and self._is_misled(sample):
            return self._sample(generator, first_row=self._borrowed)
        return sample

    def _is_misled(self, sample: Sample) -> bool:
        """Whether the warm start fails to foretell the order of the experiment's own trials."""
        borrowed = sample.borrowed
        if not borrowed.any() or (~borrowed).sum() < _LEAST_OWN:
            return False
        features = self._encoding.features(sample.units)
        model = GaussianProcess(self._encoding.owners)
        model.fit(features[borrowed], sample.targets[borrowed], sample.noise[borrowed], steps=0)
        foretold = model.predict(features[~borrowed])
        found = sample.targets[~borrowed]
        return bool((foretold - foretold.mean()) @ (found - found.mean()) < 0)

    def _sample(self, generator: np.random.Generator, first_row: int) -> Sample | None:
        while True:
            rows = first_row + np.flatnonzero(~np.isnan(self._losses[first_row:, 0]))
            if len(rows) < 2:
                return None
            shares = self._shares(rows, generator)
            order = np.argsort(shares, kind="stable")
            if len(order) > _MOST_POINTS:
                half = _MOST_POINTS // 2
                order = np.concatenate([order[:half], generator.choice(order[half:], half, replace=False)])
            units = [each for each in map(self._encoded, rows[order].tolist()) if each is not None]
            if len(units) == len(order):
                break
        if np.ptp(shares) == 0:
            return None
        targets = np.array([_quantile(each) for each in shares[order].tolist()])
        trials = [self._trials[row] for row in rows[order].tolist()]
        borrowed = rows[order] < self._borrowed
        noise = _BORROWED_NOISE * borrowed + _UNFINISHED_NOISE * np.sqrt(self._doubts(trials))
        seconds = np.array([each.seconds * (each.state is TrialState.COMPLETED) for each in trials])
        return Sample(np.array(units), targets, noise, borrowed, seconds, _flat(trials) & ~borrowed)

    def _doubts(self, trials: Sequence[TrialView]) -> Array:
        """A score from before a trial's end counts only as far as a place at its last rung is trusted."""
        lasts = [
            max(each.rungs) * self._trust.stretch(each) if each.rungs and _is_unfinished(each) else None
            for each in trials
        ]
        doubts = {rung: 0.0 if rung is None else self._trust.doubt(rung) for rung in set(lasts)}
        return np.array([doubts[each] for each in lasts])

    def _shares(self, rows: NDArray[np.intp], generator: np.random.Generator) -> Array:
        """Each trial's place among the others, in (0, 1). Places ignore scale and outliers."""
        columns = (_aligned(losses, self._provisional[rows]) for losses in self._losses[rows].T)
        shares = np.column_stack([self._places(rows, losses) for losses in columns])
        if shares.shape[1] == 1:
            return shares[:, 0]
        # Each suggestion aims at another part of the front (ParEGO).
        weighted = shares * generator.dirichlet(np.ones(shares.shape[1]))
        return _places(weighted.max(1) + 0.05 * weighted.sum(1))

    def _places(self, rows: NDArray[np.intp], losses: Array) -> Array:
        # Earlier experiments may have had other data or other steps, so only their order is borrowed.
        borrowed = int(np.searchsorted(rows, self._borrowed))
        return np.concatenate([_places(_coarse(each)) for each in (losses[:borrowed], losses[borrowed:])])


def _is_unfinished(trial: TrialView) -> bool:
    return trial.state is not TrialState.COMPLETED and not is_bad(trial)


def _flat(trials: Sequence[TrialView]) -> NDArray[np.bool_]:
    scores = [None if _is_unfinished(each) or is_bad(each) else tuple(each.losses) for each in trials]
    counts = collections.Counter(scores)
    return np.array([each is not None and counts[each] >= _LEAST_TIED for each in scores])


def _aligned(losses: Array, provisional: NDArray[np.bool_]) -> Array:
    """Steps may report another metric than the score, so none is taken to beat the typical score."""
    finite = np.isfinite(losses)
    early = losses[finite & provisional]
    final = losses[finite & ~provisional]
    if not len(early) or not len(final):
        return losses
    return np.asarray(losses + provisional * max(0.0, float(np.median(final) - early.min())))


def _coarse(losses: Array) -> Array:
    """Places would magnify the tiniest gain, and have the search polish one point for ever."""
    finite = losses[np.isfinite(losses)]
    if not len(finite):
        return losses
    with np.errstate(over="ignore", invalid="ignore"):
        grain = (np.median(finite) - finite.min()) * _GRAIN
        return np.floor((losses - finite.min()) / grain) if 0 < grain < math.inf else losses


def _places(values: Array) -> Array:
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(sizes) - sizes / 2)[groups] / max(1, len(values)))
