"""The queues that drivers observe: results, joins, leaves and users' requests."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from hpod.model import codec
from hpod.model.messages import KINDS, Joined, Left, Message, Queue, Request, Unreadable
from hpod.store.bell import EXPERIMENTS, Bell
from hpod.store.connection import Connection, Db, Document
from hpod.store.keys import key, under

_KIND_NAMES = {kind: name for kinds in KINDS.values() for name, kind in kinds.items()}
_BATCH_BYTES = 4 << 20
_PAGE = 5000


@dataclass(frozen=True)
class Letter:
    """A result, encoded and ready to post."""

    experiment: str
    trial: int
    ticket: int
    sequence: int
    supervisor: str
    kind: str
    body: bytes


@dataclass(frozen=True)
class Depth:
    pending: int
    actioned: int


def kind_of(body: object) -> str:
    return _KIND_NAMES[type(body)]


class Queues:
    def __init__(self, connection: Connection, bell: Bell) -> None:
        self._connection = connection
        self._bell = bell
        self._posted = 0
        self._lock = threading.Lock()

    def post_results(self, letters: Sequence[Letter]) -> None:
        documents = [
            self._envelope(key(each.experiment, each.trial, each.ticket, each.sequence), each.experiment)
            | vars(each)
            for each in letters
        ]
        self._connection.insert(Queue.RESULT.value, documents)
        self._bell.ring({each.experiment for each in letters}, Queue.RESULT.value)

    def post_join(self, experiment: str, supervisor: str, body: Joined) -> None:
        self._post(Queue.WORKER_JOIN, key(experiment, supervisor, body.number), experiment, supervisor, body)

    def post_leave(self, experiment: str, supervisor: str, body: Left) -> None:
        self._post(Queue.WORKER_LEAVE, key(experiment, supervisor, body.number), experiment, supervisor, body)

    def post_request(self, experiment: str, body: Request) -> str:
        message_id = key(experiment, secrets.token_hex(8))
        self._post(Queue.REQUEST, message_id, experiment, "", body)
        self._bell.ring([EXPERIMENTS])
        return message_id

    def _post(self, queue: Queue, message_id: str, experiment: str, supervisor: str, body: object) -> None:
        content = {"supervisor": supervisor, "kind": kind_of(body), "body": codec.pack(body)}
        self._connection.insert(queue.value, [self._envelope(message_id, experiment) | content])
        self._bell.ring([experiment], queue.value)

    def _envelope(self, message_id: str, experiment: str) -> Document:
        # `posted` only orders what is pending. It rises within a process even if the clock is set back.
        with self._lock:
            self._posted = max(self._posted + 1, time.time_ns())
            return {"_id": message_id, "experiment": experiment, "actioned": False, "posted": self._posted}

    def unactioned(self, queue: Queue, experiment: str, limit: int) -> tuple[list[Message], bool]:
        """The oldest pending messages, and whether they are all there are."""
        query = {"experiment": experiment, "actioned": False}
        documents = self._connection.read(
            lambda db: _up_to_size(
                db[queue.value].find(query, sort=[("posted", 1)], limit=limit, batch_size=limit)
            )
        )
        complete = len(documents) < limit and _size(documents) < _BATCH_BYTES
        return [_message(queue, each) for each in documents], complete

    def with_pending_results(self, experiment: str, supervisors: Collection[str]) -> set[str]:
        query = {"experiment": experiment, "actioned": False, "supervisor": {"$in": list(supervisors)}}
        return set(self._connection.read(lambda db: db.result.distinct("supervisor", query)))

    def mark_actioned(self, queue: Queue, ids: Sequence[str]) -> None:
        # An id that is not text comes from a malformed message, and travelled through the journal encoded.
        query = {"_id": {"$in": [_original_id(each) for each in ids]}}
        self._connection.write(lambda db: db[queue.value].update_many(query, {"$set": {"actioned": True}}))

    def is_actioned(self, queue: Queue, message_id: str) -> bool:
        query = {"_id": message_id, "actioned": False}
        return self._connection.read(lambda db: db[queue.value].find_one(query, {"_id": 1})) is None

    def experiments_with_mail(self) -> set[str]:
        found: set[str] = set()
        for queue in KINDS:
            # The range on `experiment` lets the partial index answer.
            query = {"experiment": {"$gt": ""}, "actioned": False}
            found.update(self._distinct_experiments(queue, query))
        return found

    def _distinct_experiments(self, queue: Queue, query: Document) -> list[str]:
        return self._connection.read(lambda db: db[queue.value].distinct("experiment", query))

    def depth(self, queue: Queue, experiment: str) -> Depth:
        pending = self._count(queue, {"experiment": experiment, "actioned": False})
        return Depth(pending, max(0, self._count(queue, under(experiment)) - pending))

    def _count(self, queue: Queue, query: Document) -> int:
        return self._connection.read(lambda db: db[queue.value].count_documents(query))

    def results(self, experiment: str, trial: int, ticket: int, start: int = 0) -> Iterator[Message]:
        """A ticket's messages in order, from sequence number `start`, in bounded memory."""
        bounds = {"$gte": key(experiment, trial, ticket, start), "$lt": key(experiment, trial, ticket) + ";"}
        while page := self._page(bounds):
            yield from (_message(Queue.RESULT, each, codec.decode_trusted) for each in page)
            if len(page) < _PAGE and _size(page) < _BATCH_BYTES:
                return
            bounds = {"$gt": page[-1]["_id"], "$lt": bounds["$lt"]}

    def _page(self, bounds: Document) -> list[Document]:
        def read(db: Db) -> list[Document]:
            # The server would send 16 MiB at a time, of which a page takes a quarter.
            with db.result.find({"_id": bounds}, sort=[("_id", 1)], limit=_PAGE, batch_size=500) as cursor:
                return _up_to_size(cursor)

        return self._connection.read(read)


def _size(documents: Sequence[Document]) -> int:
    return sum(len(body) for each in documents if isinstance(body := each.get("body"), bytes))


def _up_to_size(cursor: Iterator[Document]) -> list[Document]:
    documents = []
    size = 0
    for document in cursor:
        documents.append(document)
        size += _size([document])
        if size >= _BATCH_BYTES:
            break
    return documents


def _message(queue: Queue, document: Document, decode: Callable[..., object] = codec.decode) -> Message:
    message_id = _portable_id(document["_id"])
    place = [document.get(name) for name in ("trial", "ticket", "sequence")] if queue is Queue.RESULT else []
    numbers = [each for each in place if isinstance(each, int)]
    supervisor = document.get("supervisor")
    if len(numbers) != len(place) or not isinstance(supervisor, str):
        return Message(queue, message_id, Unreadable("its address is incomplete"))
    body: object
    if (kind := KINDS[queue].get(str(document.get("kind")))) is None:
        body = Unreadable(f"its kind, {document.get('kind')!r}, is unknown")
    else:
        try:
            body = decode(kind, document.get("body", b""))
        except codec.MalformedError as error:
            body = Unreadable(f"its body is {error}")
    return Message(queue, message_id, body, supervisor, *numbers)


def _portable_id(value: object) -> str:
    if isinstance(value, str) and not value.startswith("{"):
        return value
    from bson import json_util

    return json_util.dumps({"_id": value}, json_options=json_util.CANONICAL_JSON_OPTIONS)


def _original_id(text: str) -> object:
    if not text.startswith("{"):
        return text
    from bson import json_util

    return json_util.loads(text)["_id"]
