"""A large experiment's column index gives the answers that its trials give."""

import dataclasses
import datetime
import itertools
import math
import random
import time
from pathlib import Path

import pytest

from hpod.broker import indexing
from hpod.client.columnar import NotIndexedError, select_in_columns
from hpod.client.querying import query_trials
from hpod.client.reading import BrokerSource
from hpod.model.errors import InputError
from hpod.model.experiment import Round
from hpod.model.progress import Objective, Progress, Scoring
from hpod.model.states import TrialState
from hpod.results.table import Query, select
from hpod.results.trial import TrialResult
from hpod.store.columns import Columns
from tests.harness import Sandbox, wait_for

pytestmark = pytest.mark.slow
CHOICES = [1, 1.0, True, "1", "adam", None, (1, 2), [1, 2], Path("a/b"), datetime.timedelta(seconds=1), 2**70]
FILTERS = [
    "x < 0.7",
    "x < 0.01",
    "x > 2",
    "state == failed or not feasible",
    "state in [completed, running] and loss.min * 2 + 0.1 >= loss",
    "choice == 1 or choice in ['a/b', true, [1, 2]]",
    "choice != null and not loss > 0.9",
    "rare == null",
    "params.step > metrics.seed or step == 2",
    "'1' in tag and updated > '2001' and code != '' and host != null",
]
SORTS = ["score", "-score", "choice", "-choice", "-loss", "rare.max", "-updated"]
QUERIES = [
    *(Query(filters=[each]) for each in FILTERS),
    *(Query(sort=each) for each in SORTS),
    Query(filters=["x > 0.1", "step > 0"], sort="-score", limit=400, columns=["rare", "number"]),
    Query(filters=["x > 0.1"], sort="choice", limit=7),
    Query(filters=["x > 0.1"], limit=3),
    Query(filters=["x > 0.1"], limit=350),
]


class Large:
    """An experiment that has really run one trial. The others are journalled as its driver would."""

    def __init__(self, box, store):
        box.write("train.py", "def train(config): return config['x']")
        box.write("e.yaml", "run: train.py:train\nminimize: loss\ntrials: 1\nspace: {x: 'uniform(0, 1)'}\n")
        box.hpod("run", "e.yaml", "--name", box.id, "--cpu", "--workers", 1, "--no-export")
        wait_for(lambda: not any(each.name == box.id for each in store.experiments.needing_driver()))
        self.store = store
        self.record = store.experiments.by_name(box.id)
        self.source = BrokerSource(store, self.record.id, box.id)
        self.columns = Columns(store.connection)
        self._first = next(store.journal.trials(self.record.id))
        self._random = random.Random(0)
        self._seconds = itertools.count(1, 0.3)

    def _trial(self, number):
        draw = self._random
        progress = Progress()
        for step in range(draw.randrange(3)):
            metrics = {"loss": draw.choice([draw.random(), 0.5, math.nan]), "seed": draw.randrange(5)}
            if number > 500 and number % 7 == 0:
                metrics["rare"] = draw.choice([draw.random(), "text"])
            progress.add(step + 1, metrics, Scoring((Objective("loss"),)))
        return dataclasses.replace(
            self._first,
            number=number,
            params={"x": draw.random(), "choice": draw.choice(CHOICES), "step": draw.randrange(5)},
            state=draw.choice(list(TrialState)),
            feasible=draw.random() < 0.9,
            handicap=draw.randrange(2),
            updated=self._first.updated + next(self._seconds),
            attempts=draw.choice([[], self._first.attempts]),
            progress=progress,
        )

    def write(self, numbers, publish=True):
        journal = self.store.journal
        last, standing = journal.standing(self.record.id)
        standing.counts = {"completed": max(sum(standing.counts.values()), max(numbers) + 1)}
        round = Round(last + 1, time.time(), standing, trials=[self._trial(each) for each in numbers])
        prepared = journal.prepare(self.record.id, round, "test")
        assert journal.commit(prepared, "test")
        if publish:
            journal.publish(prepared)
            self.store.experiments.publish(self.record, round.number, standing)

    def index(self):
        indexing.update(self.store, self.record.id, lag=1)
        return self.columns.index(self.record.id)

    def assert_same_answers(self, queries=QUERIES):
        overview = self.source.overview()
        trials = [TrialResult(each, overview, self.source) for each in self.source.trials()]
        for query in queries:
            indexed = select_in_columns(self.source, overview, query)
            assert shown(indexed) == shown(select(trials, overview, query)), query


def shown(table):
    """As text, in which 1, 1.0 and True differ, and NaN equals itself."""
    numbers = [each.number for each in table.found.trials]
    return table.columns, table.usual, numbers, [repr(each) for each in table.rows]


@pytest.fixture
def large(box, monkeypatch):
    """It is too small for the service to index, which leaves that to the test."""
    monkeypatch.setattr(indexing, "_SEGMENT_TRIALS", 250)
    with box.store() as store:
        experiment = Large(box, store)
        experiment.write(range(1, 700))
        experiment.write([700])
        yield experiment


def test_the_answers_are_the_same_however_far_the_index_lags(large):
    assert len(large.index().segments) == 3
    large.assert_same_answers()

    large.write([*range(0, 700, 3), *range(701, 760)])
    large.write([4, 760])
    large.assert_same_answers(QUERIES[::2])
    assert len(large.index().segments) == 5
    large.write([3, 4, 761], publish=False)
    large.assert_same_answers(QUERIES[1::2])

    with pytest.raises(InputError, match="Did you mean rare"):
        query_trials(large.source, Query(filters=["rar > 1"]))


def test_an_index_of_trials_that_keep_changing_is_made_anew(large):
    first = large.index()
    for _ in range(3):
        large.write(range(701))
        large.write([0])
        index = large.index()
    assert sum(each.size for each in index.segments) <= 2 * 701
    assert not large.columns.read(first.segments, ("own", "number"))
    large.assert_same_answers(QUERIES[:2])


def test_a_query_that_loses_its_columns_reads_the_trials(large):
    query = Query(filters=["x < 0.7"])
    expected = shown(query_trials(large.source, query))
    segment = large.index().segments[1]
    begun = query_trials(large.source, query)
    large.store.connection.write(lambda db: db.columns.delete_many({"_id": {"$regex": f"^{segment.id}:"}}))
    with pytest.raises(NotIndexedError):
        select_in_columns(large.source, large.source.overview(), query)
    assert shown(begun) == shown(query_trials(large.source, query)) == expected


def test_the_service_indexes_what_is_large_or_restored_and_drops_what_is_deleted(own):
    own.hpod("broker", "start")
    query = ("trials", own.id, "--filter", "x < 0.2 and state != failed", "--sort", "score")
    with own.store() as store:
        large = Large(own, store)
        large.write(range(1, 5000))
        large.write([5000])
        wait_for(large.source.column_index, "the index")
        large.assert_same_answers([Query(filters=["x < 0.1"])])
        printed = own.hpod(*query).stdout
        own.hpod("broker", "backup", own.folder / "backup")
        own.hpod("delete", own.id, "--yes")
        wait_for(lambda: not large.columns.experiments(), "the index to go")
    own.hpod("broker", "stop")

    second = Sandbox(own.folder / "second")
    try:
        second.hpod("broker", "restore", own.folder / "backup")
        assert second.hpod(*query).stdout == printed
        with second.store() as store:
            wait_for(lambda: Columns(store.connection).index(large.record.id), "the restored index")
        assert second.hpod(*query).stdout == printed
    finally:
        second.close()
