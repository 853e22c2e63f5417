"""Calling a space function in the experiment's environment, where the packages that it imports are."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpod.environments.preparation import Environment
from hpod.model import codec
from hpod.model.errors import InputError
from hpod.model.exits import describe_exit
from hpod.spec import functions
from hpod.spec.plain import plain


@dataclass(frozen=True)
class _Answer:
    choices: Any = None  # under this name, tuples stay tuples
    error: str = ""


def call_space(reference: str, folder: Path, environment: Environment) -> Any:
    """What it returns, as plain data. What it prints goes to standard error."""
    start = f"from {__name__} import _answer; _answer()"
    with tempfile.TemporaryDirectory(prefix="hpod-") as empty:
        answer = Path(empty, "answer")
        arguments = [answer, reference, folder.resolve(), *environment.import_paths]
        command = [environment.python, "-c", f"import sys; del sys.path[0]; {start}", *map(str, arguments)]
        code = subprocess.run(command, env=environment.variables, stdout=2).returncode
        if not answer.exists():
            raise InputError(f"{reference} was called in {environment.python}, which {describe_exit(code)}.")
        given = codec.decode(_Answer, answer.read_bytes())
    if given.error:
        raise InputError(given.error)
    return given.choices


def _answer() -> None:
    file, reference, folder, *import_paths = sys.argv[1:]
    sys.path[:0] = [str(Path(folder, each)) for each in import_paths]
    try:
        answer = _Answer(
            functions.call_reference(reference, Path(folder), lambda space: plain(space, "space"))
        )
    except InputError as error:
        answer = _Answer(error=str(error).removeprefix("space: "))
    Path(file).write_bytes(codec.pack(answer))
