"""The column index of each large experiment. It is a copy of the trial documents, and is not backed up."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pymongo import errors

from hpod.model import codec
from hpod.model.columns import ColumnIndex, Fact, Segment
from hpod.model.errors import BrokerAwayError, BrokerError
from hpod.store.connection import Connection, Db
from hpod.store.keys import key, under

_DOCUMENT_BYTES = 12 << 20  # MongoDB takes 16 MiB
_INDEX = "index"  # it sorts after the segments, whose ids go on with a round's number


@dataclass(frozen=True)
class _Column:
    params: list[Any]  # in a field of this name the codec keeps tuples apart from lists


class Columns:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def index(self, experiment: str) -> ColumnIndex | None:
        try:
            found = self._connection.read(lambda db: db.columns.find_one({"_id": key(experiment, _INDEX)}))
        except BrokerAwayError:
            raise
        except BrokerError:  # the invites of an older broker have no right to this collection
            return None
        return codec.decode(ColumnIndex, found["body"]) if found else None

    def read(self, segments: Sequence[Segment], fact: Fact) -> dict[str, list[Any]]:
        """By the segment's id. A column is absent if it was too large, or if the index was made anew."""
        name = _name(fact)
        query = {"_id": {"$in": [key(each.id, name) for each in segments]}}
        found = self._connection.read(lambda db: list(db.columns.find(query, batch_size=len(segments))))
        return {each["_id"].rpartition(":")[0]: codec.unpack(each["body"])["params"] for each in found}

    def add(self, experiment: str, round: int, columns: Mapping[Fact, list[Any]]) -> str:
        """Store a segment for the index of that round, and return its id."""
        segment = key(experiment, round, secrets.token_hex(4))
        bodies = {key(segment, _name(fact)): codec.pack(_Column(each)) for fact, each in columns.items()}
        documents = [
            {"_id": name, "body": body} for name, body in bodies.items() if len(body) <= _DOCUMENT_BYTES
        ]
        self._connection.insert("columns", documents)
        return segment

    def publish(self, experiment: str, index: ColumnIndex, replaced: ColumnIndex | None) -> None:
        """Unless another service has replaced that one first. Segments that it has dropped are removed."""
        body = codec.pack(index)
        if len(body) > _DOCUMENT_BYTES:  # its trials have a vast number of names, so it gives up on them
            index = ColumnIndex(index.round, (), ())
            body = codec.pack(index)
        unchanged = {"_id": key(experiment, _INDEX), "round": replaced.round if replaced else None}

        def replace(db: Db) -> None:
            try:
                db.columns.replace_one(unchanged, {"round": index.round, "body": body}, upsert=True)
            except errors.DuplicateKeyError:
                return
            oldest = (
                index.segments[0].id.rpartition(":")[0]
                if index.segments
                else key(experiment, index.round + 1)
            )
            db.columns.delete_many({"_id": under(experiment)["_id"] | {"$lt": oldest}})

        self._connection.write(replace)

    def remove(self, experiment: str) -> None:
        self._connection.write(lambda db: db.columns.delete_many(under(experiment)))

    def experiments(self) -> set[str]:
        """Those that have anything here."""
        found: set[str] = set()

        def following(db: Db) -> str | None:
            query = {"_id": {"$gt": max(found) + ";" if found else ""}}
            document = db.columns.find_one(query, {"_id": 1}, sort=[("_id", 1)])
            return document["_id"].partition(":")[0] if document else None

        while experiment := self._connection.read(following):
            found.add(experiment)
        return found


def _name(fact: Fact) -> str:
    """Users' text stays out of ids and queries."""
    return hashlib.sha256(codec.pack(fact)).hexdigest()[:24]
