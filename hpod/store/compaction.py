"""Compacting the journal: a stretch of old rounds is merged into its last, and the rest become stubs.

A stub is an id alone. It stays because it is the fence: a driver that wakes after any length of time must
still find its next round taken. A merged round has the last version of each trial and memory, which is what
a backup folds, and no events, which every plug-in has heard.

Two drivers may compact at once, so a merged round is never changed again, and rounds become stubs only after
a merged round holds them.
"""

from __future__ import annotations

import dataclasses

import msgspec

from hpod.model.messages import Verdict
from hpod.store.blobs import Bucket
from hpod.store.connection import Connection, Db, Document
from hpod.store.keys import key, under

_MOST_ROUNDS = 2000
_MOST_BYTES = 8 << 20
_WHOLE = {"body": {"$exists": True}, "merged": {"$exists": False}}


class _Round(msgspec.Struct):
    """A `Round` whose large parts stay encoded."""

    number: int
    time: float
    standing: msgspec.Raw
    observed: dict[str, list[str]] = {}
    trials: list[msgspec.Raw] = []
    work: list[msgspec.Raw] = []
    verdicts: list[Verdict] = []
    deletions: list[msgspec.Raw] = []
    memories: dict[str, msgspec.Raw] = {}


class _Numbered(msgspec.Struct):
    number: int


_read_round = msgspec.msgpack.Decoder(_Round).decode
_read_trial = msgspec.msgpack.Decoder(_Numbered).decode


class Compactor:
    def __init__(self, connection: Connection, blobs: Bucket, experiment: str) -> None:
        self._connection = connection
        self._blobs = blobs
        self._experiment = experiment
        self._next: int | None = None

    def compact(self, last: int, least: int) -> bool:
        """One stretch that ends by round `last`, which must be published and not the newest.

        False if fewer than `least` rounds are waiting, or a backup is being taken.
        """
        if self._next is None:
            self._next = self._finish_last_stretch()
        # A backup that begins after this check cuts the journal after `last`, and so gets the merged round.
        if last - self._next + 1 < least or self._blobs.is_held():
            return False
        first = self._next
        stretch = self._connection.read(lambda db: self._stretch(db, first, last))
        if not stretch:
            return False
        if len(stretch) > 1:
            self._merge(first, stretch)
        self._next = _number(stretch[-1]) + 1
        return True

    def _finish_last_stretch(self) -> int:
        query = under(self._experiment) | {"merged": {"$exists": True}}
        found = self._connection.read(lambda db: db.rounds.find_one(query, {"merged": 1}, sort=[("_id", -1)]))
        if found is None:
            return 0
        self._make_stubs(found["merged"], _number(found))
        return _number(found) + 1

    def _stretch(self, db: Db, first: int, last: int) -> list[Document]:
        """A round that is not whole is a stretch of its own: it has spilled, or a rival has been here."""
        bounds = {"$gte": key(self._experiment, first), "$lte": key(self._experiment, last)}
        stretch: list[Document] = []
        size = 0
        with db.rounds.find({"_id": bounds}, sort=[("_id", 1)], limit=_MOST_ROUNDS) as documents:
            for document in documents:
                size += len(document.get("body", b""))
                if "body" not in document or "merged" in document or size > _MOST_BYTES:
                    return stretch or [document]
                stretch.append(document)
        return stretch

    def _merge(self, first: int, stretch: list[Document]) -> None:
        body = msgspec.msgpack.encode(_merged([_read_round(each["body"]) for each in stretch]))
        query = {"_id": stretch[-1]["_id"], **_WHOLE}
        change = {"$set": {"body": body, "merged": first}}
        self._connection.write(lambda db: db.rounds.update_one(query, change))
        # Read back, since the write's count is 0 both for a rival's merge and for a repeat of this one.
        ours = {"_id": stretch[-1]["_id"], "merged": first}
        if self._connection.read(lambda db: db.rounds.find_one(ours, {"_id": 1})):
            self._make_stubs(first, _number(stretch[-1]))

    def _make_stubs(self, first: int, merged: int) -> None:
        bounds = {"$gte": key(self._experiment, first), "$lt": key(self._experiment, merged)}
        emptied = {"$unset": dict.fromkeys(("body", "standing", "token", "repeats"), "")}
        self._connection.write(lambda db: db.rounds.update_many({"_id": bounds, **_WHOLE}, emptied))


def _number(document: Document) -> int:
    return int(document["_id"].rpartition(":")[2])


def _merged(rounds: list[_Round]) -> _Round:
    merged = _Round(rounds[-1].number, rounds[-1].time, rounds[-1].standing)
    trials: dict[int, msgspec.Raw] = {}
    verdicts: dict[tuple[int, int], Verdict] = {}
    for round in rounds:
        for queue, ids in round.observed.items():
            merged.observed.setdefault(queue, []).extend(ids)
        trials.update((_read_trial(each).number, each) for each in round.trials)
        merged.work += round.work
        merged.deletions += round.deletions
        merged.memories |= round.memories
        for verdict in round.verdicts:
            ticket = (verdict.trial, verdict.ticket)
            earlier = verdicts.get(ticket, verdict)
            verdicts[ticket] = dataclasses.replace(
                verdict,
                cleared=max(earlier.cleared, verdict.cleared),
                halt=verdict.halt or earlier.halt,
                hurry=verdict.hurry or earlier.hurry,
            )
    merged.trials = list(trials.values())
    merged.verdicts = list(verdicts.values())
    return merged
