"""The script or notebook that called `hpod.run`, rebuilt in a trial's process.

Its top level is never run again: it may be slow, have side effects, or call `hpod.run`. What it had set
up by the time of that call is in the snapshot, and a stand-in for `__main__` holds its definitions.
"""

from __future__ import annotations

import functools
import importlib
import linecache
import os
import pickle
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from typing import Any

from hpod.model.errors import HpodError
from hpod.model.pickles import PICKLED

FILE = f"{PICKLED}.script"
#: multiprocessing runs this in place of the script when it starts a fresh interpreter.
_CHILD = "hpod.runtime.script_child"


@dataclass(frozen=True)
class Step:
    """One piece of set-up."""

    subject: str  # such as `settings.DATASET`
    action: bytes  # a pickled function without arguments
    required: bool = False
    late: bool = False  # it follows the imports of the function, which would undo it
    library: str | None = None  # it is passed over unless this has been imported by then


@dataclass(frozen=True)
class Script:
    """Relative paths count from the snapshot."""

    function: str  # its name among the pickles
    file: str | None
    original_file: str | None
    package: str | None
    arguments: tuple[str, ...]
    directory: str
    path_before: tuple[str, ...]  # the interpreter's own entries
    path_after: tuple[str, ...]
    variables: dict[str, str]
    steps: tuple[Step, ...]
    aliases: dict[str, tuple[str, str]]  # its names for objects that belong to a module
    spares: dict[str, bytes]  # the pickles of names that may be looked up at run time
    needs_spares: bool  # the look-up would go past `__getattr__`, as `globals()[name]` does
    sources: dict[str, list[str]]  # of notebook cells


class Main:
    """The stand-in for `__main__`. `root` holds the snapshot."""

    current: Main | None = None

    def __init__(self, root: str, in_script: bool) -> None:
        """`in_script`: this is the script's own process, where its set-up is in force already."""
        with open(os.path.join(root, FILE), "rb") as file:
            self.script: Script = pickle.load(file)
        self.root = root
        self.module = self._new_module()
        self.definitions: dict[str, Any] = {}
        self._steps = () if in_script else self.script.steps
        self._spares = dict(self.script.spares)
        self._loading = False
        self._function: Any = None
        Main.current = self

    def set_up(self) -> None:
        script = self.script
        before = self._present(script.path_before)
        sys.path[:] = dict.fromkeys([*before, *sys.path, *self._present(script.path_after)])
        for name, value in script.variables.items():
            os.environ.setdefault(name, value)
        for name, lines in script.sources.items():
            linecache.cache[name] = (0, None, lines, name)
        self._take_steps(late=False)

    def function(self) -> Any:
        if self._loading:
            return self._function
        self._loading = True
        self._function = getattr(importlib.import_module(PICKLED), self.script.function)
        for name, (module, attribute) in self.script.aliases.items():
            if hasattr(sys.modules.get(module), attribute):
                setattr(self.module, name, getattr(sys.modules[module], attribute))
        self._take_steps(late=True)
        for name in list(self._spares) if self.script.needs_spares else ():
            getattr(self.module, name, None)
        return self._function

    def find(self, name: str) -> Any:
        """`__main__`'s `__getattr__`."""
        names = vars(self.module)
        if not name.startswith("__") and name not in names and (content := self._spares.pop(name, None)):
            try:
                names[name] = pickle.loads(content)
            except ImportError as error:
                raise AttributeError(f"the script's {name} cannot be loaded: {error}") from error
        if name.startswith("__") or name not in names:
            raise AttributeError(f"module '__main__' has no attribute {name!r}")
        return names[name]

    def _new_module(self) -> types.ModuleType:
        module = types.ModuleType("__main__")
        module.__spec__ = ModuleSpec(_CHILD, None)
        module.__package__ = self.script.package
        vars(module)["__getattr__"] = self.find
        if self.script.file and self.script.original_file:
            # Paths built from it may lead to files that the snapshot left out.
            is_here = os.path.exists(self.script.original_file)
            module.__file__ = self.script.original_file if is_here else self._located(self.script.file)
        return module

    def _located(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, path))

    def _present(self, paths: tuple[str, ...]) -> list[str]:
        return [each for each in map(self._located, paths) if os.path.exists(each)]

    def _take_steps(self, late: bool) -> None:
        for step in self._steps:
            if step.late == late and (step.library is None or step.library in sys.modules):
                _take(step)


def _take(step: Step) -> None:
    try:
        pickle.loads(step.action)()
    except ModuleNotFoundError:
        pass  # a trial that needs the module will say so
    except Exception as error:
        text = f"The script's {step.subject} cannot be repeated in the trial: {error!r}."
        if step.required:
            raise HpodError(f"{text} Move it into the function.") from error
        print(f"hpod: {text} If the trial needs it, move it into the function.", file=sys.stderr)


def _main() -> Main:
    assert Main.current is not None
    return Main.current


# Stored pickles call the functions below by name.


def define(name: str | None, qualified_name: str, build: Callable[..., Any], *arguments: Any) -> Any:
    """A function or class of the script. `pickle` finds it only if `__main__` has that very object."""
    main = _main()
    if name in main.definitions:
        return main.definitions[name]
    built = build(*arguments)
    built.__qualname__ = qualified_name
    if name is not None:
        main.definitions[name] = built
        setattr(main.module, name, built)
    return built


def defined(name: str) -> Any:
    return _main().definitions[name]


def function_of_main(code: types.CodeType, closure: tuple[types.CellType, ...] | None) -> Any:
    return types.FunctionType(code, vars(_main().module), None, None, closure)


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def code_from(file: str, build: Callable[..., types.CodeType], *arguments: Any) -> types.CodeType:
    """Tracebacks and `inspect.getsource` need the file's name."""
    located = file if file.startswith("<") else os.path.join(_main().root, file)
    return build(*arguments).replace(co_filename=located)
