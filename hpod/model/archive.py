"""Folders as tar streams, for code snapshots, checkpoints and kept files."""

from __future__ import annotations

import os
import shutil
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from hpod.model.errors import HpodError

_PIECE_BYTES = 1 << 20

#: A folder that holds this file was written by hpod, and is left out of code snapshots.
OUTPUT_MARK = ".hpod-output"


@dataclass(frozen=True)
class Link:
    """A symbolic link to something else in the archive."""

    target: str


@dataclass(frozen=True)
class Dated:
    """A file that keeps its time, by which programs find their newest checkpoint."""

    path: Path


Source = Path | bytes | Link | Dated


def inner_target(link: Path, folder: Path) -> str | None:
    """What a link points at, relative to the link, if that is inside `folder`."""
    target = Path(os.path.realpath(link))
    if not target.is_relative_to(folder.resolve()):
        return None
    return os.path.relpath(target, link.parent.resolve())


def files_under(folder: Path) -> list[tuple[str, Source]]:
    """A link that leads out of the folder stands for what it points at."""
    return list(_entries(folder, "", (folder.resolve(),)))


def _entries(folder: Path, prefix: str, roots: tuple[Path, ...]) -> Iterator[tuple[str, Source]]:
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        is_link = path.is_symlink()
        if is_link and (target := inner_target(path, roots[-1])) is not None:
            yield name, Link(target)
        elif path.is_file():
            yield name, Dated(path)
        elif path.is_dir() and not (is_link and any(each.is_relative_to(path.resolve()) for each in roots)):
            yield name, path
            yield from _entries(path, f"{name}/", (*roots, path.resolve()) if is_link else roots)


def copy_folder(source: Path, target: Path, copy_file: Callable[[Path, Path], object] = shutil.copy2) -> None:
    """As a trip through an archive would."""
    target.mkdir(parents=True, exist_ok=True)
    for name, entry in files_under(source):
        if isinstance(entry, Link):
            (target / name).symlink_to(entry.target)
        elif isinstance(entry, Dated):
            copy_file(entry.path, target / name)
        else:
            (target / name).mkdir(exist_ok=True)


def stream(files: Iterable[tuple[str, Source]]) -> Iterator[bytes]:
    """A tar archive in pieces. It holds no owners, and times only of `Dated` files."""
    for name, source in files:
        entry = tarfile.TarInfo(name)
        pieces: Iterable[bytes] = []
        if isinstance(source, Dated):
            source = source.path
            entry.mtime = source.stat().st_mtime
        if isinstance(source, bytes):
            entry.size = len(source)
            pieces = [source]
        elif isinstance(source, Link):
            entry.type = tarfile.SYMTYPE
            entry.linkname = source.target
        elif source.is_dir():
            entry.type = tarfile.DIRTYPE
            entry.mode = 0o755
        else:
            status = source.stat()
            entry.size = status.st_size
            entry.mode = 0o755 if status.st_mode & 0o100 else 0o644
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
    """Only plain files, folders and links between them are written, and only inside `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    links = []
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 16) as archive:
            for entry in archive:
                name = PurePosixPath(entry.name)
                if name.is_absolute() or ".." in name.parts:
                    raise _refusal(entry)
                if entry.issym():
                    links.append(entry)
                elif entry.isdir():
                    (folder / name).mkdir(parents=True, exist_ok=True)
                elif entry.isfile() and (content := archive.extractfile(entry)):
                    _write(entry, content, folder / name)
                else:
                    raise _refusal(entry)
    except tarfile.TarError as error:
        raise HpodError(f"The archive is damaged: {error}.") from None
    _link(links, folder)


def _refusal(entry: tarfile.TarInfo) -> HpodError:
    return HpodError(f"The archive holds {entry.name!r}, which is no plain file inside it.")


def _write(entry: tarfile.TarInfo, content: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file, 1 << 16)
    if entry.mode & 0o100:
        path.chmod(0o755)
    if entry.mtime:
        os.utime(path, (entry.mtime, entry.mtime))


def _link(links: list[tarfile.TarInfo], folder: Path) -> None:
    """Links come last, so that nothing is written through one."""
    names = {PurePosixPath(each.name) for each in links}
    for entry in links:
        name = PurePosixPath(entry.name)
        target = PurePosixPath(os.path.normpath(name.parent / entry.linkname))
        # Where no link lies on the way and `..` comes only in front, the names alone say where it leads.
        is_direct = entry.linkname == os.path.normpath(entry.linkname) and names.isdisjoint(name.parents)
        if not is_direct or target.is_absolute() or ".." in target.parts:
            raise _refusal(entry)
    for entry in links:
        (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
        (folder / entry.name).symlink_to(entry.linkname)
