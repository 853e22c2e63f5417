"""The collections, their indexes and the format's version."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from pymongo import IndexModel, errors

from hpod.model.errors import BrokerAwayError, HpodError
from hpod.store.connection import Connection, Db

FORMAT_VERSION = 1
DEFAULT_LEASE_S = 30.0

#: `MIGRATIONS[n]` turns format n into n + 1. It must be safe to repeat after a crash.
MIGRATIONS: dict[int, Callable[[Db], None]] = {}

_PENDING = {"partialFilterExpression": {"actioned": False}}
# Reading a queue costs what is pending in it, however long its history is.
_INBOX = IndexModel([("experiment", 1), ("posted", 1)], **_PENDING)

#: Every collection whose ids start with an experiment's id.
OF_EXPERIMENTS: dict[str, list[IndexModel]] = {
    "work": [
        IndexModel([("experiment", 1), ("order", 1)], **_PENDING),
        IndexModel("claim", sparse=True),  # finds a batch just claimed, and claims that were never answered
    ],
    "result": [_INBOX],
    "worker_join": [_INBOX],
    "worker_leave": [_INBOX],
    "request": [_INBOX],
    "revisions": [],
    "rounds": [],
    "trials": [IndexModel([("experiment", 1), ("round", 1)])],  # what changed since a reader last looked
    "memories": [],
    "drivers": [],
    "logs": [],
    "code.files": [],
    "code.chunks": [],
    "blobs.files": [],
    "blobs.chunks": [],
    "spills.files": [],
    "spills.chunks": [],
}
COLLECTIONS: dict[str, list[IndexModel]] = {
    **OF_EXPERIMENTS,
    "experiments": [
        IndexModel("name", unique=True, sparse=True),  # a tombstone has no name, which frees it
        IndexModel("needs_driver"),
    ],
    "supervisors": [IndexModel("until", expireAfterSeconds=86400)],  # clean-up only: a missing one is dead
    "clients": [IndexModel("until", expireAfterSeconds=0)],
    "meta": [],
    # These have an experiment's id in front too, but an older broker gives no right to them.
    "slices": [],  # of chunks on their way over a slow link
    "columns": [],  # of trials, for queries
}
BELL = "bell"
BELL_BYTES = 1 << 20


@dataclass(frozen=True)
class BrokerSettings:
    lease_s: float


def prepare(connection: Connection, lease_s: float | None = None) -> None:
    """Create or migrate the data, and set the lease if one is given. For a broker's start or a restore."""
    connection.write(lambda db: _prepare(db, lease_s))


def rewind(connection: Connection, version: int) -> None:
    """Before data of an older format is loaded. Clients keep off until `prepare` has migrated it."""
    connection.write(lambda db: db.meta.update_one({"_id": "format"}, {"$set": {"version": version}}))


def _prepare(db: Db, lease_s: float | None) -> None:
    meta = db.meta.find_one({"_id": "format"})
    if meta is None:
        _create(db)
        fresh = {"version": FORMAT_VERSION, "lease_s": DEFAULT_LEASE_S}
        db.meta.update_one({"_id": "format"}, {"$setOnInsert": fresh}, upsert=True)
    elif meta["version"] > FORMAT_VERSION:
        raise _too_new(meta["version"])
    else:
        for version in range(meta["version"], FORMAT_VERSION):
            MIGRATIONS[version](db)
            _create(db)
            db.meta.update_one({"_id": "format"}, {"$set": {"version": version + 1}})
    if lease_s is not None:
        db.meta.update_one({"_id": "format"}, {"$set": {"lease_s": lease_s}})


def _create(db: Db) -> None:
    with contextlib.suppress(errors.CollectionInvalid):
        db.create_collection(BELL, capped=True, size=BELL_BYTES)
    db[BELL].insert_one({"to": []})  # a tailable cursor dies at once on an empty collection
    for name, indexes in COLLECTIONS.items():
        if indexes:
            db[name].create_indexes(indexes)


def read_settings(connection: Connection) -> BrokerSettings:
    """Also proves that the credentials work and that this version can read the data."""
    meta = connection.read(lambda db: db.meta.find_one({"_id": "format"}))
    if meta is None:
        raise BrokerAwayError(
            "This MongoDB holds no hpod broker yet. Start one on it with `hpod broker start --mongo-uri URI`."
        )
    if meta["version"] > FORMAT_VERSION:
        raise _too_new(meta["version"])
    if meta["version"] < FORMAT_VERSION:
        raise HpodError(
            f"The broker's data has format {meta['version']}, and this hpod needs format {FORMAT_VERSION}. "
            "Upgrade hpod on the broker's machine and restart the broker, which migrates it."
        )
    return BrokerSettings(lease_s=meta["lease_s"])


def _too_new(version: int) -> HpodError:
    return HpodError(
        f"The broker's data has format {version}, but this hpod knows only formats up to {FORMAT_VERSION}. "
        "Upgrade hpod on this machine."
    )
