"""Finding what `python` names on this machine, and what that interpreter is."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpod.environments import conda, tools
from hpod.model.errors import HpodError, did_you_mean

VERSION = re.compile(r"[23](\.\d+){0,2}t?")
_PROGRAM = re.compile(r"(python|pypy)([23](\.\d+)?t?)?")
# It runs in any Python 3, and imports none of the environment's packages.
_PROBE = """
import importlib.machinery, json, sys
facts = [sys.version_info[:3], sys.prefix, importlib.machinery.EXTENSION_SUFFIXES[0], sys.path]
print("\\n" + json.dumps(facts))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str  # not resolved, since the link is what makes a virtual environment
    version: tuple[int, ...]
    prefix: str
    suffix: str  # of the compiled modules that it can load
    search_path: tuple[str, ...]

    @property
    def release(self) -> str:
        return "{}.{}".format(*self.version)

    def records(self, pattern: str) -> list[Path]:
        """Files and folders in its site-packages, such as `numpy-*.dist-info`."""
        return [each for folder in self.search_path for each in sorted(Path(folder).glob(pattern))]


def inspect(path: str, variables: Mapping[str, str]) -> Interpreter:
    purpose = f"{path} is not a working Python 3"
    output = tools.run(purpose, [path, "-c", _PROBE], variables)
    try:
        version, prefix, suffix, search_path = json.loads(output.splitlines()[-1])
    except (ValueError, IndexError):
        raise HpodError(purpose) from None
    return Interpreter(path, tuple(version), prefix, suffix, tuple(filter(None, search_path)))


def find(name: str, folders: Sequence[str], variables: Mapping[str, str]) -> str:
    """The path of the interpreter. A relative one counts from the first of `folders` that has it."""
    if VERSION.fullmatch(name):
        arguments = ["python", "find", "--no-project", "--system", name]
        return os.fsdecode(tools.run_uv(f"it has no Python {name}", arguments, variables)).strip()
    if _PROGRAM.fullmatch(name):
        if found := shutil.which(name, path=variables.get("PATH")):
            return os.path.abspath(found)
        raise HpodError(f"it has no {name} on its PATH, apart from hpod's own environment")
    places = [os.path.normpath(os.path.join(each, os.path.expanduser(name))) for each in folders]
    if found := next(filter(None, map(_interpreter_at, places)), None):
        return found
    if "/" in name or name.startswith((".", "~")):
        raise HpodError(f"it has no interpreter or environment at {' or '.join(dict.fromkeys(places))}")
    return _in_conda(name, variables)


def _interpreter_at(place: str) -> str | None:
    path = os.path.join(place, "bin", "python") if os.path.isdir(place) else place
    return path if os.path.isfile(path) else None


def _in_conda(name: str, variables: Mapping[str, str]) -> str:
    known = conda.environments(variables)
    if name not in known:
        advice = did_you_mean(name, known) or (f" It has {', '.join(sorted(known))}." if known else "")
        raise HpodError(f"it has no conda environment named {name}.{advice}".rstrip("."))
    if len(known[name]) > 1:
        places = " and ".join(map(str, known[name]))
        raise HpodError(f"its conda environments {places} are both named {name}. Give `python` a path")
    if found := _interpreter_at(str(known[name][0])):
        return found
    raise HpodError(f"the conda environment {known[name][0]} holds no Python")
