"""The managed broker's disk space follows what it keeps."""

import contextlib
import os
import threading

import pytest

from hpod.store import space
from hpod.store.keys import key
from tests.harness import wait_for

MIB = 1 << 20
LOG_MIB = 32  # what MongoDB's log may take before the service has it dropped


def mebibytes(folder):
    total = 0
    for file in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total / MIB


def put(store, experiment, number):
    return store.blobs.put(key(experiment, number), (os.urandom(MIB) for _ in range(16)))


@pytest.mark.slow
def test_replaced_and_deleted_checkpoints_leave_the_disk_and_the_rest_stay_whole(own):
    own.hpod("broker", "start")
    data = own.home / "data"
    with own.store() as store:
        blobs = [put(store, "old", number) for number in range(8)]
        kept = put(store, "new", 0)  # at the end of the file, so it has to be moved
        for each in blobs[:4]:
            store.blobs.delete(each.id)
        wait_for(lambda: mebibytes(data) < 1.15 * 80 + LOG_MIB, "replaced checkpoints to leave the disk")
        assert [sum(map(len, store.blobs.pieces(each))) for each in blobs[4:]] == [16 * MIB] * 4

        store.experiments.delete("old")
        wait_for(lambda: mebibytes(data) < 24 + LOG_MIB, "a deleted experiment to leave the disk")
        assert sum(map(len, store.blobs.pieces(kept))) == 16 * MIB

        store.experiments.delete("new")
        wait_for(lambda: mebibytes(data) - mebibytes(data / "journal") < 6, "the last checkpoint to leave")
        wait_for(lambda: not store.connection.read(lambda db: db["blobs.chunks"].find_one()), "no leftovers")
    assert "reclaiming" not in (own.home / "broker.log").read_text()


@pytest.mark.slow
def test_checkpoints_that_are_deleted_during_a_flush_leave_the_disk_too(own):
    own.hpod("broker", "start")
    data = own.home / "data"
    with own.store() as store:
        blobs = [put(store, "old", number) for number in range(8)]
        for number, each in enumerate(blobs):
            put(store, "new", number)  # for the flush to write
            flush = threading.Thread(target=space.flush, args=[store.connection])
            flush.start()
            store.blobs.delete(each.id)
            flush.join()
        store.experiments.delete("new")
        wait_for(lambda: mebibytes(data) - mebibytes(data / "journal") < 6, "the checkpoints to leave")
