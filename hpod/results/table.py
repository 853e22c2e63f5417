"""Trials as rows of named columns, and the queries on them."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.states import FAILURES, TrialState
from hpod.results import ranking
from hpod.results.source import Overview
from hpod.results.trial import TrialResult, record_of
from hpod.spec.expressions import Expression, parse_expression

Row = dict[str, Any]

_FIRST = ("number", "state", "score", "step")
_SPREAD = ("mean", "deviation", "runs")
_LAST = (
    *("reason", "attempts", "failures", "host", "worker", "devices", "seconds", "updated", "seed"),
    *("configuration", "feasible", "discarded", "code", "tag", "cut_short"),
)
_OWN = {*_FIRST, *_SPREAD, *_LAST}
# So that a filter may say `state == failed`, without quotes.
_STATE_WORDS = {each.value: each.value for each in TrialState}


@dataclass(frozen=True)
class Query:
    sort: str | None = None  # a column, with a dash in front for the reverse order
    filters: Sequence[str] = ()
    columns: Sequence[str] = ()
    limit: int | None = None
    pareto: bool = False


class Columns:
    """Turns trials into rows, and remembers the columns that it has met."""

    def __init__(self, overview: Overview) -> None:
        self._overview = overview
        settings, objectives = overview.settings, overview.objectives
        self._scores = {f"score.{each.name}": each.name for each in objectives if len(objectives) > 1}
        self._spread = _SPREAD if settings.repeats > 1 or settings.confirm else ()
        self._params = {name: self._param(name) for name in settings.space.names}
        self._metrics: dict[str, str] = {}
        self._extremes: dict[str, None] = {}
        for objective in objectives:
            self._metric(objective.name)

    def _param(self, name: str) -> str:
        return f"params.{name}" if name in _OWN else name

    def _metric(self, name: str) -> str:
        if name not in self._metrics:
            self._metrics[name] = f"metrics.{name}" if name in _OWN or name in self._params else name
        return self._metrics[name]

    def row(self, trial: TrialResult) -> Row:
        record = record_of(trial)
        progress, spread, attempts = record.progress, record.spread, record.attempts
        latest = attempts[-1] if attempts else None
        row: Row = {
            "number": trial.number,
            "state": trial.state.value,
            "score": trial.score,
            "step": trial.step,
            "mean": spread and spread.means.get(self._overview.objectives[0].name),
            "deviation": spread and spread.deviation,
            "runs": spread and spread.runs,
            "reason": trial.reason,
            "attempts": len(attempts),
            "failures": sum(each.outcome in FAILURES for each in attempts),
            "host": latest and latest.host,
            "worker": latest and latest.worker,
            "devices": latest and ",".join(latest.devices),
            "seconds": record.seconds,
            "updated": datetime.datetime.fromtimestamp(record.updated).isoformat(" ", "seconds"),
            "seed": trial.seed,
            "configuration": record.point,
            "feasible": trial.feasible,
            "discarded": trial.discarded,
            "code": self._overview.revision(record.revision).code[:12],
            "tag": trial.tag,
            "cut_short": trial.cut_short,
        }
        row |= {column: trial.scores.get(name) for column, name in self._scores.items()}
        for name, value in trial.params.items():
            row[self._params.setdefault(name, self._param(name))] = value
        for name, value in progress.last.items():
            column = self._metric(name)
            row.setdefault(column, value)
            if name in progress.low:
                extremes = {f"{column}.min": progress.low[name], f"{column}.max": progress.high[name]}
                self._extremes |= dict.fromkeys(extremes)
                for extreme, number in extremes.items():
                    row.setdefault(extreme, number)
        return row

    def all(self) -> list[str]:
        measured = [*self._params.values(), *self._metrics.values(), *self._extremes]
        return list(dict.fromkeys([*_FIRST, *self._scores, *self._spread, *measured, *_LAST]))

    def usual(self) -> list[str]:
        """For a terminal, the most telling first."""
        scores = list(self._scores) or ["score"]
        objectives = {each.name for each in self._overview.objectives}
        metrics = [column for name, column in self._metrics.items() if name not in objectives]
        params = self._params.values()
        return ["number", "state", *scores, *self._spread[:2], "step", *params, "seconds", *metrics, "reason"]

    def unknown(self, names: Iterable[str]) -> list[str]:
        known = {*self.all(), *_SPREAD}
        return [each for each in names if each not in known]


@dataclass(frozen=True)
class Table:
    trials: list[TrialResult]
    rows: list[Row]
    columns: list[str]  # those asked for, or else all
    usual: list[str]  # those asked for, or else the ones worth a terminal's width


def select(trials: Iterable[TrialResult], overview: Overview, query: Query) -> Table:
    """`trials` come in order of number, and are read only as far as the query needs."""
    columns, filters = Columns(overview), [_parse(each) for each in query.filters]
    sort = query.sort and query.sort.removeprefix("-")
    filtered_by = sorted({name for each in filters for name in each.names} - _STATE_WORDS.keys())
    named = [*([sort] if sort else []), *query.columns, *filtered_by]
    if query.pareto:
        trials = ranking.pareto(trials, overview.objectives)
    kept: list[tuple[TrialResult, Row]] = []
    for trial in trials:
        row = columns.row(trial)
        if all(each.holds(_STATE_WORDS | row) for each in filters):
            kept.append((trial, row))
        if not sort and query.limit is not None and len(kept) >= query.limit and not columns.unknown(named):
            break
    for name in columns.unknown(named):
        quote = " To compare with a word, put it in quotes." if name in filtered_by else ""
        raise InputError(
            f"There is no column {name}.{did_you_mean(name, columns.all()) or quote} "
            f"The columns are: {', '.join(columns.all())}."
        )
    if query.sort:
        kept = _sorted(kept, overview, query.sort)
    kept, asked = kept[: query.limit], list(dict.fromkeys(query.columns))
    rows = [row for _, row in kept]
    return Table([trial for trial, _ in kept], rows, asked or columns.all(), asked or columns.usual())


def _parse(text: str) -> Expression:
    try:
        return parse_expression(text)
    except InputError as error:
        raise InputError(f"--filter: {error}") from None


def _sorted(
    pairs: list[tuple[TrialResult, Row]], overview: Overview, sort: str
) -> list[tuple[TrialResult, Row]]:
    """Trials without a value come last in either direction."""
    column = sort.removeprefix("-")

    def key(pair: tuple[TrialResult, Row]) -> Any:
        value = pair[1].get(column)
        if column == "score":
            return record_of(pair[0]).rank(overview.objectives)
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None
        return (0, value) if isinstance(value, (int, float)) else (1, str(value))

    present = sorted((each for each in pairs if key(each) is not None), key=key, reverse=sort != column)
    return present + [each for each in pairs if key(each) is None]
