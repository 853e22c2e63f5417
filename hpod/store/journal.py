"""The journal of rounds, and the trial documents and memories that are published from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping

from pymongo import ReplaceOne, errors

from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.experiment import Memory, Round, Standing
from hpod.model.messages import Blob
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.store.blobs import Bucket
from hpod.store.connection import Connection, Db, Document, only_duplicates
from hpod.store.keys import key, under

_DOCUMENT_BYTES = 12 << 20  # MongoDB takes 16 MiB
_PAGE = 2000


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A round with its writes encoded, which proves before the commit that they can be published.

    Users' values are only ever inside msgpack bodies, so none can be refused by BSON.
    """

    experiment: str
    round: Round
    trials: list[Document]
    memories: list[Document]


def _queryable(trial: Trial) -> Document:
    """What readers select by. The scores follow `Trial.rank`, and are there only for a single objective."""
    fields: Document = {"state": trial.state.value}
    own = trial.progress.scores
    if len(own) == 1 and trial.feasible and not trial.discarded and trial.state is not TrialState.FAILED:
        name, score = next(iter(own.items()))
        means = trial.spread.means if trial.spread else own
        confirmed = trial.confirming and trial.spread is not None
        fields |= {"handicap": trial.handicap} if trial.handicap else {}
        fields |= {"confirmed": confirmed, "mean": means.get(name, score), "score": score}
    return fields


def _since(experiment: str, round: int) -> Document:
    return {"experiment": experiment, "round": {"$gte": round}}


class Journal:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._spills = Bucket(connection, "spills")

    def prepare(self, experiment: str, round: Round, token: str) -> Prepared:
        def document(name: str | int, value: object) -> Document:
            stamp = {"_id": key(experiment, name), "experiment": experiment, "round": round.number}
            return stamp | self._body(key(experiment, round.number, token, name), codec.pack(value))

        trials = [document(each.number, each) | _queryable(each) for each in round.trials]
        memories = [document(name, memory) for name, memory in round.memories.items()]
        return Prepared(experiment, round, trials, memories)

    def _body(self, spill_id: str, body: bytes) -> Document:
        if len(body) <= _DOCUMENT_BYTES:
            return {"body": body}
        return {"spill": codec.pack(self._spills.put(spill_id, [body]))}

    def _content(self, document: Document) -> bytes:
        if "spill" in document:
            return b"".join(self._spills.pieces(codec.decode(Blob, document["spill"])))
        return bytes(document["body"])

    def commit(self, prepared: Prepared, token: str) -> bool:
        """The only commit point, and the fence. False if another driver has written this round."""
        round_id = key(prepared.experiment, prepared.round.number)
        document = {"_id": round_id, "token": token, "standing": codec.pack(prepared.round.standing)}
        document |= self._body(key(round_id, token), codec.pack(prepared.round))

        def insert(db: Db) -> bool:
            try:
                db.rounds.insert_one(document)
            except errors.DuplicateKeyError:
                # Our own earlier try, whose reply was lost, looks just like a rival. Writing the token
                # again, rather than reading it, also waits until that try is durable.
                mine = {"_id": round_id, "token": token}
                return db.rounds.update_one(mine, {"$inc": {"repeats": 1}}).matched_count == 1
            return True

        return self._connection.write(insert)

    def publish(self, prepared: Prepared) -> None:
        self._replace("trials", prepared.trials)
        self._replace("memories", prepared.memories)

    def _replace(self, collection: str, documents: list[Document]) -> None:
        # Where a later round is there already the filter misses, and the upsert fails as a duplicate.
        writes = [
            ReplaceOne({"_id": each["_id"], "round": {"$lte": each["round"]}}, each, upsert=True)
            for each in documents
        ]

        def replace(db: Db) -> None:
            try:
                db[collection].bulk_write(writes, ordered=False)
            except errors.BulkWriteError as error:
                if not only_duplicates(error):
                    raise

        if writes:
            self._connection.write(replace)

    def last_round(self, experiment: str) -> Round | None:
        found = self._last(experiment, None)
        return codec.decode(Round, self._content(found)) if found else None

    def standing(self, experiment: str) -> tuple[int, Standing]:
        """The newest round's number (-1 before the first) and standing."""
        found = self._last(experiment, {"standing": 1})
        if found is None:
            return -1, Standing()
        return int(found["_id"].rpartition(":")[2]), codec.decode(Standing, found["standing"])

    def _last(self, experiment: str, fields: Document | None) -> Document | None:
        return self._connection.read(
            lambda db: db.rounds.find_one(under(experiment), fields, sort=[("_id", -1)])
        )

    def rounds(self, experiment: str, after: int) -> Iterator[Round]:
        query = {"_id": under(experiment)["_id"] | ({"$gt": key(experiment, after)} if after >= 0 else {})}
        # A compacted round keeps only its id, as the fence. A later round holds its content.
        whole = (each for each in self._scan("rounds", query, 200) if "body" in each or "spill" in each)
        return (codec.decode(Round, self._content(each)) for each in whole)

    def trials(self, experiment: str, numbers: Collection[int] | None = None) -> Iterator[Trial]:
        """In order of number."""
        queries: list[Mapping[str, Document]] = [under(experiment)]
        if numbers is not None:
            ids = [key(experiment, each) for each in sorted(set(numbers)) if each >= 0]
            queries = [{"_id": {"$in": ids[start : start + _PAGE]}} for start in range(0, len(ids), _PAGE)]
        return (self._trial(each) for query in queries for each in self._scan("trials", query, _PAGE))

    def changed_trials(self, experiment: str, since_round: int) -> list[Trial]:
        """Those that `since_round` or a later one wrote."""
        found = self._connection.read(lambda db: list(db.trials.find(_since(experiment, since_round))))
        return sorted(map(self._trial, found), key=lambda each: each.number)

    def changed_numbers(self, experiment: str, since_round: int) -> list[int]:
        return self._numbers(_since(experiment, since_round), [("round", 1)], 0)

    def has_changed(self, experiment: str, since_round: int, trials: int) -> bool:
        """Whether at least that many have."""
        query = _since(experiment, since_round)
        return self._connection.read(lambda db: db.trials.count_documents(query, limit=trials)) == trials

    def rounds_at_rest(self) -> dict[str, int | None]:
        """For each experiment its last round, or None while it needs a driver."""
        fields = {"round": 1, "needs_driver": 1}
        found = self._connection.read(lambda db: list(db.experiments.find({"deleted": None}, fields)))
        return {each["_id"]: None if each["needs_driver"] else each["round"] for each in found}

    def trial_numbers(self, experiment: str, states: Collection[TrialState]) -> list[int]:
        query = under(experiment) | {"state": {"$in": [each.value for each in states]}}
        return self._numbers(query, [("_id", 1)], 0)

    def leading_numbers(self, experiment: str, maximize: bool, limit: int) -> list[int]:
        """The best trials of a single objective. The server scans for them: an index would tax each write."""
        way = -1 if maximize else 1
        order = [("handicap", 1), ("confirmed", -1), ("mean", way), ("score", way), ("_id", 1)]
        return self._numbers(under(experiment) | {"score": {"$exists": True}}, order, limit)

    def _numbers(self, query: Document, order: list[tuple[str, int]], limit: int) -> list[int]:
        found = self._connection.read(
            lambda db: list(db.trials.find(query, {"_id": 1}, sort=order, limit=limit))
        )
        return [int(each["_id"].rpartition(":")[2]) for each in found]

    def _trial(self, document: Document) -> Trial:
        try:
            return codec.decode_trusted(Trial, self._content(document))
        except codec.MalformedError as error:
            raise HpodError(f"The broker's record {document['_id']} is damaged: {error}") from None

    def memories(self, experiment: str) -> dict[str, Memory]:
        return {
            each["_id"].partition(":")[2]: codec.decode(Memory, self._content(each))
            for each in self._scan("memories", under(experiment), _PAGE)
        }

    def _scan(self, collection: str, query: Mapping[str, Document], page_size: int) -> Iterator[Document]:
        def page(bounds: Document) -> list[Document]:
            return self._connection.read(
                lambda db: list(db[collection].find({"_id": bounds}, sort=[("_id", 1)], limit=page_size))
            )

        documents = page(query["_id"])
        yield from documents
        while len(documents) == page_size:
            documents = page(query["_id"] | {"$gt": documents[-1]["_id"]})
            yield from documents
