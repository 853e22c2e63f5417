"""Calls back when a module has been imported. It needs only the standard library."""

from __future__ import annotations

import importlib.machinery
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every Python that the program runs
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    """`callback` gets the module before its importer does, or at once if it is imported already."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, callback))


class _Finder:
    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self._name = name
        self._callback = callback
        self._is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._is_asking:
            return None
        spec = self._ask_the_others(path, target)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_call(module: Any) -> None:
            execute(module)
            self._callback(module)

        loader.exec_module = execute_and_call
        return spec

    def _ask_the_others(self, path: Any, target: Any) -> Any:
        """Among them may be another hook for the same module, which asks this one in turn."""
        self._is_asking = True
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            return next(filter(None, (each.find_spec(self._name, path, target) for each in finders)), None)
        finally:
            self._is_asking = False
