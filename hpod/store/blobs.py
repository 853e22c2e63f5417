"""Large content, streamed and checksummed: in the broker, or at a path or fsspec URL.

The broker's buckets have GridFS's layout. The chunks are written here, not by pymongo's GridFS, because
ids that follow from the file's make each write safe to repeat: an outage delays an upload instead of
restarting it, and the chunks of an abandoned one are a range of ids.
"""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import io
import os
import shutil
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from hpod.model import archive
from hpod.model.errors import HpodError
from hpod.model.messages import Blob
from hpod.store.chunks import Chunks
from hpod.store.connection import Connection
from hpod.store.keys import under
from hpod.store.leases import CURRENT
from hpod.store.transfer import Transfer

#: The prefix of the leases in `meta` with which backups put off deletions.
HOLD = "backup"
_CONDEMNED = {"condemned": True}
_CHUNK_BYTES = 4 << 20  # part of the stored format: readers count the chunks by it
# These have no folders. Asked for one, they make the bucket, which takes rights that users lack.
_OBJECT_STORES = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oss", "oci"})
_BACK_ENDS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}


class Bucket:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._files = f"{name}.files"
        self._chunks = f"{name}.chunks"
        self._link = Chunks(connection, self._chunks)

    def put(
        self, blob_id: str, pieces: Iterable[bytes], to: str | None = None, transfer: Transfer | None = None
    ) -> Blob:
        """Store under an id that is never used for other content. `to` is a folder or URL to use instead."""
        transfer = transfer or Transfer()
        digest = hashlib.sha256()
        size = 0
        url = f"{to.rstrip('/')}/{blob_id.replace(':', '-')}.tar" if to else None
        now = datetime.datetime.now(datetime.timezone.utc)
        entry = {"_id": blob_id, "uploadDate": now, "chunkSize": _CHUNK_BYTES, "metadata": {"url": url}}
        if url:  # first, so that a sweep finds the file even if this process dies while writing it
            transfer.step(lambda: self._connection.insert(self._files, [entry]))
        with _outside(url) if url else contextlib.nullcontext() as file:
            for number, chunk in enumerate(_rechunked(pieces)):
                digest.update(chunk)
                size += len(chunk)
                if file:
                    _write_outside(file, chunk, transfer)
                else:
                    self._link.put(blob_id, number, chunk, transfer)
        if not url:
            transfer.step(lambda: self._connection.insert(self._files, [entry | {"length": size}]))
        return Blob(blob_id, size, digest.hexdigest(), url)

    def pieces(self, blob: Blob, transfer: Transfer | None = None) -> Iterator[bytes]:
        """Raises after the last piece if the content is not what was stored."""
        transfer = transfer or Transfer()
        digest = hashlib.sha256()
        for piece in _read_outside(blob.url, transfer) if blob.url else self._read(blob, transfer):
            digest.update(piece)
            yield piece
        if digest.hexdigest() != blob.sha256:
            raise HpodError(f"The stored archive {blob.url or blob.id} is damaged: its checksum differs.")

    def _read(self, blob: Blob, transfer: Transfer) -> Iterator[bytes]:
        for number, start in enumerate(range(0, blob.size, _CHUNK_BYTES)):
            yield self._link.get(blob.id, number, min(_CHUNK_BYTES, blob.size - start), transfer)

    def extract(self, blob: Blob, folder: Path, transfer: Transfer | None = None) -> None:
        """Unpack into a new folder, which appears only when whole and checked."""
        draft = folder.with_name(f"{folder.name}.{os.getpid()}.part")
        try:
            pieces = self.pieces(blob, transfer)
            archive.extract(io.BufferedReader(_Stream(pieces)), draft)
            for _ in pieces:  # the checksum is compared after the last piece
                pass
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def delete(self, blob_id: str) -> None:
        """Like `purge`, but put off while a backup runs, which may still need the content."""
        entry = {"_id": blob_id}
        mark = {"$set": _CONDEMNED}
        if not (
            self.is_held()
            and self._connection.write(lambda db: db[self._files].update_one(entry, mark)).matched_count
        ):
            self.purge(blob_id)

    def purge_condemned(self) -> None:
        """Carry out the deletions that a backup put off."""
        # Listed first: a backup that begins after the check has no use for what was condemned before it.
        condemned = self._connection.read(lambda db: db[self._files].distinct("_id", _CONDEMNED))
        if condemned and not self.is_held():
            for blob_id in condemned:
                self.purge(blob_id)

    def is_held(self) -> bool:
        query = under(HOLD) | CURRENT
        return self._connection.read(lambda db: db.meta.find_one(query)) is not None

    def purge(self, blob_id: str) -> None:
        """Raises HpodError, and keeps the entry, if the content lies outside and cannot be removed."""
        entry = self._connection.read(lambda db: db[self._files].find_one({"_id": blob_id}))
        if entry and (url := entry["metadata"]["url"]):
            _delete_outside(url, blob_id)
        if entry is None:
            self._link.discard_slices(blob_id)
        self._connection.write(lambda db: db[self._chunks].delete_many(under(blob_id)))
        self._connection.write(lambda db: db[self._files].delete_one({"_id": blob_id}))

    def ids(self, experiment: str) -> set[str]:
        """Of whole and of abandoned uploads."""
        query = under(experiment)
        only_id = {"_id": 1}
        chunks = self._connection.read(lambda db: list(db[self._chunks].find(query, only_id)))
        files = self._connection.read(lambda db: list(db[self._files].find(query, only_id)))
        begun = {each["_id"].rpartition(":")[0] for each in chunks} | self._link.unfinished(experiment)
        return begun | {each["_id"] for each in files}


def _rechunked(pieces: Iterable[bytes]) -> Iterator[bytes]:
    buffer = bytearray()
    for piece in pieces:
        buffer += piece
        while len(buffer) >= _CHUNK_BYTES:
            yield bytes(buffer[:_CHUNK_BYTES])
            del buffer[:_CHUNK_BYTES]
    if buffer:
        yield bytes(buffer)


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


def why_unusable(url: str | None) -> str | None:
    """What this Python lacks for keeping checkpoints there. Nothing is asked of the store itself."""
    if url is None or "://" not in url:
        return None
    protocol = url.partition("://")[0].rpartition("::")[2]
    try:
        import fsspec

        fsspec.get_filesystem_class(protocol)
    except ValueError:
        return f"checkpoint.to begins with {protocol}://, which fsspec does not know"
    except ImportError as error:
        missing = _BACK_ENDS.get(protocol) or getattr(error.__cause__ or error, "name", None) or "fsspec"
        return f"checkpoints at {url} need the package {missing} (pip install {missing})"
    return None


def _file_system(url: str) -> tuple[Any, str]:
    if why := why_unusable(url):
        raise HpodError(f"On {socket.gethostname()}, {why}.")
    import fsspec

    return fsspec.core.url_to_fs(url)  # type: ignore[no-any-return]


def _open(url: str, mode: str) -> IO[bytes]:
    if "://" in url:
        system, path = _file_system(url)
        if mode == "wb" and url.partition("://")[0] not in _OBJECT_STORES:
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
        return system.open(path, mode)  # type: ignore[no-any-return]
    if mode == "wb":
        Path(url).parent.mkdir(parents=True, exist_ok=True)
    return open(url, mode)


@contextlib.contextmanager
def _naming(url: str, doing: str) -> Iterator[None]:
    try:
        yield
    except HpodError:
        raise
    except Exception as error:  # each fsspec back end has errors of its own
        raise HpodError(f"{url} cannot be {doing}: {error}") from None


@contextlib.contextmanager
def _outside(url: str) -> Iterator[IO[bytes]]:
    try:
        with _naming(url, "written"), _open(url, "wb") as file:
            yield file
            if "://" not in url:
                file.flush()
                os.fsync(file.fileno())
    except HpodError:
        with contextlib.suppress(HpodError):
            _remove(url)
        raise


def _write_outside(file: IO[bytes], chunk: bytes, transfer: Transfer) -> None:
    transfer.check()
    file.write(chunk)
    transfer.moved += len(chunk)


def _read_outside(url: str, transfer: Transfer) -> Iterator[bytes]:
    with _naming(url, "read"), _open(url, "rb") as file:
        while piece := file.read(_CHUNK_BYTES):
            transfer.check()
            transfer.moved += len(piece)
            yield piece


def _delete_outside(url: str, blob_id: str) -> None:
    # The URL comes from a worker, which must not be able to have any other file removed.
    if url.endswith(f"/{blob_id.replace(':', '-')}.tar"):
        _remove(url)


def _remove(url: str) -> None:
    with _naming(url, "deleted"), contextlib.suppress(FileNotFoundError):
        if "://" in url:
            system, path = _file_system(url)
            system.rm_file(path)
        else:
            os.remove(url)
