"""Which of a folder's files belong in a code snapshot."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from hpod.client.snapshot.ignoring import Rules
from hpod.client.snapshot.own_files import OwnFiles
from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import InputError
from hpod.model.units import format_size
from hpod.store.address import PREFIXES

LARGEST_FILE_BYTES = 10 << 20
_MOST_FILES = 20_000
_MOST_BYTES = 512 << 20
_MOST_LINKED_FILES = 1000
# Nobody misses these, so they are not mentioned.
_CLUTTER = {
    *(".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints", ".DS_Store", ".idea", ".vscode"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache"),
}
_OWN_OUTPUT = "hpod's output"


class FileSelection:
    def __init__(
        self, root: Path, links: Collection[str], own_folders: Collection[Path], written: OwnFiles
    ) -> None:
        self.files: dict[str, Path] = {}
        self.folders: dict[str, Path] = {}
        #: The top-most paths, each with the reason.
        self.left_out: dict[str, str] = {}
        self.size = 0
        self._root = root
        self._links = links
        self._own_folders = own_folders
        self._written = written
        self._visit(root, Rules.at(root), (root,))

    def _visit(self, folder: Path, rules: Rules, above: tuple[Path, ...]) -> None:
        for path in sorted(folder.iterdir()):
            if path.name in _CLUTTER:
                continue
            name = path.relative_to(self._root).as_posix()
            try:
                status = path.stat()
            except OSError:
                self.left_out[name] = "unreadable"
                continue
            if reason := self._reason(name, path, status, rules, above):
                self.left_out[name] = reason
            elif stat.S_ISDIR(status.st_mode):
                self.folders[name] = path
                self._visit(path, rules.inside(path), (*above, path.resolve()))
            else:
                self.files[name] = path
                self.size += status.st_size
                self._check_size()

    def _reason(
        self, name: str, path: Path, status: os.stat_result, rules: Rules, above: tuple[Path, ...]
    ) -> str | None:
        is_folder = stat.S_ISDIR(status.st_mode)
        if not os.access(path, os.R_OK | (os.X_OK if is_folder else 0)):
            return "unreadable"
        if is_folder:
            if (path / OUTPUT_MARK).exists() or path.resolve() in self._own_folders:
                return _OWN_OUTPUT
            if (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists():
                return "a virtual environment"
            if any(each.is_relative_to(path.resolve()) for each in above):
                return "a link back to its own folder"
        elif not stat.S_ISREG(status.st_mode):
            return "not a plain file"
        elif self._written.holds(path, status):
            return _OWN_OUTPUT
        elif path.name == ".env" or path.name.startswith(".env."):
            return "may hold secrets"
        elif status.st_size > LARGEST_FILE_BYTES:
            return f"over {format_size(LARGEST_FILE_BYTES)}"
        if rules.ignores(path, is_folder):
            return "ignored"
        if name in self._links and is_folder and (path.is_symlink() or _is_bulky(path)):
            return "linked"
        return "an invite" if not is_folder and _is_invite(path, status) else None

    def _check_size(self) -> None:
        if len(self.files) > _MOST_FILES or self.size > _MOST_BYTES:
            top = next(reversed(self.files)).partition("/")[0]
            raise InputError(
                f"{self._root} is too large to send as code: it holds over {_MOST_FILES} files or "
                f"{format_size(_MOST_BYTES)}, reached in {top}. Name data in `link` or in a .hpodignore "
                "file, or set `code` to a smaller folder."
            )


def _sizes(folder: Path) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        yield from (os.lstat(os.path.join(parent, name)).st_size for name in names)


def _is_bulky(folder: Path) -> bool:
    total = 0
    for number, size in enumerate(_sizes(folder)):
        total += size
        if number >= _MOST_LINKED_FILES or total > LARGEST_FILE_BYTES:
            return True
    return False


def _is_invite(path: Path, status: os.stat_result) -> bool:
    if status.st_size > 8192 or path.suffix == ".py":
        return False
    return path.read_text("utf-8-sig", "replace").lstrip().startswith(PREFIXES)
