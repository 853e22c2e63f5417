"""Regions of the space where trials crash or diverge."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpod.model.progress import Objective, finite
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.model.units import count
from hpod.results.explaining.columns import Array, Columns, Mask

_LEVEL = 0.05
_MOST_CONDITIONS = 2
_MOST_REGIONS = 3


@dataclass(frozen=True)
class Hazard:
    kind: str  # failed or diverged
    where: str | None  # an expression; None for the rest, which lie in no region
    numbers: list[int]  # of the trials there that met with it
    trials: int  # all that were there

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "where": self.where, "count": len(self.numbers), "of": self.trials}


def has_diverged(trial: Trial, objectives: Sequence[Objective]) -> bool:
    lasts = (trial.progress.last.get(each.name) for each in objectives)
    return any(each is not None and finite(each) is None for each in lasts)


def hazards(trials: Sequence[Trial], objectives: Sequence[Objective]) -> list[Hazard]:
    failed = np.array([each.state is TrialState.FAILED for each in trials], bool)
    diverged = np.array([has_diverged(each, objectives) for each in trials], bool) & ~failed
    if not (failed.any() or diverged.any()):
        return []
    table = _Table(trials)
    return [
        *table.regions("failed", failed, np.ones_like(failed)),
        *table.regions("diverged", diverged, ~failed),
    ]


def hazard_line(found: Sequence[Hazard]) -> str:
    sentences = []
    for hazard in found:
        hit = len(hazard.numbers)
        if hazard.where:
            sentences.append(f"Where {hazard.where}, {hit} of {count(hazard.trials, 'trial')} {hazard.kind}.")
        elif any(each.where and each.kind == hazard.kind for each in found):
            sentences.append(f"Elsewhere {hit} of {hazard.trials} did.")
        elif hit < hazard.trials:
            sentences.append(f"{count(hit, 'trial')} {hazard.kind}, in no region that stands out.")
    return " ".join(sentences)


class _Table:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self._numbers = np.array([each.number for each in trials])
        # Repeats of a configuration are no further evidence against its region.
        self._is_first = np.zeros(len(trials), bool)
        self._is_first[np.unique([each.point for each in trials], return_index=True)[1]] = True
        self._columns = Columns(trials)

    def regions(self, kind: str, hit: Mask, rest: Mask) -> Iterator[Hazard]:
        for _ in range(_MOST_REGIONS):
            conditions: list[str] = []
            inside = rest
            while len(conditions) < _MOST_CONDITIONS and (split := self._split(hit, inside)):
                conditions.append(split[0])
                inside = inside & split[1]
            if not conditions:
                break
            yield Hazard(
                kind, " and ".join(conditions), self._numbers[hit & inside].tolist(), int(inside.sum())
            )
            rest = rest & ~inside
        if (hit & rest).any():
            yield Hazard(kind, None, self._numbers[hit & rest].tolist(), int(rest.sum()))

    def _split(self, hit: Mask, among: Mask) -> tuple[str, Mask] | None:
        """The condition that best gathers the hits, unless chance would often do as well."""
        among = among & self._is_first
        hits = int(hit[among].sum())
        total = int(among.sum())
        if not 1 < hits < total:
            return None
        candidates = dict(self._columns.choices)
        for name, values in self._columns.numbers.items():
            candidates |= _thresholds(name, values, hit, among)
        chances = {
            text: _chance(int((hit & among & inside).sum()), int((among & inside).sum()), hits, total)
            for text, inside in candidates.items()
        }
        tries = len(self._columns.choices) + 2 * len(self._columns.numbers) * (1 + math.log(hits))
        best = min(chances, key=chances.__getitem__, default=None)
        return (best, candidates[best]) if best and chances[best] * tries < _LEVEL else None


def _thresholds(name: str, values: Array, hit: Mask, among: Mask) -> Iterator[tuple[str, Mask]]:
    """For each direction, the threshold beyond which hits are most in excess."""
    rows = np.flatnonzero(among & ~np.isnan(values))
    for sign, relation in ((1, "<="), (-1, ">=")):
        order = rows[np.argsort(sign * values[rows])]
        sizes = 1 + np.flatnonzero(np.diff(values[order]))
        if not len(sizes):
            return
        excess = np.cumsum(hit[order])[sizes - 1] - sizes * hit[among].mean()
        size = sizes[np.argmax(excess / np.sqrt(sizes * (among.sum() - sizes)))]
        threshold = _short(values[order[size - 1]], values[order[size]])
        yield f"{name} {relation} {threshold}", sign * values <= sign * float(threshold)


def _short(inside: float, outside: float) -> str:
    """A number of few digits that parts the two, and lies on the side of the first."""
    if inside == int(inside):
        return str(int(inside))
    for digits in range(2, 17):
        for text in (f"{inside:.{digits}g}", f"{(inside + outside) / 2:.{digits}g}"):
            if 0 <= (float(text) - inside) / (outside - inside) < 1:
                return text
    return repr(float(inside))


def _chance(found: int, size: int, hits: int, total: int) -> float:
    """Of `found` hits or more in a random draw of `size` trials: Fisher's exact test."""

    def ways(many: int, taken: int) -> float:
        return math.lgamma(many + 1) - math.lgamma(taken + 1) - math.lgamma(many - taken + 1)

    if found * total <= size * hits:
        return 1.0
    return sum(
        math.exp(ways(hits, each) + ways(total - hits, size - each) - ways(total, size))
        for each in range(found, min(size, hits) + 1)
    )
