"""What `import hpod` finds in an experiment's own environment. It puts the worker's hpod in its place.

hpod's modules get their few libraries from a private package, so the user's code sees the environment's
versions of them, or none. This file must still parse in a Python that is too old for hpod.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_HOME = os.path.dirname(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
_PRIVATE = "_hpod_libraries"
_LIBRARIES = ("cloudpickle", "msgpack", "msgspec", "psutil", "ruamel")


def _import(name: str, scope: Any = None, inner: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    top = name.partition(".")[0]
    if level or top not in _LIBRARIES:
        return builtins.__import__(name, scope, inner, fromlist, level)
    module = builtins.__import__(f"{_PRIVATE}.{name}", scope, inner, fromlist)
    return module if fromlist else sys.modules[f"{_PRIVATE}.{top}"]


_BUILTINS = {**vars(builtins), "__import__": _import}


class _SourceLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        module.__builtins__ = _BUILTINS
        super().exec_module(module)
        if module.__name__ == f"{_PRIVATE}.psutil._common":  # it would look itself up under its usual name
            module.get_procfs_path = lambda: "/proc"


class _MsgspecLoader(importlib.machinery.ExtensionFileLoader):
    """As it loads, the compiled core imports `msgspec._utils` by that very name."""

    def create_module(self, spec: Any) -> Any:
        return self._under_usual_names(super().create_module, spec)

    def exec_module(self, module: Any) -> None:
        self._under_usual_names(super().exec_module, module)

    def _under_usual_names(self, function: Any, argument: Any) -> Any:
        ours = {name: importlib.import_module(f"{_PRIVATE}.{name}") for name in ("msgspec", "msgspec._utils")}
        theirs = {name: sys.modules[name] for name in ours if name in sys.modules}
        sys.modules.update(ours)
        try:
            return function(argument)
        finally:
            for name in ours:
                del sys.modules[name]
            sys.modules.update(theirs)


class _Finder:
    def __init__(self, libraries: str) -> None:
        self._libraries = libraries

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name == _PRIVATE:
            package = importlib.machinery.ModuleSpec(name, None, is_package=True)
            package.submodule_search_locations = [self._libraries]
            return package
        if name.partition(".")[0] not in ("hpod", _PRIVATE):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path or [_HOME])
        if spec and spec.origin and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _SourceLoader(name, spec.origin)
        elif spec and spec.origin and name == f"{_PRIVATE}.msgspec._core":
            spec.loader = _MsgspecLoader(name, spec.origin)
        return spec


def _libraries() -> str:
    version = "{}.{}".format(*sys.version_info)
    if sys.version_info < (3, 10):  # noqa: UP036
        raise ImportError(f"hpod needs Python 3.10 or later, and {sys.executable} is {version}")
    suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
    folder = os.path.join(os.environ.get("HPOD_LIBRARIES", ""), f"for{suffix}")
    if not os.path.isdir(folder):
        raise ImportError(
            f"hpod was not set up for {sys.executable}. Name that interpreter with `python` in the "
            "experiment, and import hpod in a file of the code folder"
        )
    return folder


def _become_hpod() -> None:
    sys.meta_path.insert(0, _Finder(_libraries()))
    del sys.modules["hpod"]
    importlib.import_module("hpod")
    # Now, and not at the first report, when another thread could see it under its usual name.
    importlib.import_module(f"{_PRIVATE}.msgspec")


if __name__ == "hpod":
    _become_hpod()
