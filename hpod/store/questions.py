"""Questions from running trials to the script that submitted them. They are written onto the work message."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from hpod.store.bell import Bell
from hpod.store.connection import Connection, Document
from hpod.store.keys import under


def question_topic(experiment: str) -> str:
    """Rung about a work message that has a new question."""
    return f"questions:{experiment}"


@dataclass(frozen=True)
class Question:
    work: str
    trial: int
    number: int  # counts the questions of one attempt
    supervisor: str
    body: bytes


@dataclass(frozen=True)
class Reply:
    body: bytes | None  # None: not yet
    signs_of_life: int  # rises while the script is there


class Questions:
    """Every write can be repeated: one that comes late finds a higher number, and changes nothing."""

    def __init__(self, connection: Connection, bell: Bell) -> None:
        self._connection = connection
        self._bell = bell

    def ask(self, experiment: str, work: str, number: int, body: bytes) -> None:
        query = {"_id": work, "asked": {"$not": {"$gte": number}}}
        update = {"$set": {"asked": number, "question": body}, "$unset": {"answer": ""}}
        self._connection.write(lambda db: db.work.update_one(query, update))
        self._bell.ring([question_topic(experiment)], work)

    def unanswered(self, experiment: str, work: str | None = None) -> list[Question]:
        query: Document = {"question": {"$exists": True}, **({"_id": work} if work else under(experiment))}
        fields = ["order", "asked", "owner", "question"]
        found = self._connection.read(lambda db: list(db.work.find(query, fields)))
        return [
            Question(each["_id"], each["order"], each["asked"], each.get("owner", ""), each["question"])
            for each in found
        ]

    def keep_waiting(self, questions: Collection[Question]) -> None:
        query = {"_id": {"$in": [each.work for each in questions]}}
        if questions:
            self._connection.write(lambda db: db.work.update_many(query, {"$inc": {"signs_of_life": 1}}))

    def answer(self, question: Question, body: bytes) -> None:
        query = {"_id": question.work, "asked": question.number}
        update = {"$set": {"answer": body}, "$unset": {"question": ""}}
        self._connection.write(lambda db: db.work.update_one(query, update))
        self._bell.ring([question.supervisor], "verdict")

    def reply(self, work: str) -> Reply:
        fields = ["answer", "signs_of_life"]
        found = self._connection.read(lambda db: db.work.find_one({"_id": work}, fields), retry=False) or {}
        return Reply(found.get("answer"), found.get("signs_of_life", 0))
