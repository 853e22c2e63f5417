"""Answers a query from the column index, and from the trials that have changed since that was made."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from hpod.client.reading import BrokerSource
from hpod.model.columns import ColumnIndex, Fact
from hpod.results import facts
from hpod.results.source import Overview
from hpod.results.table import STATE_WORDS, Columns, Query, Row, Table, by_rank, by_value, select
from hpod.results.trial import TrialResult

_FEW = 300  # up to here it is quicker to read the trials that were found than all of their columns


class NotIndexedError(Exception):
    """The answer must come from the trials themselves."""


class _Facts:
    """Columns with the newest value of each trial, in order of number."""

    def __init__(self, source: BrokerSource, index: ColumnIndex) -> None:
        self._source = source
        self._segments = index.segments
        self._changed = list(source.changes(index.round)[0])
        self._recent = facts.in_columns(self._changed, index.objectives)
        shapes = [
            *(shape for each in index.segments for shape in each.shapes),
            *facts.new_shapes(self._changed),
        ]
        self.shapes = sorted(shapes, key=lambda each: each.number)
        self._read: dict[Fact, list[Any]] = {}
        numbers = self._stored(facts.NUMBER)
        newest = dict(zip(numbers, range(len(numbers)), strict=True))
        #: Where each trial is in the stored columns.
        self.places = list(map(newest.__getitem__, sorted(newest)))

    def at(self, fact: Fact, places: Sequence[int]) -> list[Any]:
        return list(map(self._stored(fact).__getitem__, places))

    def _stored(self, fact: Fact) -> list[Any]:
        if fact not in self._read:
            having = [each for each in self._segments if facts.is_in(fact, each.shapes)]
            parts = self._source.columns.read(having, fact)
            if len(parts) < len(having):
                raise NotIndexedError
            values = []
            for segment in self._segments:
                values += parts.get(segment.id) or [None] * segment.size
            values += self._recent.get(fact) or [None] * len(self._changed)
            self._read[fact] = values
        return self._read[fact]


class _Found:
    """Some of the trials. Only what is asked of them is read."""

    def __init__(self, stored: _Facts, columns: Columns, overview: Overview, source: BrokerSource) -> None:
        self._stored = stored
        self._columns = columns
        self._sources = columns.sources()
        self._overview = overview
        self._source = source
        self._places = stored.places

    def __len__(self) -> int:
        return len(self._places)

    def keep(self, chosen: Sequence[int]) -> None:
        self._places = list(map(self._places.__getitem__, chosen))

    def fact(self, fact: Fact) -> list[Any]:
        return self._stored.at(fact, self._places)

    def indexed(self, name: str) -> Sequence[Any]:
        """A column, or a state's name in a filter."""
        sources = self._sources.get(name, [])
        if len(sources) + (name in STATE_WORDS) > 1:
            raise NotIndexedError
        if not sources:
            return [STATE_WORDS.get(name)] * len(self)
        return self._columns.shown(name, self.fact(sources[0]))

    def column(self, name: str) -> Sequence[Any]:
        try:
            return self.indexed(name)
        except NotIndexedError:
            return [row.get(name) for row in self._whole_rows]

    @functools.cached_property
    def _whole_rows(self) -> list[Row]:
        return [self._columns.row(each) for each in self.trials]

    @functools.cached_property
    def trials(self) -> list[TrialResult]:
        numbers = self.fact(facts.NUMBER)
        records = {each.number: each for each in self._source.trials(numbers)}
        if len(records) < len(numbers):
            self._source.record()  # raises if the experiment was deleted
        return [TrialResult(records[each], self._overview, self._source) for each in numbers]


def select_in_columns(source: BrokerSource, overview: Overview, query: Query) -> Table:
    """The same as `select` gives for all trials. Raises NotIndexedError."""
    index = source.column_index()
    if index is None or index.objectives != overview.objectives:
        raise NotIndexedError
    stored = _Facts(source, index)
    columns = Columns(overview)
    for shape in stored.shapes:
        columns.meet(shape)
    columns.check(query)

    found = _Found(stored, columns, overview, source)
    for condition in query.conditions:
        found.keep(condition.where({name: found.indexed(name) for name in condition.names}, len(found)))
    order: Sequence[int] = range(len(found))
    if query.sort:
        column = query.sort.removeprefix("-")
        if column == "score":
            order = by_rank([found.fact(each) for each in facts.RANKS], query.sort != column)
        else:
            order = by_value(found.indexed(column), query.sort != column)
    found.keep(order[: query.limit])

    if not query.sort and len(found) == query.limit:
        columns = _columns_up_to(found.fact(facts.NUMBER)[-1], stored, overview, query)
    if len(found) <= _FEW:
        return select(sorted(found.trials, key=lambda each: each.number), overview, query, columns)
    return Table.of(found, columns, query)


def _columns_up_to(last: int, stored: _Facts, overview: Overview, query: Query) -> Columns:
    """Those that `select` has met when it stops reading."""
    columns = Columns(overview)
    for shape in stored.shapes:
        if shape.number > last and not columns.unknown(query.named):
            break
        columns.meet(shape)
    return columns
