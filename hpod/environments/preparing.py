"""The process that finds or builds an environment, and works out the variables of the trials in it."""

from __future__ import annotations

import json
import os
import re
import signal
import site
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hpod.environments import bridge, building, conda, interpreter, libraries, tools
from hpod.environments.interpreter import Interpreter
from hpod.environments.preparation import Answer, Environment, Order
from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.pickles import PYTHON
from hpod.spec.requirements import parse_requirements

_OLDEST_PYTHON = (3, 10)
_OLDEST_CLOUDPICKLE = 3
#: They describe the worker's own environment.
_WORKERS_OWN = re.compile(r"PYTHON(PATH|HOME)|VIRTUAL_ENV\w*|CONDA_(PREFIX\w*|DEFAULT_ENV|SHLVL)")


def main() -> None:
    reader = codec.stream_reader()
    while (order := next(reader, None)) is None:
        if not (data := os.read(0, 1 << 16)):
            return
        reader.feed(data)
    threading.Thread(target=_end_with_asker, daemon=True).start()
    try:
        answer = Answer(prepare(codec.structure(Order, order)))
    except (HpodError, OSError) as error:
        answer = Answer(error=str(error))
    sys.stdout.buffer.write(codec.pack(answer))
    sys.stdout.buffer.flush()
    os._exit(0)


def _end_with_asker() -> None:
    """This process leads a group, which holds uv and whatever that has started."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def prepare(order: Order) -> Environment:
    variables = {name: value for name, value in order.inherited.items() if not _WORKERS_OWN.fullmatch(name)}
    variables |= order.env
    variables["PATH"] = _without_workers_tools(variables.get("PATH", os.defpath))
    path = _interpreter_path(order, variables)
    variables = _activated(Path(path).parent.parent, variables)
    variables |= {name: value for name, value in order.env.items() if name != "PATH"}
    variables["PATH"] = os.pathsep.join([os.path.dirname(path), variables["PATH"]])
    found = interpreter.inspect(path, variables)
    lent = [os.path.dirname(bridge.__file__), *_for_pickles(order, found)]
    libraries.provide_own()
    if needs_hpod := _needs_hpod(order, found):
        libraries.provide(found, variables)
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*lent, variables.get("PYTHONPATH")]))
    variables[libraries.VARIABLE] = str(libraries.root())
    if needs_hpod:
        tools.run(f"hpod cannot be loaded in {path}", [path, "-c", "import hpod.runtime.process"], variables)
    import_paths = tuple(dict.fromkeys(_import_paths(order, found)))
    return Environment(path, variables, import_paths, (path, str(libraries.root())))


def _without_workers_tools(path: str) -> str:
    """Its `torchrun` or `accelerate` would start the worker's Python, with the worker's packages."""
    if sys.prefix == sys.base_prefix and not conda.is_environment(sys.prefix):
        return path
    own = os.path.realpath(os.path.dirname(sys.executable))
    return os.pathsep.join(each for each in path.split(os.pathsep) if os.path.realpath(each) != own)


def _interpreter_path(order: Order, variables: dict[str, str]) -> str:
    python = order.python or (order.pickled_by if order.pickled_by != PYTHON else None)
    # For a build, uv finds a version by itself, or downloads it.
    if python and not (order.requirements and interpreter.VERSION.fullmatch(python)):
        python = interpreter.find(python, [order.origin, os.getcwd()], variables)
    if order.requirements is None:
        assert python is not None
        return python
    files = {name: Path(path) for name, path in order.files.items()}
    return building.build(parse_requirements(order.requirements), files, python, variables)


def _activated(prefix: Path, variables: dict[str, str]) -> dict[str, str]:
    if (prefix / "pyvenv.cfg").exists():
        return variables | {"VIRTUAL_ENV": str(prefix)}
    if not conda.is_environment(prefix):
        return variables
    # Packages in ~/.local come before a conda environment's own, and here they are the worker's.
    is_in_user_site = Path(codec.__file__).is_relative_to(site.getusersitepackages())
    return conda.activated(str(prefix), variables) | ({"PYTHONNOUSERSITE": "1"} if is_in_user_site else {})


def _needs_hpod(order: Order, found: Interpreter) -> bool:
    """Whether it runs inside that interpreter. For a program that does not import it, any Python will do."""
    if order.command is None:
        if found.version < _OLDEST_PYTHON:
            raise HpodError(
                f"{found.path} is Python {found.release}, and a function needs 3.10 or later. "
                "Run it as a `command`, with `metrics` or `listen`"
            )
        return True
    if found.version < _OLDEST_PYTHON:
        return False
    sources = (Path(path).read_bytes() for name, path in order.files.items() if name.endswith((".py", ".sh")))
    texts = (*map(os.fsencode, order.command), *sources)
    return any(re.search(rb"(import|from)\b.*\bhpod\b", each) for each in texts if b"hpod" in each)


def _for_pickles(order: Order, found: Interpreter) -> list[str]:
    """Folders for PYTHONPATH."""
    if order.pickled_by is None:
        return []
    advice = "Or put the function in a file, and name it as file.py:function"
    if found.release != order.pickled_by:
        raise HpodError(
            f"the function was pickled by Python {order.pickled_by}, but its environment has Python "
            f"{found.release}. Use the same version for both. {advice}"
        )
    if not (records := found.records("cloudpickle-*-info")):
        return [str(libraries.cloudpickle_alone())]
    if (version := re.search(r"-(\d+)", records[0].name)) and int(version[1]) < _OLDEST_CLOUDPICKLE:
        raise HpodError(
            f"its environment has cloudpickle {version[1]}, and pickles need 3. Upgrade it. {advice}"
        )
    return []


def _import_paths(order: Order, found: Interpreter) -> Iterator[str]:
    """The project's own code comes from the snapshot, even where the environment has it as an editable."""
    folders = []
    if order.requirements and (requirements := parse_requirements(order.requirements)).is_project:
        folders += [requirements.beside("src"), requirements.folder]
    origin = os.path.realpath(order.origin)
    for place in (*found.search_path, *_editable_projects(found)):
        folders.append(os.path.relpath(os.path.realpath(place), origin))
    held = {each.as_posix() for name in order.files if name.endswith(".py") for each in Path(name).parents}
    return (each for each in folders if each in held)


def _editable_projects(found: Interpreter) -> Iterator[str]:
    for record in found.records("*.dist-info/direct_url.json"):
        origin = json.loads(record.read_bytes())
        if origin.get("dir_info", {}).get("editable"):
            yield unquote(urlsplit(origin["url"]).path)
