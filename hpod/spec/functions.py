"""References to user code, `file.py:name` or `package.module:name`, and the call of a space function."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from hpod.model.errors import InputError, did_you_mean


def split_reference(reference: str) -> tuple[str, str]:
    target, _, name = reference.rpartition(":")
    importable = target.endswith(".py") or all(part.isidentifier() for part in target.split("."))
    if not importable or not all(part.isidentifier() for part in name.split(".")):
        advice = f" Try {reference}:FUNCTION." if reference.endswith(".py") else ""
        raise InputError(f"expected file.py:function or package.module:function, got {reference!r}.{advice}")
    return target, name


def find_file(target: str, folder: Path) -> Path:
    if os.path.isabs(target) or ".." in Path(os.path.normpath(target)).parts:
        raise InputError(
            f"{target} is not a relative path inside the code folder. Set code to a folder that holds it, "
            "and give the path from there."
        )
    path = folder / target
    if not os.path.isfile(path):
        near = []
        with contextlib.suppress(OSError, ValueError):
            near = [str(Path(target).with_name(each.name)) for each in path.parent.glob(f"*{path.suffix}")]
        advice = did_you_mean(target, near) or " The path counts from the code folder."
        raise InputError(f"there is no {target} in {folder.resolve()}.{advice}")
    return path


def call_reference(reference: str, folder: Path, convert: Callable[[Any], Any]) -> Any:
    """Import the function, call it and convert its result, leaving no trace of the user's modules."""
    target, name = split_reference(reference)
    folder = folder.resolve()
    path = find_file(target, folder) if target.endswith(".py") else None
    with _importing_from([folder] if path is None else [path.parent, folder]):
        module = call(lambda: _import_file(path, folder) if path else importlib.import_module(target), target)
        try:
            function = functools.reduce(getattr, name.split("."), module)
        except AttributeError:
            raise InputError(f"{target} has no {name}.{did_you_mean(name, vars(module))}") from None
        return convert(call(function, reference) if callable(function) else function)


def call(function: Callable[[], Any], label: str) -> Any:
    """What the user's function returns. A failure is reported with their frames only."""
    try:
        return function()
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (__file__, importlib.__file__, "<frozen importlib")
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        raise InputError(f"{label} failed:\n{''.join(report.format()).rstrip()}") from None


def _import_file(path: Path, folder: Path) -> ModuleType:
    # Inside a package the file gets its dotted name, so that its relative imports work.
    in_package = path.parent != folder and (path.parent / "__init__.py").exists()
    name = ".".join(path.relative_to(folder).with_suffix("").parts) if in_package else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _importing_from(folders: list[Path]) -> Iterator[None]:
    path = list(sys.path)
    modules = set(sys.modules)
    bytecode = sys.dont_write_bytecode
    sys.path[:0] = map(str, folders)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        loaded = [name for name in sys.modules.keys() - modules if _found_in(name, folders)]
        for name in loaded:
            del sys.modules[name]
        sys.path[:] = path
        sys.dont_write_bytecode = bytecode


def _found_in(name: str, folders: list[Path]) -> bool:
    """Whether these folders supplied the module. A virtual environment inside one of them does not count."""
    top = name.partition(".")[0]
    attributes = getattr(sys.modules.get(top), "__dict__", {})
    if top == "hpod":
        return False
    if attributes.get("__file__"):
        file = Path(attributes["__file__"])
        return (file.parent.parent if file.stem == "__init__" else file.parent) in folders
    return any(Path(each).parent in folders for each in attributes.get("__path__") or ())
