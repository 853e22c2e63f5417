"""Which files are ignored: git is asked, and `.hpodignore` files overrule it."""

from __future__ import annotations

import os
import re
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpod.model.errors import HpodWarning, InputError
from hpod.model.text_files import read_text
from hpod.runtime import git

#: Lines that git's syntax allows, but that name no file that was meant.
_SLIPS = {
    r"!?\./": "Leave out the ./ in front",
    r"\s+[^\s#]": "Remove the spaces in front",
    r"[^\s#].*\s#\s": "Give the comment a line of its own",
    r"[\w.-]+\\\w": "Write / in place of the backslash",
    r'".*"$': "Remove the quotes",
}

#: Patterns, with the folder that they count from.
_Patterns = tuple[tuple[Path, Any], ...]


@dataclass(frozen=True)
class _Listing:
    """What git says of one working tree."""

    files: frozenset[Path]  # tracked, or not ignored
    ignored_folders: frozenset[Path]


@dataclass(frozen=True)
class Rules:
    """Those in force in one folder."""

    own: _Patterns
    gits: _Patterns  # for where git cannot be asked
    listing: _Listing | None

    @classmethod
    def at(cls, root: Path) -> Rules:
        """Those of the repository around `root` count, unless they ignore `root` and so all that it holds."""
        chain = [root, *root.parents]
        top = next((index for index, each in enumerate(chain) if os.path.exists(each / ".git")), 0)
        own: _Patterns = ()
        gits: _Patterns = ()
        for folder in reversed(chain[1 : top + 1]):
            own += _read(folder / ".hpodignore")
            gits += _read(folder / ".gitignore")
        listing = None
        if top and git.run(root, "check-ignore", "--no-index", str(root)) is None:
            listing = _ask(root)
        own = () if _verdict(root, True, own) else own
        gits = () if _verdict(root, True, gits) else gits
        return cls(own, gits, listing)._entering(root)

    def inside(self, folder: Path) -> Rules:
        # git does not look behind a link or into a folder that it ignores.
        unseen = folder.is_symlink() or (self.listing and folder in self.listing.ignored_folders)
        return Rules(self.own, self.gits, None if unseen else self.listing)._entering(folder)

    def ignores(self, path: Path, is_folder: bool) -> bool:
        if (verdict := _verdict(path, is_folder, self.own)) is not None:
            return verdict
        if self.listing is None:
            return bool(_verdict(path, is_folder, self.gits))
        if is_folder and not path.is_symlink():
            return path in self.listing.ignored_folders
        return path not in self.listing.files

    def _entering(self, folder: Path) -> Rules:
        listing = self.listing
        gits = _read(folder / ".gitignore")
        if os.path.exists(folder / ".git"):
            listing = _ask(folder)
        elif listing is None and gits and not self.gits:
            listing = _ask_without_repository(folder)
        return Rules(self.own + _read(folder / ".hpodignore"), self.gits + gits, listing)


def _ask(folder: Path, *options: str) -> _Listing | None:
    others = (*options, "ls-files", "-z", "--others", "--exclude-standard")
    kept = git.run(folder, *others, "--cached")
    if kept is None:
        return None
    files = frozenset(folder / name for name in git.names(kept))
    # This also lists a folder that merely holds only ignored files. Code may count on its being there.
    listed = git.names(git.run(folder, *others, "--ignored", "--directory"))
    folders = "\0".join(f"./{name}".removesuffix("/") for name in listed if name.endswith("/"))
    ignored = git.names(git.run(folder, *options, "check-ignore", "-z", "--stdin", feed=folders))
    return _Listing(files, frozenset(folder / name for name in ignored))


def _ask_without_repository(folder: Path) -> _Listing | None:
    with tempfile.TemporaryDirectory(prefix="hpod-") as empty:
        git.make_empty(Path(empty))
        options = ("--git-dir", empty, "--work-tree", str(folder), "-c", f"core.excludesFile={os.devnull}")
        return _ask(folder, *options)


def _read(path: Path) -> _Patterns:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ()
    from pathspec import GitIgnoreSpec

    if path.name == ".hpodignore":
        lines = _own_lines(path)
    else:  # to git, it is bytes
        lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    return ((path.parent, GitIgnoreSpec.from_lines(filter(_is_pattern, lines))),)


def _own_lines(path: Path) -> list[str]:
    """A line that fails to match would send a file to the workers that was meant to stay here."""
    try:
        lines = read_text(path).splitlines()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for number, line in enumerate(lines, 1):
        if fix := next((fix for slip, fix in _SLIPS.items() if re.match(slip, line)), None):
            text = f"{path}:{number}: {line!r} is read as in .gitignore, letter for letter. {fix}."
            warnings.warn(text, HpodWarning, stacklevel=2)
    return lines


def _is_pattern(line: str) -> bool:
    """git skips a line that it cannot read, where pathspec raises."""
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line])
    except Exception:  # its own errors, and those of the regular expression that it builds
        return False
    return True


def _verdict(path: Path, is_folder: bool, patterns: _Patterns) -> bool | None:
    """Whether it is ignored, or None if no pattern speaks of it."""
    for base, spec in reversed(patterns):
        name = path.relative_to(base).as_posix() + ("/" if is_folder else "")
        if (ignored := spec.check_file(name).include) is not None:
            return bool(ignored)
    return None
