"""The folders from which this interpreter imports the project's own modules, as after `pip install -e .`."""

from __future__ import annotations

import contextlib
import os
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath

_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts)) or any(
        file.is_relative_to(sysconfig.get_path(each)) for each in ("stdlib", "scripts")
    )


def inside(folder: Path, files: Collection[str], imported: Iterable[str]) -> tuple[str, ...]:
    """Those in the snapshot, counted from `folder`. Trials import from their copies of them."""
    modules = [PurePosixPath(name) for name in files if name.endswith(".py")]
    packages = {each.parent for each in modules if each.name == "__init__.py"}
    names = {each.name for each in packages if each.parent not in packages}
    homes = [place.parent for name, place in _places({*names, *imported}) if place.stem == name]
    held = {folder / parent for each in modules for parent in each.parents}
    found = (each for each in (*_search_path(), *homes) if each in held)
    return tuple(dict.fromkeys(each.relative_to(folder).as_posix() for each in found))


def warnings(folder: Path, files: Collection[str], imported: Iterable[str]) -> Iterator[str]:
    """For the project's own modules that trials import from the original, where an edit reaches them."""
    own = {part.removesuffix(".py") for name in files if name.endswith(".py") for part in name.split("/")}
    roots = [each for each in folder.parents if any(os.path.exists(each / mark) for mark in _PROJECT_MARKS)]
    for name, place in _places(set(imported) - own - {"hpod"}):
        start = f"Trials import {name} from {place}, so an edit there changes the running search."
        if place.is_relative_to(folder):
            if place.stem != name:
                yield f"{start} Name that folder {name}, and they import the snapshot's copy."
        elif root := next((each for each in roots if place.is_relative_to(each)), None):
            yield f"{start} To put it in the code snapshot, set `code` to {root}."


def _search_path() -> list[Path]:
    """Without the entry that Python adds for the running program."""
    main = sys.modules["__main__"]
    file = getattr(main, "__file__", None)
    is_script = file and getattr(main, "__spec__", None) is None
    automatic = Path(str(file)).resolve().parent if is_script else Path.cwd()
    entries = [Path(each).resolve() for each in sys.path]
    if automatic in entries and not getattr(sys.flags, "safe_path", False):
        entries.remove(automatic)
    return entries


def _places(modules: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """The file or folder of each top-level module that is not installed as a copy. Nothing is imported."""
    path = [str(each) for each in _search_path()]
    names = {each.partition(".")[0] for each in modules} - sys.stdlib_module_names
    for name in sorted(filter(str.isidentifier, names)):
        spec = _find(name, path)
        if spec is None:
            continue
        for place in filter(None, spec.submodule_search_locations or [spec.origin or ""]):
            if os.path.exists(place) and not is_installed(Path(place)):
                yield name, Path(place).resolve()


def _find(name: str, path: list[str]) -> ModuleSpec | None:
    # Editable installs that use no path entry bring a finder of their own.
    editable = [each for each in sys.meta_path if "editable" in getattr(each, "__module__", "")]
    with contextlib.suppress(Exception):
        specs = [PathFinder.find_spec(name, path), *(each.find_spec(name, None) for each in editable)]
        return next(filter(None, specs), None)
    return None
