"""The value of `requirements`: a file in the code folder, and the extras to take from it."""

from __future__ import annotations

import enum
import posixpath
import re
from dataclasses import dataclass

from hpod.model.errors import InputError

_WRITTEN = re.compile(r"(?P<file>.+?)\s*(?:\[(?P<extras>[\w.,\s-]*)\])?", re.DOTALL)
_CONDA = "Make the conda environment on each machine, and name it with `python`."
_PACKAGE = "Name a requirements file that holds the line `-e .`."
#: What uv cannot install from, by a pattern for the file's name.
_ALTERNATIVES = {
    r".*\.ya?ml|conda-.*\.lock|pixi\.(toml|lock)": _CONDA,
    r"poetry\.lock": "Convert it: poetry export -o requirements.txt",
    r"pdm\.lock": "Convert it: pdm export -o requirements.txt",
    r"Pipfile(\.lock)?": "Convert it: pipenv requirements > requirements.txt",
    r"setup\.(py|cfg)": _PACKAGE,
    r".*\.(toml|py|json|whl|zip|gz)": "Name a requirements file, pyproject.toml, uv.lock or pylock.toml.",
}


class Format(enum.Enum):
    REQUIREMENTS = "a requirements file"
    PYPROJECT = "pyproject.toml"
    UV_LOCK = "uv.lock"
    PYLOCK = "pylock.toml"


@dataclass(frozen=True)
class Requirements:
    file: str  # from the code folder
    format: Format
    extras: tuple[str, ...]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file) or "."

    @property
    def is_project(self) -> bool:
        """Its folder is a project, whose own code is not installed."""
        return self.format in (Format.PYPROJECT, Format.UV_LOCK)

    def beside(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))


def parse_requirements(written: str) -> Requirements:
    found = _WRITTEN.fullmatch(written.strip())
    if found is None:
        raise InputError("is empty. Name a file such as requirements.txt, or leave the key out.")
    file = posixpath.normpath(found["file"])
    if file.startswith(("/", "~", "../")):
        raise InputError(
            f"{file} is not a relative path inside the code folder, so workers would not get it. "
            "Set code to a folder that holds it, and give the path from there."
        )
    extras = tuple(sorted((found["extras"] or "").replace(",", " ").split()))
    requirements = Requirements(file, _format_of(posixpath.basename(file)), extras)
    if extras and not requirements.is_project:
        raise InputError(f"only pyproject.toml and uv.lock have extras. Write {file} alone.")
    return requirements


def _format_of(name: str) -> Format:
    if name in (Format.PYPROJECT.value, Format.UV_LOCK.value):
        return Format(name)
    if re.fullmatch(r"pylock(\.[^.]+)?\.toml", name):
        return Format.PYLOCK
    for pattern, alternative in _ALTERNATIVES.items():
        if re.fullmatch(pattern, name):
            raise InputError(f"uv builds no environment from {name}. {alternative}")
    return Format.REQUIREMENTS
