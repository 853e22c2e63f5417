"""Which files a project's code names, judged by its text."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

#: Files that are written for people, or by an earlier run for people.
_DOCUMENTS = {
    *(".md", ".rst", ".txt", ".org", ".tex", ".bib", ".ipynb", ".html", ".pdf", ".docx", ".pptx", ".drawio"),
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".eps", ".webp", ".mp4", ".log", ".out", ".err"),
    *(".swp", ".bak", ".orig"),
}
_DOCUMENT_NAMES = {"readme", "license", "notes", "todo", "changelog", ".gitignore", ".hpodignore"}
_SOURCES = {".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin", ".r", ".jl", ".js", ""}
_LARGEST_SOURCE_BYTES = 1 << 20
_PACKAGING = ("pyproject.toml", "setup.cfg", "setup.py", "mkdocs.yml")
# A comment, or a line that writes a file, does not make the file an input.
_NO_READING = re.compile(
    r"^\s*#.*|.*\b(savefig|imsave|imwrite|save_image|write_image|write_html|write_text|to_markdown|to_html"
    r"""|FileHandler|basicConfig|makedirs|mkdir)\(.*|.*\bopen\(.*, *(mode=)?["'][wa]b?["'].*""",
    re.MULTILINE,
)
_WORD = re.compile(r"[\w-]+")
_TEMPLATE = re.compile(r"[\w-]{0,80}(?:\*|\{[^{}\n]{0,80}\}|%\w{1,3})[\w-]{0,80}\.\w+")
_GAP = re.compile(r"\{[^{}]*\}|%\w+?(?=\W)")


def is_document(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return path.suffix in _DOCUMENTS or path.name in _DOCUMENT_NAMES or name.endswith("~")


class Mentions:
    def __init__(self, files: Mapping[str, Path], others: Iterable[str]) -> None:
        """`others` are texts that are in no file, such as the settings."""
        sources = (path for name, path in files.items() if _is_source(name, path))
        self.text = "\n".join([*others, *(path.read_text("utf-8", "replace") for path in sources)])

    def has(self, name: str) -> bool:
        """Whether the text holds this name of one file or folder."""
        return _holds(self.text, self._words, name)

    def may_read(self, name: str) -> bool:
        """Whether the code names this path, a folder that holds it, or a pattern that it fits."""
        path = PurePosixPath(name)
        own_name = path.name if is_document(name) else path.stem
        if any(_holds(self._reading, self._read_words, each) for each in (own_name, *path.parent.parts)):
            return True
        in_folder = "/" in name
        patterns = (each for each in self._templates if not in_folder or "*" in each)
        return any(fnmatch.fnmatchcase(path.name, _GAP.sub("*", each)) for each in patterns)

    @functools.cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(self.text))

    @functools.cached_property
    def _reading(self) -> str:
        return "\n".join(line for line in self.text.splitlines() if not _NO_READING.match(line[:300]))

    @functools.cached_property
    def _read_words(self) -> set[str]:
        return set(_WORD.findall(self._reading))

    @functools.cached_property
    def _templates(self) -> set[str]:
        return set(_TEMPLATE.findall(self._reading))


def _is_source(name: str, path: Path) -> bool:
    if path.suffix.lower() not in _SOURCES or is_document(name) or path.name in _PACKAGING:
        return False
    return path.stat().st_size <= _LARGEST_SOURCE_BYTES


def _holds(text: str, words: set[str], name: str) -> bool:
    return words.issuperset(_WORD.findall(name)) and name in text
