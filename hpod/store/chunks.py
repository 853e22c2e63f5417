"""One chunk of a blob on its way to or from the broker: whole, or in slices if the link is slow.

The server cuts and joins the slices, so what is stored does not depend on the link. That takes MongoDB 8.0;
with an older one, the chunk travels whole and is waited for longer.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from pymongo import errors

from hpod.model.errors import HpodError
from hpod.store.connection import DUPLICATE_KEY, Connection, Db, Document, is_passing
from hpod.store.keys import key, under
from hpod.store.transfer import Transfer

T = TypeVar("T")


class Chunks:
    def __init__(self, connection: Connection, collection: str) -> None:
        self._connection = connection
        self._collection = collection
        self._can_slice = {"up": True, "down": True}

    def put(self, blob_id: str, number: int, data: bytes, transfer: Transfer) -> None:
        entry = {"_id": key(blob_id, number), "files_id": blob_id, "n": number}
        before = transfer.moved
        slices: list[str] = []
        start = 0

        def send_next(db: Db) -> int:
            """The size is chosen anew at each try, since a timeout lowers it."""
            pace = self._connection.up
            size = pace.fit(db, len(data) - start)
            if size < len(data) and self._can_slice["up"]:
                # A slice that timed out may land later, so the id says what it holds.
                slice_id = key(blob_id, number, start, size)
                with self._trying_slices("up"), pace.moving(size):
                    if not start:
                        self._join(db, [], entry, 0)  # find out at once if it cannot be done
                    _insert(db, "slices", {"_id": slice_id, "data": data[start : start + size]})
                    slices.append(slice_id)
                    return start + size
            slices.clear()
            with pace.moving(len(data)):
                _insert(db, self._collection, entry | {"data": data})
            return len(data)

        def join(db: Db) -> bool:
            self._join(db, slices, entry, len(data))
            db.slices.delete_many(under(blob_id, number))
            return db[self._collection].find_one({"_id": entry["_id"]}, {"_id": 1}) is not None

        while start < len(data):
            start = transfer.step(lambda: self._connection.write(send_next))
            transfer.moved = before + start
        if slices and not transfer.step(lambda: self._connection.write(join)):
            raise HpodError(f"Parts of {entry['_id']} were deleted while it was being stored.")

    def _join(self, db: Db, slices: list[str], entry: Document, size: int) -> None:
        text = {"$reduce": {"input": "$parts", "initialValue": "", "in": {"$concat": ["$$value", "$$this"]}}}
        fields = {name: {"$literal": value} for name, value in entry.items()}
        steps: list[Document] = [
            {"$match": {"_id": {"$in": slices}}},
            {"$sort": {"_id": 1}},
            {"$group": {"_id": None, "parts": {"$push": _as_hex("$data")}}},
            {"$replaceWith": fields | {"data": _as_bytes(text)}},
            {"$match": {"$expr": {"$eq": [{"$binarySize": "$data"}, size]}}},
            # Workers may insert but not update, and `fail` is the one choice that needs no more.
            {"$merge": {"into": self._collection, "whenMatched": "fail"}},
        ]
        try:
            db.slices.aggregate(steps)
        except errors.OperationFailure as error:
            if error.code != DUPLICATE_KEY:
                raise

    def get(self, blob_id: str, number: int, size: int, transfer: Transfer) -> bytes:
        query = {"_id": key(blob_id, number)}
        before = transfer.moved
        start = 0

        def fetch_next(db: Db) -> bytes | None:
            pace = self._connection.down
            wanted = pace.fit(db, size - start)
            if wanted < size and self._can_slice["down"]:
                part = _as_bytes({"$substrBytes": [_as_hex("$data"), 2 * start, 2 * wanted]})
                with self._trying_slices("down"), pace.moving(wanted):
                    found = db[self._collection].find_one(query, {"data": part})
                    return bytes(found["data"]) if found else None
            with pace.moving(size):
                found = db[self._collection].find_one(query)
            return bytes(found["data"][start:]) if found else None

        parts: list[bytes] = []
        while start < size:
            part = transfer.step(lambda: self._connection.read(fetch_next))
            if part is None:
                raise HpodError(f"The broker no longer holds {query['_id']}.")
            if not part:  # it is too short, which the checksum shows
                break
            parts.append(part)
            start += len(part)
            transfer.moved = before + start
        return b"".join(parts)

    def unfinished(self, experiment: str) -> set[str]:
        """The blobs of which slices were left behind."""
        ids = self._on_slices(lambda db: db.slices.distinct("_id", under(experiment)))
        return {each.rsplit(":", 3)[0] for each in ids or ()}

    def discard_slices(self, blob_id: str) -> None:
        self._on_slices(lambda db: db.slices.delete_many(under(blob_id)))

    def _on_slices(self, operation: Callable[[Db], T]) -> T | None:
        def tried(db: Db) -> T | None:
            with self._trying_slices("up"):
                return operation(db)
            return None

        return self._connection.write(tried)

    @contextlib.contextmanager
    def _trying_slices(self, direction: str) -> Iterator[None]:
        """An older server lacks the operators, and an older broker gives workers no right to slices."""
        try:
            yield
        except errors.OperationFailure as error:
            if is_passing(error):
                raise
            self._can_slice[direction] = False


def _insert(db: Db, collection: str, document: Document) -> None:
    with contextlib.suppress(errors.DuplicateKeyError):
        db[collection].insert_one(document)


def _as_hex(value: object) -> Document:
    return {"$convert": {"input": value, "to": "string", "format": "hex"}}


def _as_bytes(text: object) -> Document:
    return {"$convert": {"input": text, "to": {"type": "binData", "subtype": 0}, "format": "hex"}}
