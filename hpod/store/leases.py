"""Leases of supervisors, drivers and clients. Only the database's clock decides when one has run out."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
from collections.abc import Collection

from pymongo import errors

from hpod.model import codec
from hpod.model.fleet import DriverStatus, LauncherStatus, SupervisorStatus
from hpod.store.connection import Connection, Db, Document
from hpod.store.keys import key

#: A renewal lasts this share of the broker's lease, which leaves time to replace its holder within one.
HELD_SHARE = 0.8
RENEWAL_SHARE = 0.1

_EXPIRED = {"$expr": {"$lt": ["$until", "$$NOW"]}}
CURRENT = {"$expr": {"$gte": ["$until", "$$NOW"]}}
_LONG_AGO = datetime.datetime(2000, 1, 1)


def extension(seconds: float, **fields: object) -> list[Document]:
    """The update that makes a lease last this long from now, and sets `fields`."""
    literals = {name: {"$literal": value} for name, value in fields.items()}
    return [{"$set": {"until": {"$add": ["$$NOW", int(seconds * 1000)]}, **literals}}]


class Leases:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def now(self) -> float:
        """The database's clock."""
        moment = self._connection.read(lambda db: db.command("hello"))["localTime"]
        return float(moment.replace(tzinfo=datetime.timezone.utc).timestamp())

    def register_supervisor(self, supervisor: str, status: SupervisorStatus, seconds: float) -> None:
        update = extension(seconds, status=codec.pack(status))
        self._connection.write(lambda db: db.supervisors.update_one({"_id": supervisor}, update, upsert=True))

    def renew_supervisor(self, supervisor: str, status: SupervisorStatus, seconds: float) -> bool:
        """False if it was declared dead, which is for ever."""
        query = {"_id": supervisor, "dead": None}
        update = extension(seconds, status=codec.pack(status))
        done = self._connection.write(lambda db: db.supervisors.update_one(query, update), retry=False)
        return done.matched_count == 1

    def retire_supervisor(self, supervisor: str) -> None:
        self._connection.write(
            lambda db: db.supervisors.update_one({"_id": supervisor}, {"$set": {"dead": True}})
        )

    def declare_dead(self, supervisors: Collection[str], expired_by: float) -> None:
        """`expired_by` is a reading of `now`, so that a write held up by an outage condemns nobody new."""
        moment = datetime.datetime.fromtimestamp(expired_by, datetime.timezone.utc)
        # Checking and marking are one write, so a renewal comes wholly before it or fails after it.
        query = {"_id": {"$in": list(supervisors)}, "dead": None, "until": {"$lt": moment}}
        self._connection.write(lambda db: db.supervisors.update_many(query, {"$set": {"dead": True}}))

    def dead_among(self, supervisors: Collection[str]) -> set[str]:
        query = {"_id": {"$in": list(supervisors)}, "dead": None}
        return set(supervisors) - set(self._connection.read(lambda db: db.supervisors.distinct("_id", query)))

    def supervisors(self) -> dict[str, SupervisorStatus]:
        """Those whose lease holds."""
        found = {}
        for each in self._connection.read(lambda db: list(db.supervisors.find({"dead": None, **CURRENT}))):
            with contextlib.suppress(codec.MalformedError):
                found[each["_id"]] = codec.decode(SupervisorStatus, each.get("status", b""))
        return found

    def renew_launcher(self, name: str, status: LauncherStatus, seconds: float) -> None:
        """Among the supervisors, where a worker's invite may write. Their readers skip what has no status."""
        update = extension(seconds, launcher=codec.pack(status))
        self._connection.write(lambda db: db.supervisors.update_one({"_id": name}, update, upsert=True))

    def launchers(self) -> list[LauncherStatus]:
        """Those whose lease holds."""
        query = {"launcher": {"$exists": True}, **CURRENT}
        found = []
        for each in self._connection.read(lambda db: list(db.supervisors.find(query))):
            with contextlib.suppress(codec.MalformedError):
                found.append(codec.decode(LauncherStatus, each["launcher"]))
        return found

    def acquire_driver(self, experiment: str, token: str, status: DriverStatus, seconds: float) -> bool:
        """The lease only saves wasted work: the journal is what fences two drivers."""
        lease = key(experiment, "driver")
        update = extension(seconds, token=token, status=codec.pack(status))

        def acquire(db: Db) -> bool:
            with contextlib.suppress(errors.DuplicateKeyError):
                db.drivers.update_one({"_id": lease}, {"$setOnInsert": {"until": _LONG_AGO}}, upsert=True)
            query = {"_id": lease, "$or": [{"token": token}, _EXPIRED]}
            return db.drivers.update_one(query, update).matched_count == 1

        return self._connection.write(acquire)

    def renew_driver(self, experiment: str, token: str, status: DriverStatus, seconds: float) -> bool:
        query = {"_id": key(experiment, "driver"), "token": token}
        update = extension(seconds, status=codec.pack(status))
        return self._connection.write(lambda db: db.drivers.update_one(query, update)).matched_count == 1

    def release_driver(self, experiment: str, token: str, note: str = "") -> None:
        """`note` says why there is no driver, until the next one starts."""
        query = {"_id": key(experiment, "driver"), "token": token}
        status = codec.pack(DriverStatus("", 0, note, live=False))
        update = {"$set": {"until": _LONG_AGO, "token": None, "status": status}}
        self._connection.write(lambda db: db.drivers.update_one(query, update))

    def driver(self, experiment: str) -> DriverStatus | None:
        """The last driver's status; `live` says whether its lease holds."""
        steps: list[Document] = [
            {"$match": {"_id": key(experiment, "driver"), "status": {"$exists": True}}},
            {"$set": {"current": CURRENT["$expr"]}},
        ]
        for found in self._connection.read(lambda db: list(db.drivers.aggregate(steps))):
            status = codec.decode(DriverStatus, found["status"])
            return dataclasses.replace(status, live=status.live and found["current"])
        return None

    def touch_client(self, seconds: float) -> None:
        """Keep a broker that was started on demand from leaving for this long."""
        update = extension(seconds)
        self._connection.write(lambda db: db.clients.update_one({"_id": "any"}, update, upsert=True))

    def has_client(self) -> bool:
        return self._connection.read(lambda db: db.clients.find_one(CURRENT)) is not None
