"""Keeps the column index of each large experiment up to date. In a driver, that would delay the trials."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hpod.model.columns import ColumnIndex, Segment
from hpod.model.errors import BrokerError, HpodError
from hpod.model.trial import Trial
from hpod.store.columns import Columns
from hpod.store.store import Store

_LEAST_TRIALS = 5000  # fewer are read whole within a second
# Readers fetch the trials that have changed since the index one by one.
_LAG_WHILE_RUNNING = 1000
_LAG_AT_REST = 100
# These two bound the memory that making a segment takes.
_SEGMENT_TRIALS = 4000
_SEGMENT_VALUES = 100_000


class Indexer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._columns = Columns(store.connection)
        self._at_rest: dict[str, int] = {}  # the round at which each was last seen without a driver

    def run_once(self) -> None:
        # Listed first: what has columns by then, and is not among the experiments afterwards, was deleted.
        indexed = self._columns.experiments()
        rounds = self._store.journal.rounds_at_rest()
        for experiment in indexed - rounds.keys():
            self._columns.remove(experiment)
        for experiment, round in rounds.items():
            if round is None or round != self._at_rest.get(experiment):
                try:
                    self._tend(experiment, _LAG_WHILE_RUNNING if round is None else _LAG_AT_REST)
                except BrokerError:
                    raise
                except HpodError:  # it was deleted, or is damaged, which its readers are told
                    pass
                if round is not None:
                    self._at_rest[experiment] = round

    def _tend(self, experiment: str, lag: int) -> None:
        _, standing = self._store.journal.standing(experiment)
        if sum(standing.counts.values()) >= _LEAST_TRIALS:
            update(self._store, experiment, lag)


def update(store: Store, experiment: str, lag: int) -> None:
    """Add the trials that have changed, if they are at least `lag`."""
    # Only a broker that has a large experiment pays for these in memory.
    from hpod.results import facts
    from hpod.spec.settings import Settings

    columns = Columns(store.connection)
    index = columns.index(experiment)
    # The rounds before the newest have all reached the trial documents.
    round, standing = store.journal.standing(experiment)
    if index and (index.round >= round or not index.segments):
        return
    if index and not store.journal.has_changed(experiment, index.round, lag):
        return
    revision = store.experiments.revision(experiment, standing.revision)
    objectives = Settings.from_dict(revision.settings).objectives
    most_entries = 2 * sum(standing.counts.values())
    segments = []
    numbers = None
    # A trial that keeps changing is in many segments, so from time to time they are all made anew.
    if index and index.objectives == objectives and sum(each.size for each in index.segments) < most_entries:
        segments = list(index.segments)
        numbers = store.journal.changed_numbers(experiment, index.round)
    for trials in _batches(store.journal.trials(experiment, numbers)):
        segment = columns.add(experiment, round, facts.in_columns(trials, objectives))
        segments.append(Segment(segment, len(trials), facts.new_shapes(trials)))
    columns.publish(experiment, ColumnIndex(round, objectives, tuple(segments)), index)


def _batches(trials: Iterable[Trial]) -> Iterator[list[Trial]]:
    batch: list[Trial] = []
    names: set[str] = set()
    for trial in trials:
        batch.append(trial)
        names.update(trial.params, trial.progress.last)
        if len(batch) >= _SEGMENT_TRIALS or len(batch) * len(names) >= _SEGMENT_VALUES:
            yield batch
            batch = []
            names.clear()
    if batch:
        yield batch
