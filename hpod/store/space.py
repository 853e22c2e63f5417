"""The space that a MongoDB of hpod's own takes on its disk. It needs the owner's rights."""

from __future__ import annotations

from dataclasses import dataclass

from hpod.store.connection import Connection, Db
from hpod.store.schema import OF_EXPERIMENTS

# The rest are small. These are read only by experiment, so nobody meets a document that belongs to none.
_LARGE = {*OF_EXPERIMENTS, "slices", "columns"}
_FILLER = {"_id": "~:filler"}


@dataclass(frozen=True)
class CollectionSpace:
    """With its indexes, as of the last flush."""

    name: str
    used: int
    free: int  # inside its files


def data_bytes(connection: Connection) -> int:
    """Of all documents, before compression. It follows each write at once, and costs little to ask."""
    return int(connection.read(lambda db: db.command("dbStats"))["dataSize"])


def flush(connection: Connection) -> None:
    """Bring the data files up to date. Only then does MongoDB drop its log, and reuse what was deleted."""
    connection.write(lambda db: db.client.admin.command("fsync"))


def collections(connection: Connection) -> list[CollectionSpace]:
    def measure(db: Db, name: str) -> CollectionSpace:
        stats = db[name].aggregate([{"$collStats": {"storageStats": {}}}]).next()["storageStats"]
        free = stats.get("freeStorageSize", 0)
        for index in stats.get("indexDetails", {}).values():
            free += index.get("block-manager", {}).get("file bytes available for reuse", 0)
        return CollectionSpace(name, stats["totalSize"] - free, free)

    return connection.read(lambda db: [measure(db, name) for name in _LARGE & {*db.list_collection_names()}])


def shrink(connection: Connection, collection: str) -> None:
    """Move its content to the front of its files, and cut them short. Reads and writes go on meanwhile."""
    connection.write(lambda db: db.command("compact", collection, freeSpaceTargetMB=1))
    # A file ends with the records of its last two flushes, which move only if the collection has changed.
    for _ in range(2):
        connection.insert(collection, [_FILLER])
        connection.write(lambda db: db[collection].delete_one(_FILLER))
        flush(connection)
