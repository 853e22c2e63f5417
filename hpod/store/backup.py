"""Backups that are consistent while experiments run, without stopping any writer.

Each experiment is cut at one round of its journal. What drivers publish is rebuilt from the rounds up to the
cut. What workers wrote is read *before* the cut is chosen, so it speaks only of tickets that those rounds
issued: a restored broker issues the later ones anew, and must find their ids unused. Restored, the experiment
looks as if all its processes had been killed at the cut.
"""

from __future__ import annotations

import contextlib
import itertools
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from hpod.model import codec
from hpod.model.errors import BrokerError, HpodError, InputError
from hpod.model.experiment import Round, Standing
from hpod.model.messages import Ended, Queue, Saved
from hpod.store import backup_file, bell, schema
from hpod.store.blobs import HOLD
from hpod.store.connection import Document
from hpod.store.keys import key, under
from hpod.store.leases import CURRENT, extension
from hpod.store.store import Store
from hpod.store.work import work_id

_HOLD_S = 300
_RENEW_S = 20
# Leaves are read first: whatever a worker posted before leaving is then sure to be read too.
_QUEUES = (Queue.WORKER_LEAVE, Queue.RESULT, Queue.WORKER_JOIN, Queue.REQUEST)
_PAGE = 2000


def write(store: Store, output: BinaryIO) -> list[str]:
    """The names of the experiments in it."""
    hold = _Hold(store)
    writer = backup_file.Writer(output)
    try:
        hold.take()
        records = [_Copy(store, hold, writer, each.id).run() for each in store.experiments.all()]
        hold.renew()
    finally:
        hold.release()
    # Last, so that a restore shows no experiment before all of its data is there.
    writer.add("experiments", records)
    writer.finish()
    return [each["name"] for each in records if "name" in each]


def restore(store: Store, file: Path, version: int) -> list[str]:
    """The names of the experiments in it. One that is cut short can be repeated."""
    connection = store.connection
    records = []
    if connection.read(lambda db: db.experiments.find_one()):
        raise InputError(
            "A backup can only be restored into a broker that has never held an experiment. Set HPOD_HOME to "
            "a new folder, or name a new database with `hpod broker start --mongo-uri`."
        )
    schema.rewind(connection, version)
    visited = -float("inf")
    for collection, documents in backup_file.batches(file):
        if time.monotonic() - visited > _RENEW_S:
            store.leases.touch_client(_HOLD_S)
            visited = time.monotonic()
        if collection == "experiments":
            records += documents
        else:
            connection.insert(collection, documents)
    connection.insert("experiments", records)
    schema.prepare(connection)
    for record in records:
        if record.get("deleted"):
            store.experiments.sweep(record["_id"])
    store.bell.ring([bell.EXPERIMENTS])
    return [each["name"] for each in records if "name" in each]


class _Hold:
    """A lease under which no checkpoint is removed. It runs out by itself if the backup is killed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._query = {"_id": key(HOLD, secrets.token_hex(8))}
        self._extend = extension(_HOLD_S)
        self._renewed = time.monotonic()

    def take(self) -> None:
        self._store.connection.write(lambda db: db.meta.update_one(self._query, self._extend, upsert=True))

    def keep(self) -> None:
        if time.monotonic() - self._renewed > _RENEW_S:
            self.renew()

    def renew(self) -> None:
        self._renewed = time.monotonic()
        query = self._query | CURRENT
        if not self._store.connection.write(lambda db: db.meta.update_one(query, self._extend)).matched_count:
            raise HpodError("The backup stood still for so long that it may lack checkpoints. Run it again.")
        self._store.leases.touch_client(3 * _RENEW_S)

    def release(self) -> None:
        with contextlib.suppress(HpodError):  # the service's sweep does what is left
            self._store.connection.write(lambda db: db.meta.delete_one(self._query), retry=False)
            self._store.blobs.purge_condemned()


class _Copy:
    """Of one experiment."""

    def __init__(self, store: Store, hold: _Hold, writer: backup_file.Writer, experiment: str) -> None:
        self._store = store
        self._hold = hold
        self._writer = writer
        self._id = experiment
        self._blobs: set[str] = set()
        self._deleted: set[str] = set()
        self._pending: dict[str, dict[str, Document]] = {}
        self._published: dict[str, dict[str, Document]] = {"trials": {}, "memories": {}}
        self._orders: dict[str, Document] = {}  # by the id of each work message that was issued

    def run(self) -> Document:
        """Returns the experiment's own record, for the caller to write."""
        record = self._record()
        try:
            cut, standing = self._copy_data()
        except HpodError as error:
            if isinstance(error, BrokerError) or not self._store.experiments.is_deleted(self._id):
                raise
        else:
            if not self._store.experiments.is_deleted(self._id):
                return record | _stand(record, cut, standing)
        return self._record()  # a tombstone, for which the restore removes what was copied

    def _record(self) -> Document:
        return self._find("experiments", {"_id": self._id})[0]

    def _copy_data(self) -> tuple[int, Standing]:
        self._copy("logs", 200)
        self._blobs.update(each["_id"] for each in self._scan("blobs.files", under(self._id), _PAGE))
        query = {"experiment": self._id, "actioned": False}
        for queue in _QUEUES:
            self._pending[queue.value] = {str(each["_id"]): each for each in self._find(queue.value, query)}
        cut, standing = self._store.journal.standing(self._id)
        self._copy_rounds(cut)
        for collection, documents in (self._pending | self._published).items():
            self._writer.add(collection, self._noting_blobs(documents.values()))
        self._writer.add("work", self._work())
        for blob_id in sorted(self._blobs - self._deleted):
            # One that was condemned after the cut is still needed.
            entries = self._find("blobs.files", {"_id": blob_id})
            self._writer.add("blobs.files", (each | {"condemned": False} for each in entries))
            self._writer.add("blobs.chunks", self._scan("blobs.chunks", under(blob_id), 4))
        # Each is whole before anything names it, so what names comes first.
        for collection in ("revisions", "code.files", "code.chunks", "spills.files", "spills.chunks"):
            self._copy(collection, 4)
        return cut, standing

    def _copy_rounds(self, cut: int) -> None:
        if cut < 0:
            return
        bounds = {"$gte": key(self._id, 0), "$lte": key(self._id, cut)}
        self._writer.add("rounds", self._scan("rounds", {"_id": bounds}, 200))
        observed: dict[str, list[str]] = defaultdict(list)
        for each in self._store.journal.rounds(self._id, -1):
            if each.number > cut:
                break
            self._fold(each)
            for queue, ids in each.observed.items():
                observed[queue] += ids
                if len(observed[queue]) >= _PAGE:
                    self._copy_observed(queue, observed.pop(queue))
        for queue, ids in observed.items():
            self._copy_observed(queue, ids)

    def _fold(self, round: Round) -> None:
        self._hold.keep()
        prepared = self._store.journal.prepare(self._id, round, HOLD)
        self._published["trials"].update((each["_id"], each) for each in prepared.trials)
        self._published["memories"].update((each["_id"], each) for each in prepared.memories)
        self._deleted.update(each.id for each in round.deletions)
        for work in round.work:
            self._orders.setdefault(work_id(self._id, work), {})
        for verdict in round.verdicts:
            orders = self._orders.setdefault(work_id(self._id, verdict), {})
            orders["cleared"] = max(verdict.cleared, orders.get("cleared", 0))
            if verdict.halt:
                orders["halt"] = verdict.halt.value

    def _copy_observed(self, queue: str, ids: Iterable[str]) -> None:
        rest = iter(ids)
        while page := list(itertools.islice(rest, _PAGE)):
            messages = self._find(queue, {"_id": {"$in": page}})
            self._writer.add(queue, (each | {"actioned": True} for each in self._noting_blobs(messages)))
            for message_id in page:
                self._pending[queue].pop(message_id, None)

    def _noting_blobs(self, documents: Iterable[Document]) -> Iterator[Document]:
        for document in documents:
            with contextlib.suppress(codec.MalformedError):
                if document.get("kind") == "saved":
                    self._blobs.add(codec.decode(Saved, document.get("body", b"")).checkpoint.blob.id)
                elif document.get("kind") == "ended":
                    ended = codec.decode(Ended, document.get("body", b""))
                    self._blobs.update(each.id for each in (ended.files, ended.outputs) if each)
            yield document

    def _work(self) -> Iterator[Document]:
        """Claims are kept even if they came after the cut: their owners count as lost after a restore."""
        for document in self._scan("work", under(self._id), _PAGE):
            if (orders := self._orders.get(document["_id"])) is not None:
                kept = {name: value for name, value in document.items() if name not in ("cleared", "halt")}
                yield kept | orders | {"actioned": "owner" in kept or "halt" in orders}

    def _copy(self, collection: str, page_size: int) -> None:
        self._writer.add(collection, self._scan(collection, under(self._id), page_size))

    def _scan(self, collection: str, query: Document, page_size: int) -> Iterator[Document]:
        while page := self._find(collection, query, page_size):
            yield from page
            if len(page) < page_size:
                return
            ends = {name: value for name, value in query["_id"].items() if name in ("$lt", "$lte")}
            query = {"_id": ends | {"$gt": page[-1]["_id"]}}

    def _find(self, collection: str, query: Document, limit: int = 0) -> list[Document]:
        self._hold.keep()
        order = [("_id", 1)] if limit else None
        return self._store.connection.read(
            lambda db: list(db[collection].find(query, sort=order, limit=limit))
        )


def _stand(record: Document, cut: int, standing: Standing) -> Document:
    """What the round at the cut publishes on the experiment's record, which was read before it."""
    return {
        "round": cut,
        "state": standing.state.value,
        "revision": standing.revision,
        "benched": list(standing.benched),
        "needs_driver": record["needs_driver"] or standing.needs_driver,
    }
