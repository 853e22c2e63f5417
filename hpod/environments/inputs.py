"""Which of the code's files an environment is built from. The build sees no others."""

from __future__ import annotations

import json
import posixpath
import re
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hpod.model.errors import InputError
from hpod.model.text_files import read_text
from hpod.spec.requirements import Format, Requirements

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)")
_PLACE = re.compile(r"(?:-[efi]|--editable|--find-links|--(?:extra-)?index-url)[\s=]*(.+)|[^@/]+@\s*(.+)")
_BARE_PATH = re.compile(r"\..*|[^\s;]*/.*|.*\.(whl|zip|tar\.gz)")
_AFTER_PATH = re.compile(r"\s*(\[[\w.,\s-]*\])?\s*(;.*|\s--hash.*|#egg=.*)?$")
_PINNED_VERSION = re.compile(r"^\s*(?:c?python[-@]?)?(\d\S*)", re.MULTILINE)
#: The keys of uv's settings and of lock files that may name a file or folder.
_PATH_KEYS = {"path", "editable", "directory", "virtual", "registry", "url", "find-links"}


class Inputs:
    """`files` are the snapshot's. Raises InputError for a path that is needed and is not among them."""

    def __init__(self, requirements: Requirements, files: Mapping[str, Path]) -> None:
        self.files: set[str] = set()  # those that are named one by one
        self.folders: set[str] = set()  # local packages and folders of wheels
        self.requires_python: str | None = None
        self.pinned_python: str | None = None  # the version in .python-version
        self._requirements = requirements
        self._known = files
        self._add_file(requirements.file, "")
        self.files |= {requirements.beside(each) for each in ("uv.toml", ".python-version")} & files.keys()
        if (pin := requirements.beside(".python-version")) in files:
            version = _PINNED_VERSION.search(self._text(pin))
            self.pinned_python = version[1] if version else None
        if requirements.format is Format.REQUIREMENTS:
            self._read_lines(requirements.file)
        elif requirements.format is not Format.PYPROJECT:
            self._read_lock()
        if requirements.is_project:
            self._read_project()
        if (settings := requirements.beside("uv.toml")) in files:
            self._add_paths(self._toml(settings), settings)

    def names(self) -> list[str]:
        within = (name for folder in self.folders for name in self._within(folder))
        return sorted({*self.files, *within})

    def _read_lines(self, name: str) -> None:
        content = self._known[name].read_bytes()
        text = content.decode(json.detect_encoding(content), errors="replace")
        for written in re.sub(r"\\\r?\n", "", text).splitlines():
            line = _COMMENT.sub("", written).strip()
            if included := _INCLUDE.fullmatch(line):
                other = _local(included[1], posixpath.dirname(name))
                if other and other not in self.files:
                    self._add_file(other, name)
                    self._read_lines(other)
            elif place := _PLACE.fullmatch(line):
                self._add_line(place[1] or place[2], name)
            elif not line.startswith("-") and _BARE_PATH.fullmatch(_AFTER_PATH.sub("", line, count=1)):
                self._add_line(line, name)

    def _add_line(self, written: str, name: str) -> None:
        """As with pip, a path counts from where it runs, which is the code folder, or else from its file."""
        path = _AFTER_PATH.sub("", written, count=1)
        places = list(filter(None, (_local(path, each) for each in (".", posixpath.dirname(name)))))
        for place in [each for each in places if self._within(each)] or places[:1]:
            self._add(place, name)

    def _read_lock(self) -> None:
        lock = self._toml(self._requirements.file)
        self.requires_python = lock.get("requires-python")
        if self._requirements.format is Format.PYLOCK:
            return self._add_paths(lock.get("packages"), self._requirements.file)
        sources = [each.get("source", {}) for each in lock.get("package", ())]
        self._add_paths([each for each in sources if "." not in each.values()], self._requirements.file)

    def _read_project(self) -> None:
        name = self._requirements.beside("pyproject.toml")
        self._add_file(name, self._requirements.file)
        content = self._toml(name)
        project = _field(content, "project", dict, name)
        written = _field(content, "project.requires-python", str, name)
        self.requires_python = self.requires_python or written or None
        dynamic = _field(content, "project.dynamic", list, name)
        if not project or {"dependencies", "optional-dependencies"} & set(dynamic):
            self.folders.add(self._requirements.folder)  # only its build backend knows what it reads
        self._add_paths(_field(content, "tool.uv", dict, name), name)
        for member in _field(content, "tool.uv.workspace.members", list, name):
            pattern = self._requirements.beside(f"{member}/pyproject.toml")
            self.folders |= {posixpath.dirname(each) for each in self._known if fnmatchcase(each, pattern)}

    def _add_paths(self, content: Any, name: str) -> None:
        for written in _paths_in(content):
            if path := _local(written, self._requirements.folder):
                self._add(path, name)

    def _add(self, path: str, named_by: str) -> None:
        if path not in self._known and self._within(path):
            self.folders.add(path)
        else:
            self._add_file(path, named_by)

    def _add_file(self, path: str, named_by: str) -> None:
        if path not in self._known:
            subject = f"{named_by} needs {path}, which" if named_by else path
            raise MissingInputError(subject, path)
        self.files.add(path)

    def _within(self, path: str) -> list[str]:
        return [each for each in self._known if path in (".", each) or each.startswith(f"{path}/")]

    def _text(self, name: str) -> str:
        try:
            return read_text(self._known[name])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def _toml(self, name: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text(name))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{name} is not valid TOML: {error}.") from None


class MissingInputError(InputError):
    def __init__(self, subject: str, path: str) -> None:
        super().__init__(f"{subject} is not in the code snapshot")
        self.path = path


def _field(content: dict[str, Any], key: str, kind: type, file: str) -> Any:
    """The value of a dotted key, or an empty one."""
    parent, _, name = key.rpartition(".")
    table = _field(content, parent, dict, file) if parent else content
    value = table.get(name, kind())
    if not isinstance(value, kind):
        expected: dict[type, str] = {
            dict: f"a table, headed [{key}]",
            list: "a list in square brackets",
            str: "text in quotes",
        }
        raise InputError(f"{file}: {key} must be {expected[kind]}.")
    return value


def _local(written: str, folder: str) -> str | None:
    """The path from the code folder. None for a URL, and for a place that each machine has for itself."""
    path = re.sub(r"^(file:(//)?)?\$\{PROJECT_ROOT\}", ".", written.strip().strip("'\""))
    if path.startswith("file:") and not path.startswith("file:/"):
        path = unquote(path.removeprefix("file:"))
    if re.match(r"[/~$]|[a-z+]+:", path):
        return None
    return posixpath.normpath(posixpath.join(folder, path))


def _paths_in(content: Any, key: str = "") -> Iterator[str]:
    if isinstance(content, dict):
        for name, each in content.items():
            yield from _paths_in(each, name)
    elif isinstance(content, list):
        for each in content:
            yield from _paths_in(each, key)
    elif isinstance(content, str) and key in _PATH_KEYS:
        yield content
