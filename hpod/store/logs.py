"""Attempts' output, in pieces keyed by their offset. A gap between two pieces is output that was cut.

What is still being drawn, such as a progress bar, is kept apart and replaced as it changes.
"""

from __future__ import annotations

from dataclasses import dataclass

from hpod.store.connection import Connection
from hpod.store.keys import key, under
from hpod.store.transfer import Transfer


@dataclass(frozen=True)
class LogPiece:
    experiment: str
    trial: int
    ticket: int
    offset: int
    data: bytes


def _id(experiment: str, trial: int, ticket: int, offset: int) -> str:
    return key(experiment, trial, ticket, f"{offset:016d}")


def _unfinished(ticket: int) -> str:
    return f"unfinished-{ticket}"


class Logs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def append(self, pieces: list[LogPiece], transfer: Transfer | None = None) -> None:
        documents = [
            {"_id": _id(each.experiment, each.trial, each.ticket, each.offset), "data": each.data}
            for each in pieces
        ]
        self._connection.insert("logs", documents, transfer)

    def cut(self, experiment: str, trial: int, ticket: int, start: int, end: int) -> None:
        """Remove the pieces that begin in [start, end)."""
        bounds = {"$gte": _id(experiment, trial, ticket, start), "$lt": _id(experiment, trial, ticket, end)}
        self._connection.write(lambda db: db.logs.delete_many({"_id": bounds}))

    def read(self, experiment: str, trial: int, ticket: int, start: int = 0) -> list[LogPiece]:
        query = under(experiment, trial, ticket)
        query["_id"]["$gte"] = _id(experiment, trial, ticket, start)
        found = self._connection.read(lambda db: list(db.logs.find(query, sort=[("_id", 1)])))
        return [
            LogPiece(experiment, trial, ticket, int(each["_id"].rpartition(":")[2]), each["data"])
            for each in found
        ]

    def set_unfinished(self, experiment: str, trial: int, ticket: int, version: int, data: bytes) -> None:
        """A worker may insert and remove, but not update. So each version is a document of its own."""
        newest = key(experiment, trial, _unfinished(ticket), version)
        if data:
            self._connection.insert("logs", [{"_id": newest, "data": data}])
        older = under(experiment, trial, _unfinished(ticket))["_id"] | {"$lt": newest}
        self._connection.write(lambda db: db.logs.delete_many({"_id": older}))

    def unfinished(self, experiment: str, trial: int, ticket: int) -> bytes:
        query = under(experiment, trial, _unfinished(ticket))
        found = self._connection.read(lambda db: db.logs.find_one(query, sort=[("_id", -1)]))
        return bytes(found["data"]) if found else b""
