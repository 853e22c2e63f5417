"""Answers `hpod trials`, reading no more trials than the query needs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from hpod.client.columnar import NotIndexedError, select_in_columns
from hpod.client.reading import BrokerSource
from hpod.model.errors import InputError
from hpod.model.trial import Trial
from hpod.results.table import Query, Table, select
from hpod.results.trial import TrialResult


def query_trials(source: BrokerSource, query: Query) -> Table:
    overview = source.overview()

    def answer(trials: Iterable[Trial]) -> Table:
        return select((TrialResult(each, overview, source) for each in trials), overview, query)

    objectives = overview.objectives
    limit = query.limit
    if query.sort == "score" and limit and len(objectives) == 1 and not query.filters and not query.pareto:
        leaders = source.leaders(objectives[0].maximize, limit)
        if sum(each.rank(objectives) is not None for each in leaders) >= limit:
            with contextlib.suppress(InputError):  # a column that only other trials have
                return answer(leaders)
    is_first_few = limit and not query.sort and not query.filters
    if not is_first_few and not query.pareto:
        with contextlib.suppress(NotIndexedError):
            return select_in_columns(source, overview, query)
    return answer(source.trials())
