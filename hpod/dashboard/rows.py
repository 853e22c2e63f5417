"""Trials as the page's table and charts take them."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.model.progress import Objective, finite
from hpod.model.trial import Trial
from hpod.spec.priors import Choices, Uniform
from hpod.spec.space import Space
from hpod.spec.values import is_number, write_value

_MOST_METRICS = 50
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

    def row(self, trial: Trial) -> dict[str, Any]:
        progress = trial.progress
        params = trial.params
        rank = trial.rank(self._objectives)
        if not params.keys() <= self._params.keys():
            self._params |= dict.fromkeys(params)
        for name in progress.low:
            if len(self._metrics) < _MOST_METRICS:
                self._metrics.setdefault(name)
        row = {
            "number": trial.number,
            "state": trial.state.value,
            "reason": trial.reason,
            "step": progress.step,
            "scores": self._by_objective(progress.scores),
            "rank": rank and (rank[0], min(rank[1], sys.float_info.max), rank[2]),
            "params": [cell(params[name]) if name in params else None for name in self._params],
            "last": [finite(progress.last.get(name)) for name in self._metrics],
            "spans": [
                (round(each.started, 3), round(max(each.started, each.ended or trial.updated), 3))
                for each in trial.attempts
            ],
        }
        if trial.spread:
            row["means"] = self._by_objective(trial.spread.means)
        if trial.discarded or (not trial.feasible and progress.reports):
            row["unranked"] = "discarded" if trial.discarded else "breaks a constraint"
        return row

    def _by_objective(self, scores: Mapping[str, float]) -> list[float | None]:
        return [finite(scores.get(each.name)) for each in self._objectives]
