"""Old rounds shrink to their ids, and nothing that depended on them notices."""

import contextlib
import io

import pytest

from hpod.driver.driver import DeposedError
from hpod.model.states import Outcome
from hpod.store import backup
from hpod.store.keys import under
from tests.driver.stage import Actor, Crash
from tests.driver.test_races import faulty, strike
from tests.harness import wait_for

REPORTS = 60


def report_in_rounds(stage, ticket, count=REPORTS):
    for number in range(count):
        ticket.report(1 / (number + 1), name="\udcff")
        stage.settle()


def compact(stage):
    driver = stage.drivers[-1]

    def has_compacted():
        driver.run_once(flush=True)
        return driver._threads.heard >= driver.engine.state.round.number - 1 and driver.compact()

    wait_for(has_compacted)


def journal_bytes(stage):
    documents = stage.store.connection.read(lambda db: list(db.rounds.find(under(stage.id))))
    return sum(len(each.get("body", b"")) + len(each.get("standing", b"")) for each in documents)


def folded(stage):
    """What a backup takes from the journal."""
    rounds = list(stage.store.journal.rounds(stage.id, -1))
    return (
        {trial.number: trial for each in rounds for trial in each.trials},
        {message for each in rounds for ids in each.observed.values() for message in ids},
        {(work.trial, work.ticket) for each in rounds for work in each.work},
        {blob for each in rounds for blob in each.deletions},
        {(told.trial, told.ticket, told.halt) for each in rounds for told in each.verdicts if told.halt},
        {name: memory for each in rounds for name, memory in each.memories.items()},
    )


def test_a_report_leaves_little_in_the_journal_and_a_backup_misses_nothing(staged):
    stage = staged(trials=2)
    stage.driver()
    actor = Actor(stage)
    first = actor.start().report(2).save().report(1).save()
    stage.settle()
    stage.ask("pause")
    stage.settle()
    first.end(Outcome.PAUSED)
    stage.ask("resume")
    report_in_rounds(stage, actor.start())
    before, size = folded(stage), journal_bytes(stage)
    assert all(before)
    compact(stage)
    assert folded(stage) == before
    assert journal_bytes(stage) < size / 8


def test_a_driver_that_wakes_after_its_next_round_was_compacted_is_still_fenced(staged):
    stage = staged()
    frozen = stage.driver()
    ticket = Actor(stage).start()
    stage.settle()
    stage.driver()
    report_in_rounds(stage, ticket, 5)
    compact(stage)
    stage.ask("cancel")
    with pytest.raises(DeposedError):
        frozen.run_once()
    assert ticket.halt() is None


@pytest.mark.parametrize("fault, write", [("after", 1), ("lost", 1), ("before", 2), ("lost", 2)])
def test_a_compaction_that_is_cut_short_is_finished_by_the_next_driver(staged, driverless, fault, write):
    stage = staged()
    connection = faulty(driverless)
    driver = stage.driver(connection)
    report_in_rounds(stage, Actor(stage).start(), 20)
    before, size = folded(stage), journal_bytes(stage)
    wait_for(lambda: driver.run_once(flush=True) or driver._threads.heard == driver.engine.state.round.number)
    strike(connection, fault, write)
    with contextlib.suppress(Crash):
        driver.compact()
    assert connection.struck
    assert folded(stage) == before
    stage.driver()
    compact(stage)
    assert folded(stage) == before
    assert journal_bytes(stage) < size / 4


def test_nothing_is_compacted_while_a_backup_reads_the_journal(staged):
    stage = staged()
    driver = stage.driver()
    report_in_rounds(stage, Actor(stage).start(), 5)
    meanwhile = []

    class Output(io.BytesIO):
        def write(self, data):
            if stage.store.blobs.is_held():
                meanwhile.append(driver.compact())
            return super().write(data)

    backup.write(stage.store, Output())
    assert meanwhile and not any(meanwhile)
    compact(stage)
