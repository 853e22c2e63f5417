"""Folders as tar streams, for code snapshots, checkpoints and kept files."""

from __future__ import annotations

import shutil
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from hpod.model.errors import HpodError

_PIECE_BYTES = 1 << 20

#: A folder that holds this file was written by hpod, and is left out of code snapshots.
OUTPUT_MARK = ".hpod-output"


def files_under(folder: Path) -> list[tuple[str, Path]]:
    return [
        (path.relative_to(folder).as_posix(), path)
        for path in sorted(folder.rglob("*"))
        if path.is_file() or path.is_dir()
    ]


def stream(files: Iterable[tuple[str, Path | bytes]]) -> Iterator[bytes]:
    """A tar archive in pieces. It holds no times or owners, so the same files give the same bytes."""
    for name, source in files:
        entry = tarfile.TarInfo(name)
        if isinstance(source, bytes):
            entry.size = len(source)
            pieces: Iterable[bytes] = [source]
        elif source.is_dir():
            entry.type, entry.mode, pieces = tarfile.DIRTYPE, 0o755, []
        else:
            status = source.stat()
            entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            pieces = _read(source, entry.size)
        yield entry.tobuf(tarfile.PAX_FORMAT)
        yield from pieces
        yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _read(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while size:
            piece = file.read(min(size, _PIECE_BYTES))
            if not piece:
                raise HpodError(f"{path} shrank while it was being read. Try again.")
            size -= len(piece)
            yield piece


def extract(source: IO[bytes], folder: Path) -> None:
    """Only plain files and folders are written, and only inside `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 16) as archive:
            for entry in archive:
                name = PurePosixPath(entry.name)
                if name.is_absolute() or ".." in name.parts or not (entry.isfile() or entry.isdir()):
                    raise HpodError(f"The archive holds {entry.name!r}, which is no plain file inside it.")
                path = folder / name
                (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
                if content := archive.extractfile(entry):
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file, 1 << 16)
                    if entry.mode & 0o100:
                        path.chmod(0o755)
    except tarfile.TarError as error:
        raise HpodError(f"The archive is damaged: {error}.") from None
