"""Experiments and their revisions."""

from __future__ import annotations

import dataclasses
import re

from pymongo import errors

from hpod.model import codec
from hpod.model.errors import BrokerError, HpodError
from hpod.model.experiment import Experiment, Revision, Standing
from hpod.store import revisions
from hpod.store.bell import EXPERIMENTS, Bell, news_topic
from hpod.store.blobs import Bucket
from hpod.store.connection import Connection, Db, Document
from hpod.store.keys import key, under
from hpod.store.schema import OF_EXPERIMENTS

_NOT_DELETED = {"deleted": None}


class Experiments:
    def __init__(self, connection: Connection, bell: Bell, blobs: Bucket) -> None:
        self._connection = connection
        self._bell = bell
        self._blobs = blobs

    def create(self, experiment: Experiment) -> bool:
        """Make it visible, after its first revision is stored. False if the name is taken."""
        fields = codec.unpack(codec.pack(experiment))
        document = {"_id": fields.pop("id"), **fields, "round": -1, "needs_driver": True}

        def insert(db: Db) -> bool:
            try:
                db.experiments.insert_one(document)
            except errors.DuplicateKeyError:
                return db.experiments.find_one({"_id": experiment.id}) is not None
            return True

        created = self._connection.write(insert)
        self._bell.ring([EXPERIMENTS])
        return created

    def by_id(self, experiment: str) -> Experiment | None:
        return next(iter(self._find({"_id": experiment})), None)

    def by_name(self, name: str) -> Experiment | None:
        return next(iter(self._find({"name": name})), None)

    def all(self) -> list[Experiment]:
        """Oldest first."""
        return self._find({})

    def named_like(self, family: str) -> list[Experiment]:
        """Those called `family`, or that with a number."""
        return self._find({"name": {"$regex": f"^{re.escape(family)}(-[0-9]+)?$"}})

    def needing_driver(self) -> list[Experiment]:
        return self._find({"needs_driver": True})

    def _find(self, query: Document) -> list[Experiment]:
        found = self._connection.read(lambda db: list(db.experiments.find(query | _NOT_DELETED)))
        experiments = [codec.structure(Experiment, each | {"id": each["_id"]}) for each in found]
        return sorted(experiments, key=lambda each: each.created)

    def publish(self, experiment: Experiment, round_number: int, standing: Standing) -> None:
        fields = dataclasses.asdict(experiment)
        update = {name: fields[name] for name in ("pool", "priority")} | {
            "round": round_number,
            "state": standing.state.value,
            "revision": standing.revision,
            "benched": list(standing.benched),
            "needs_driver": standing.needs_driver,
        }
        query = {"_id": experiment.id, "round": {"$lte": round_number}, **_NOT_DELETED}
        self._connection.write(lambda db: db.experiments.update_one(query, {"$set": update}))
        self._bell.ring([EXPERIMENTS, news_topic(experiment.id)])

    def add_revision(self, experiment: str, revision: Revision) -> bool:
        """False if somebody else stored a revision with that number first."""
        document = {"_id": key(experiment, revision.number), "body": revisions.encode(revision)}
        if len(document["body"]) > 15 << 20:
            raise HpodError(
                "The experiment's settings take more than 15 MiB. Move large constants to a file."
            )
        self._connection.insert("revisions", [document])
        stored = self._connection.read(lambda db: db.revisions.find_one({"_id": document["_id"]}))
        return stored == document

    def revision(self, experiment: str, number: int) -> Revision:
        found = self._connection.read(lambda db: db.revisions.find_one({"_id": key(experiment, number)}))
        if found is None:
            raise HpodError("The experiment was deleted.")
        return revisions.decode(found["body"])

    def revision_count(self, experiment: str) -> int:
        return self._connection.read(lambda db: db.revisions.count_documents(under(experiment)))

    def delete(self, experiment: str) -> list[str]:
        """Leave a tombstone and remove the data. Returns what could not be removed."""
        tombstone: list[Document] = [
            {"$set": {"deleted": {"$ifNull": ["$deleted", "$$NOW"]}, "needs_driver": False}},
            {"$project": {"deleted": 1, "needs_driver": 1}},
        ]
        self._connection.write(
            lambda db: db.experiments.update_one({"_id": experiment}, tombstone, upsert=True)
        )
        self._bell.ring([EXPERIMENTS, experiment, news_topic(experiment)])
        return self.sweep(experiment)

    def tombstones(self, within_s: float) -> list[str]:
        """Experiments deleted so recently that a stale process may still write to them."""
        recent = {"$gt": ["$deleted", {"$subtract": ["$$NOW", int(within_s * 1000)]}]}
        query = {"deleted": {"$ne": None}, "$expr": recent}
        # Not by `distinct`, in which the server's clock is not available.
        return self._connection.read(lambda db: [each["_id"] for each in db.experiments.find(query)])

    def is_deleted(self, experiment: str) -> bool:
        query = {"_id": experiment, "deleted": {"$ne": None}}
        return self._connection.read(lambda db: db.experiments.find_one(query)) is not None

    def sweep(self, experiment: str) -> list[str]:
        problems = []
        for blob_id in self._blobs.ids(experiment):
            try:
                self._blobs.purge(blob_id)
            except BrokerError:
                raise
            except HpodError as error:
                problems.append(str(error))
        for name in OF_EXPERIMENTS:
            self._empty(name, experiment)
        return problems

    def _empty(self, collection: str, experiment: str) -> None:
        # In slices, so that no single operation outlasts the connection's timeout.
        def slice_removed(db: Db) -> bool:
            bounds = under(experiment)["_id"]
            edge = db[collection].find_one({"_id": bounds}, {"_id": 1}, sort=[("_id", 1)], skip=20_000)
            db[collection].delete_many({"_id": bounds | {"$lt": edge["_id"]} if edge else bounds})
            return edge is not None

        while self._connection.write(slice_removed):
            pass
