"""A backup on disk: a line with the data's format, batches of documents in BSON, and a checksum."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import bson
from bson.raw_bson import RawBSONDocument

from hpod.model.errors import InputError
from hpod.store import schema
from hpod.store.connection import Document

_MAGIC = b"hpod backup, format "
_DIGEST_BYTES = 32
_BATCH_BYTES = 4 << 20


class Writer:
    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._digest = hashlib.sha256()
        self._write(b"%s%d\n" % (_MAGIC, schema.FORMAT_VERSION))

    def add(self, collection: str, documents: Iterable[Document]) -> None:
        batch = []
        size = 0
        for document in documents:
            batch.append(RawBSONDocument(bson.encode(document)))
            size += len(batch[-1].raw)
            if size >= _BATCH_BYTES:
                self._write(bson.encode({"collection": collection, "documents": batch}))
                batch = []
                size = 0
        if batch:
            self._write(bson.encode({"collection": collection, "documents": batch}))

    def finish(self) -> None:
        self._output.write(self._digest.digest())

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._output.write(data)


def is_backup(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as source:
        return source.read(len(_MAGIC)) == _MAGIC


def verify(file: Path) -> int:
    """Reads it whole, and returns the format of its data."""
    if not is_backup(file):
        raise InputError(f"{file} is not a backup. `hpod broker backup FILE` makes one.")
    with file.open("rb") as source:
        header = source.readline(100)
        version = re.fullmatch(rb"(\d+)\n", header.removeprefix(_MAGIC))
        if version and int(version[1]) > schema.FORMAT_VERSION:
            raise InputError(
                f"{file} has format {int(version[1])}, but this hpod knows only formats up to "
                f"{schema.FORMAT_VERSION}. Upgrade hpod."
            )
        digest = hashlib.sha256(header)
        end = file.stat().st_size - _DIGEST_BYTES
        while piece := source.read(max(0, min(_BATCH_BYTES, end - source.tell()))):
            digest.update(piece)
        if not version or source.read() != digest.digest():
            raise InputError(f"{file} is damaged or cut short: its checksum differs. Nothing was restored.")
    return int(version[1])


def batches(file: Path) -> Iterator[tuple[str, list[Document]]]:
    """Of a file that was verified."""
    with file.open("rb") as source:
        source.readline()
        end = file.stat().st_size - _DIGEST_BYTES
        records = bson.decode_file_iter(source)
        while source.tell() < end:
            record = next(records)
            yield record["collection"], record["documents"]
