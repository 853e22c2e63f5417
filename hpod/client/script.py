"""Captures the script or notebook that passes a function to hpod, for `runtime.script` to rebuild."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import hashlib
import importlib
import os
import pickle
import re
import site
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpod.client import library_calls, module_state, process_state
from hpod.client.module_state import Change, described
from hpod.client.script_pickling import LOOKS_IN_GLOBALS, LOOKS_IN_MODULE, ScriptPickles
from hpod.client.script_source import History, tree_of
from hpod.client.snapshot.import_paths import is_installed
from hpod.runtime import script_steps
from hpod.runtime.script import Script, Step

_LARGEST_SPARE_BYTES = 1 << 20
_LARGEST_CACHE_BYTES = 10 << 20
# Scripts set these up for their own figures, and importing them would slow every trial.
_PLOTTING = ("matplotlib", "seaborn", "plotly", "scienceplots", "mpl_toolkits")
_READS_ARGUMENTS = re.compile(
    r"\bargv\b|parse_(known_)?args|from_cli|\b(click|typer|tyro|fire|absl|hydra|\w+CLI)\b"
)
_WORKERS_OWN = re.compile(r"\w+_VISIBLE_DEVICES|\w+_THREADS|HPOD_\w+")


@dataclass(frozen=True)
class Captured:
    function: bytes
    script: bytes
    fingerprint: bytes  # of the set-up that can make the same code give other results
    warnings: tuple[str, ...]


def capture(name: str, function: Any, folder: Path, files: Mapping[str, Path], settings: str) -> Captured:
    """`files` are the snapshot's, and `settings` the experiment's as text."""
    return _Capture(function, folder, files).finish(name, settings)


class _Capture:
    def __init__(self, function: Any, folder: Path, files: Mapping[str, Path]) -> None:
        self._folder = folder
        self._files = files
        self._pickles = ScriptPickles(files)
        self._function = self._pickles.dump_function(function)
        self._main = self._pickles.main
        self._modules = {
            name: each for name, each in list(sys.modules.items()) if self._is_project(name, each)
        }
        self._history = History(self._is_own, function)
        self._steps: list[Step] = []
        self._facts: dict[str, str] = {}
        self._warnings: list[str] = []

    def finish(self, name: str, settings: str) -> Captured:
        self._add_libraries()
        self._add_modules()
        self._add_statements()
        self._add_imports()
        self._add_seeds()
        for subject, action in process_state.after_imports(self._is_own):
            self._add(subject, action, late=True)
        if sys.argv[1:] and self._file and self._may_read_arguments():
            self._facts["arguments"] = repr(sys.argv[1:])
        before, after = self._search_path()
        aliases = module_state.aliases(self._main, list(self._modules.values()))
        script = Script(
            function=name,
            file=self._file and self._pickles.file_name(self._file),
            original_file=self._file,
            package=self._main.get("__package__"),
            # A notebook's are those of its kernel.
            arguments=tuple(sys.argv[:1] if "get_ipython" in self._main and not self._file else sys.argv),
            directory=self._directory(),
            path_before=before,
            path_after=after,
            variables=dict(self._variables()),
            steps=tuple(self._steps),
            aliases={name: home for name, home in aliases.items() if name in self._pickles.globals},
            spares=dict(self._spares(settings)),
            needs_spares=LOOKS_IN_GLOBALS in self._pickles.words,
            sources=self._pickles.sources,
        )
        lines = (
            f"{key} {hashlib.sha256(ascii(text).encode()).hexdigest()}\n" for key, text in self._facts.items()
        )
        return Captured(
            self._function, pickle.dumps(script), "".join(sorted(lines)).encode(), tuple(self._warnings)
        )

    @functools.cached_property
    def _file(self) -> str | None:
        file = self._main.get("__file__")
        return os.path.abspath(file) if file and os.path.isfile(file) else None

    def _is_project(self, name: str, module: Any) -> bool:
        if type(module) is not types.ModuleType or vars(module) is self._main or name != module.__name__:
            return False
        file = vars(module).get("__file__")
        if not isinstance(file, str) or not file.endswith(".py") or name.partition(".")[0] == "hpod":
            return False
        if "site-packages" in file or is_installed(Path(file)):
            return False
        is_named = any(each is module for each in self._main.values())
        return is_named or Path(file).resolve().is_relative_to(self._folder)

    def _is_own(self, module: str) -> bool:
        if module == "__main__":  # unless that is a tool, such as pytest
            return not (self._file and is_installed(Path(self._file)))
        return module in self._modules

    def _add(self, subject: str, action: Callable[[], Any], **how: Any) -> str | None:
        """Why it cannot be pickled, if so."""
        try:
            self._steps.append(Step(subject, self._pickles.dump(action), **how))
        except Exception as error:  # pickling runs the objects' own code
            return str(error)
        return None

    def _add_libraries(self) -> None:
        for subject, action in process_state.of_libraries():
            if self._add(subject, action) is None:
                self._repeat_last()
            if subject.startswith("torch."):
                self._facts[subject] = repr(action.args[1:])

    def _repeat_last(self) -> None:
        """The value that the script ended up with wins over one that a module sets as it is imported."""
        self._steps.append(dataclasses.replace(self._steps[-1], late=True))

    def _add_modules(self) -> None:
        """In the order of their import, so that each finds the earlier ones as they are now."""
        changes = module_state.Changes(self._history.statements, self._main)
        for name, module in self._modules.items():
            found = [each for each in changes.of(module) if self._can_travel(each)]
            if not found:
                continue
            rebound = {each.target: each.value for each in found if not each.in_place}
            changed = {each.target: each.value for each in found if each.in_place}
            meant = [each for each in found if each.meant]
            restore = functools.partial(script_steps.restore, rebound, changed)
            self._add(f"change to {name}", restore, required=bool(meant))
            self._facts |= {str(each.target): described(each.value) or "" for each in meant}

    def _can_travel(self, change: Change) -> bool:
        try:
            self._pickles.dump(change.value, sys.maxsize if change.meant else _LARGEST_CACHE_BYTES)
        except Exception as error:
            # What a module assigns to itself, it can assign again in the trial.
            if place := self._place_of_assignment(change):
                self._warn(place, f"{change.target} cannot be pickled ({error})")
            return False
        return True

    def _place_of_assignment(self, change: Change) -> str | None:
        for each in self._history.statements:
            if change.target in map(each.scope.reference, module_state.stored_in(each.node)):
                return each.place
        return None

    def _add_statements(self) -> None:
        """They go first, unless they involve the project, whose modules may count on them as they load."""
        known = len(self._steps)
        for statement in self._history.statements:
            for found in library_calls.set_ups(statement, self._is_own):
                subject = str(found.target)
                library = found.target.module.partition(".")[0]
                if library in _PLOTTING:
                    if found.action:
                        self._add(subject, found.action, late=True, library=library)
                elif process_state.covers(subject):
                    continue
                elif found.action is None:
                    self._warn(statement.place, f"hpod cannot tell how {subject} was called")
                elif why := self._add(subject, found.action):
                    self._warn(statement.place, f"what {subject} was given cannot be pickled ({why})")
                else:
                    self._facts[subject] = described(found.values) or ""
                    if found.action.func is script_steps.assign and library not in self._modules:
                        self._repeat_last()
        added = self._steps[known:]
        first = [each for each in added if each.subject.partition(".")[0] not in self._modules]
        self._steps = [*first, *self._steps[:known], *(each for each in added if each not in first)]

    def _add_imports(self) -> None:
        """Those that are there for what they do, such as registering an environment."""
        nodes = [each for tree in self._history.trees for each in ast.walk(tree)]
        used = {each.id for each in nodes if isinstance(each, ast.Name)}
        for statement in self._history.statements:
            if statement.scope.names is not self._main:
                continue
            for name, module in _imported(statement.node, statement.scope.imports):
                top = module.partition(".")[0]
                if module not in sys.modules or top in (*sys.stdlib_module_names, *_PLOTTING, "hpod"):
                    continue
                own = self._modules.get(module)
                # In a notebook an unused import is more likely left over.
                is_unused = name not in used and (self._file or own)
                if is_unused or (own and library_calls.configures_a_library(tree_of(own.__file__ or ""))):
                    self._add(f"import of {module}", functools.partial(importlib.import_module, module))

    def _add_seeds(self) -> None:
        """First of all, so that a module which splits its data as it is imported draws what it drew here."""
        others = self._steps
        self._steps = []
        for statement in self._history.statements:
            if statement.scope.names is self._main and (action := library_calls.seeding(statement)):
                self._add("seed", action)
        self._steps += others

    def _warn(self, place: str, problem: str) -> None:
        text = (
            f"{place}: trials do not get this set-up: {problem}. If they need it, move it into the function."
        )
        if text not in self._warnings:
            self._warnings.append(text)

    def _may_read_arguments(self) -> bool:
        """Otherwise a search may be continued with other arguments, such as `--quiet`."""
        others = (
            path
            for path in self._files.values()
            if path.suffix == ".py" and not path.samefile(self._file or "")
        )
        texts = (" ".join(self._pickles.words), *(path.read_text("utf-8", "replace") for path in others))
        return any(map(_READS_ARGUMENTS.search, texts))

    def _directory(self) -> str:
        here = Path.cwd()
        inside = os.path.relpath(here, self._folder)
        is_copied = inside == "." or any(name.startswith(f"{inside}/") for name in self._files)
        return inside if is_copied else str(here)

    def _search_path(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The entries before and after the interpreter's own."""
        homes = (sys.prefix, sys.base_prefix, site.getuserbase())
        copied = {self._folder / parent for name in self._files for parent in Path(name).parents}
        before: list[str] = []
        after: list[str] = []
        entries = before
        for path in (Path(each).resolve() for each in sys.path):
            is_inside_home = any(path.is_relative_to(os.path.realpath(each)) for each in homes)
            if is_inside_home and (is_installed(path) or path.name.startswith("python3")):
                entries = after
            elif path in copied or path == self._folder or path in self._pickles.names_of_files:
                entries.append(os.path.relpath(path, self._folder))
            else:
                entries.append(str(path))
        return tuple(before), tuple(after)

    def _variables(self) -> Iterator[tuple[str, str]]:
        """Those that the source spells out. Any other may be a secret, and is not stored."""
        for statement in self._history.statements:
            if isinstance(statement.node, (ast.Assign, ast.Expr)) and "environ" in ast.unparse(
                statement.node
            ):
                texts = {each.value for each in ast.walk(statement.node) if isinstance(each, ast.Constant)}
                for name in texts:
                    is_set = isinstance(name, str) and name in os.environ and os.environ[name] in texts
                    if is_set and not _WORKERS_OWN.fullmatch(str(name)):
                        yield str(name), os.environ[str(name)]

    def _spares(self, settings: str) -> Iterator[tuple[str, bytes]]:
        """Classes, which a file may hold objects of, and the rest only if the code looks names up."""
        words = self._pickles.words
        asked = self._imported_from_main()
        looks_up = LOOKS_IN_MODULE in words or LOOKS_IN_GLOBALS in words
        named = {*re.findall(r"\w+", settings), *words} if looks_up else set()
        for name, value in list(self._main.items()):
            if name.startswith("__") or name in self._pickles.globals or name in self._pickles.definitions:
                continue
            is_own = issubclass(type(value), (type, types.FunctionType)) and value.__module__ == "__main__"
            if name in asked or name in named or (is_own and (looks_up or isinstance(value, type))):
                with contextlib.suppress(Exception):
                    yield name, self._pickles.dump(value, _LARGEST_SPARE_BYTES, after_function=True)

    def _imported_from_main(self) -> set[str]:
        sources = (
            path.read_text("utf-8", "replace") for path in self._files.values() if path.suffix == ".py"
        )
        found = (each for text in sources for each in re.findall(r"__main__(?: import |\.)([\w, ]+)", text))
        return {name for each in found for name in re.findall(r"\w+", each)}


def _imported(node: ast.stmt, imports: Mapping[str, script_steps.Reference]) -> Iterator[tuple[str, str]]:
    """The names that a statement imports, each with its module."""
    if isinstance(node, ast.Import):
        yield from ((each.asname or each.name.partition(".")[0], each.name) for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        names = (each.asname or each.name for each in node.names)
        yield from ((name, imports[name].module) for name in names if name in imports)
