"""Trials as the page's table and charts take them."""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hpod.dashboard.reasons import reason_of
from hpod.model.progress import Objective, finite
from hpod.model.trial import Trial
from hpod.spec.priors import Choices, Uniform
from hpod.spec.space import Space
from hpod.spec.values import is_number, write_value

_METRICS_ALWAYS_SENT = 20
_EXACT_IN_A_BROWSER = 2**53


def cell(value: Any) -> float | str:
    """A number that a browser holds exactly, or else text in which `true` and `"true"` stay apart."""
    if is_number(value) and finite(value) is not None:
        return str(value) if isinstance(value, int) and abs(value) > _EXACT_IN_A_BROWSER else value
    if isinstance(value, str) and value and value not in ("true", "false", "null") and not _is_numeral(value):
        return value
    return write_value(value)


def _is_numeral(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdecimal()


def _last(value: Any) -> float | str | None:
    """A number, or the name of one that is not finite."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    return finite(value)


class Rows:
    """A row lists its parameters and metrics by position. Names are only added, so old rows stay right."""

    def __init__(self, objectives: Sequence[Objective]) -> None:
        self._objectives = objectives
        self._params: dict[str, None] = {}
        self._metrics: dict[str, None] = dict.fromkeys(each.name for each in objectives)

    @property
    def metrics(self) -> list[str]:
        """The objectives first."""
        return list(self._metrics)

    def parameters(self, space: Space) -> list[dict[str, Any]]:
        self._params |= dict.fromkeys(space.names)
        priors = {name: space[name].prior if name in space else None for name in self._params}
        return [
            {
                "name": name,
                "log": isinstance(prior, Uniform) and prior.log,
                "choices": list(map(cell, prior.values)) if isinstance(prior, Choices) else None,
            }
            for name, prior in priors.items()
        ]

    def note(self, trial: Trial) -> None:
        """Learn its names. This comes before any `row`, so that all rows of one answer have the same."""
        if not trial.params.keys() <= self._params.keys():
            self._params |= dict.fromkeys(trial.params)
        last = trial.progress.last
        if not last.keys() <= self._metrics.keys():
            self._metrics |= {name: None for name, value in last.items() if isinstance(value, (int, float))}

    def carried(self, asked: Collection[int]) -> dict[int, str]:
        """By position, the metrics that rows carry: the first few, and those that a page has asked for."""
        numbered = enumerate(self._metrics)
        return {place: name for place, name in numbered if place < _METRICS_ALWAYS_SENT or place in asked}

    def row(self, trial: Trial, metrics: Mapping[int, str]) -> dict[str, Any]:
        progress = trial.progress
        params = trial.params
        rank = trial.rank(self._objectives)
        row = {
            "number": trial.number,
            "point": trial.point,
            "state": trial.state.value,
            "reason": reason_of(trial),
            "step": progress.step,
            "scores": self._by_objective(progress.scores),
            "rank": rank and (rank[0], min(rank[1], sys.float_info.max), rank[2]),
            "params": [cell(params[name]) if name in params else None for name in self._params],
            "last": {place: _last(progress.last.get(name)) for place, name in metrics.items()},
            "spans": [
                (round(each.started, 3), round(max(each.started, each.ended or trial.updated), 3))
                for each in trial.attempts
            ],
        }
        if trial.spread:
            row["means"] = self._by_objective(trial.spread.means)
            row["runs"] = trial.spread.runs
        if trial.baseline:
            row["baseline"] = True
        if trial.confirming:
            row["confirming"] = True
        if trial.discarded or (not trial.feasible and progress.reports):
            row["unranked"] = "discarded" if trial.discarded else "breaks a constraint"
        return row

    def _by_objective(self, scores: Mapping[str, float]) -> list[float | None]:
        return [finite(scores.get(each.name)) for each in self._objectives]
