"""Pickles whose functions and classes are rebuilt inside a trial's stand-in for `__main__`."""

from __future__ import annotations

import dis
import functools
import importlib
import io
import linecache
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from hpod.runtime import script

#: Among the `words` if the code finds names at run time: through the module, or by going past it.
LOOKS_IN_MODULE = "<getattr>"
LOOKS_IN_GLOBALS = "<globals>"
_CACHED = type(functools.cache(len))


class _Limited(io.BytesIO):
    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self._most_bytes = most_bytes

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._most_bytes:
            raise OverflowError("it is too large")
        return super().write(data)


class ScriptPickles:
    def __init__(self, files: Mapping[str, Path]) -> None:
        """`files` are the snapshot's."""
        self.main = vars(sys.modules["__main__"])
        self.names_of_files = {path: name for name, path in files.items()}
        self.sources: dict[str, list[str]] = {}
        #: What the function's pickle gives `__main__`, and the names and constants in its code.
        self.definitions: set[str] = set()
        self.globals: set[str] = set()
        self.words: set[str] = set()

    def dump_function(self, function: Any) -> bytes:
        file = io.BytesIO()
        pickler = _Pickler(file, self, after_function=False)
        pickler.dump(function)
        self.definitions = pickler.definitions
        self.globals = pickler.globals
        self.words = pickler.words
        return file.getvalue()

    def dump(self, value: Any, most_bytes: int = sys.maxsize, after_function: bool = False) -> bytes:
        """`after_function`: it is loaded while a trial runs, and must not reset what that is using."""
        file = _Limited(most_bytes)
        _Pickler(file, self, after_function).dump(value)
        return file.getvalue()

    def file_name(self, file: str) -> str:
        """From the snapshot, if it is there."""
        if name := self.names_of_files.get(Path(file).resolve()):
            return name
        if not Path(file).is_file() and (lines := linecache.getlines(file)):
            self.sources[file] = lines
        return file


def imported_by_name(value: Any) -> tuple[Any, ...] | None:
    """For a module with a class of its own, such as `torch.backends.cudnn`, which cloudpickle refuses."""
    kind = type(value)
    if kind is types.ModuleType or not issubclass(kind, types.ModuleType):
        return None
    name = value.__name__
    # One that says how to pickle it keeps its way.
    if kind.__reduce__ is not object.__reduce__ or sys.modules.get(name) is not value:
        return None
    return importlib.import_module, (name,)


def _look_ups(code: types.CodeType) -> Iterator[str]:
    if {"sys", "modules"} <= set(code.co_names) or "__main__" in (*code.co_names, *code.co_consts):
        yield LOOKS_IN_MODULE
    called = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    if called & {"globals", "eval", "exec"} or "__subclasses__" in code.co_names:
        yield LOOKS_IN_GLOBALS


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, shared: ScriptPickles, after_function: bool) -> None:
        super().__init__(file)
        self.definitions: set[str] = set()
        self.globals: set[str] = set()
        self.words: set[str] = set()
        self._shared = shared
        self._after_function = after_function

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            self.words.update(obj.co_names, (each for each in obj.co_consts if isinstance(each, str)))
            self.words.update(_look_ups(obj))
            build, arguments = self.dispatch_table[types.CodeType](obj)
            return script.code_from, (self._shared.file_name(obj.co_filename), build, *arguments)
        if not issubclass(type(obj), (type, types.FunctionType, _CACHED)):
            return imported_by_name(obj) or super().reducer_override(obj)
        qualified_name = getattr(obj, "__qualname__", "")
        name = qualified_name if self._shared.main.get(qualified_name) is obj else None
        if self._after_function and name in self._shared.definitions:
            return script.defined, (name,)
        reduced = self._by_value(obj)
        is_built_in = reduced is NotImplemented or (len(reduced) == 2 and isinstance(obj, type))
        if is_built_in:
            return reduced
        if name:
            self.definitions.add(name)
        build, arguments, *rest = reduced
        return script.define, (name, qualified_name, build, *arguments), *rest

    def _by_value(self, obj: Any) -> Any:
        if isinstance(obj, _CACHED):
            is_own = obj.__module__ == "__main__"
            return (script.cached, (obj.__wrapped__, obj.cache_parameters())) if is_own else NotImplemented
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or getattr(obj, "__globals__", None) is not self._shared.main:
            return reduced
        _, (code, *_, closure), state, *rest = reduced
        used = state[1]["__globals__"]
        for name in self._shared.globals.intersection(used) if self._after_function else ():
            del used[name]
        self.globals.update(used)
        return script.function_of_main, (code, closure), state, *rest
