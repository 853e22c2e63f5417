"""Functions and plug-ins from a script or notebook, as files for the code snapshot."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import io
import pickle
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hpod.client.snapshot.import_paths import is_installed
from hpod.model.errors import InputError
from hpod.model.pickles import ATTACHED, PICKLED
from hpod.model.plugins import Scheduler, Searcher
from hpod.model.registry import Registry
from hpod.runtime import script

#: A file that changes when the calling script has set things up differently.
SET_UP = f"{PICKLED}.set-up"
_LARGEST_READ_BYTES = 1 << 20
_OWN_MODULE = re.compile(rb"hpod(?:\.\w+)+")
_LOADER = '''\
"""Written by hpod. Each name is unpickled at its first use, so a driver never loads the training code."""

import pathlib
import pickle


def __getattr__(name):
    path = pathlib.Path(__file__).with_suffix(f".{name}.pkl")
    if not path.is_file():
        raise AttributeError(name)
    try:
        globals()[name] = pickle.loads(path.read_bytes())
    except AttributeError as error:
        raise ImportError(f"{name} cannot be unpickled: {error}") from error
    return globals()[name]
'''


class Pickles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pickles: dict[str, bytes] = {}
        #: By file name. Unlike the files' own checksums, they are the same in the next run of a script.
        self.digests: dict[str, str] = {}
        self.modules: set[str] = set()
        self.own_modules: tuple[str, ...] = ()  # of hpod's, those that a trial imports to load the function
        self.warnings: tuple[str, ...] = ()
        self._function: tuple[str, Any] | None = None
        self._script_files: dict[str, bytes] = {}
        self._attached: dict[str, Path] = {}

    @property
    def size(self) -> int:
        attached = sum(each.stat().st_size for each in self._attached.values())
        return attached + sum(map(len, self._pickles.values()))

    def texts(self) -> list[str]:
        """The words and paths that the pickles hold, if they are small enough to be code."""
        small = (content for content in self._pickles.values() if len(content) < _LARGEST_READ_BYTES)
        return [each.decode() for content in small for each in re.findall(rb"[ -~]{2,}", content)]

    def files(self) -> dict[str, bytes | Path]:
        if not self._pickles:
            return {}
        pickles = {_file_name(name): content for name, content in self._pickles.items()}
        return {f"{PICKLED}.py": _LOADER.encode(), **pickles, **self._script_files, **self._attached}

    def capture_script(self, files: Mapping[str, Path], settings: str) -> None:
        """Pickle the function anew, with the script that passed it. `files` are the snapshot's.

        Its digest stays that of cloudpickle's own pickle, which holds no file names.
        """
        if self._function is None:
            return
        from hpod.client.script import capture

        name, function = self._function
        home = _home(function)
        file = getattr(home, "__file__", None)
        is_sent = file is not None and Path(file).resolve() in files.values() and _is_on_path(home)
        with _by_value(None if is_sent or self._is_importable(home) else home):
            captured = capture(name, function, self._folder, files, settings)
        self._pickles[name] = captured.function
        self._script_files = {script.FILE: captured.script, SET_UP: captured.fingerprint}
        self.digests[SET_UP] = hashlib.sha256(captured.fingerprint).hexdigest()
        named = {
            each.decode()
            for part in (captured.function, captured.script)
            for each in _OWN_MODULE.findall(part)
        }
        self.own_modules = tuple(sorted(named & sys.modules.keys()))
        self.warnings = captured.warnings

    def replace_objects(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """The experiment's keys, with a reference wherever they held code."""
        replaced = dict(keys)
        if callable(keys.get("run")):
            replaced["run"] = self._add("run", keys["run"])
            self._function = (replaced["run"].partition(":")[2], keys["run"])
            if isinstance(attached := getattr(keys["run"], "_hpod_attached", None), Path):
                self._attached = {ATTACHED: attached}
        for key in ("searcher", "scheduler"):
            if key in keys:
                replaced[key] = self._plugin(key, keys[key])
        if (callbacks := keys.get("callbacks")) is not None:
            several = callbacks if isinstance(callbacks, (list, tuple)) else [callbacks]
            replaced["callbacks"] = [self._plugin("callbacks", each) for each in several]
        return replaced

    def registered(self, registry: Registry, name: str) -> str:
        """A reference to what this process registered under `name`; else the name itself."""
        factory = registry.registered(name)
        return name if factory is None else self._add(registry.noun, factory, name=name.lower())

    def _plugin(self, key: str, given: Any) -> Any:
        if given is None or isinstance(given, str):
            return given
        if isinstance(given, Mapping):
            return {**given, "name": self._plugin(key, given["name"])} if "name" in given else given
        if type(given).__module__ == "builtins" and not callable(given):
            return given  # refused by the check of the settings
        return self._add(key, given, instance=isinstance(given, (Searcher, Scheduler)) or not callable(given))

    def _add(self, key: str, value: Any, instance: bool = False, name: str | None = None) -> str:
        stem = re.sub(r"\W|^(?=\d)", "_", name or name_of(value), flags=re.ASCII)
        # Without regard to case, which some file systems ignore.
        taken = {"pathlib", "pickle", *(each.lower() for each in self._pickles)}
        name = next(each for each in _numbered(stem) if each.lower() not in taken)
        try:
            content = self._dump(value)
        except Exception as error:  # pickling runs the objects' own code
            raise InputError(
                f"{key}: {name_of(value)}, or something that it uses, cannot be pickled: {error}. Create "
                "that inside the function, or put the code in a file and name it as file.py:name."
            ) from None
        if instance:
            content = pickle.dumps(functools.partial(pickle.loads, content))
        self._pickles[name] = content
        self.digests[f"{PICKLED}.py"] = hashlib.sha256(_LOADER.encode()).hexdigest()
        self.digests[_file_name(name)] = hashlib.sha256(_without_class_ids(content)).hexdigest()
        return f"{PICKLED}:{name}"

    def _dump(self, value: Any) -> bytes:
        import cloudpickle

        from hpod.client.script_pickling import imported_by_name

        modules = self.modules

        class Noting(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, obj: Any) -> Any:
                named = obj if isinstance(obj, (type, types.FunctionType)) else type(obj)
                modules.add(obj.__name__ if isinstance(obj, types.ModuleType) else str(named.__module__))
                return imported_by_name(obj) or super().reducer_override(obj)

        file = io.BytesIO()
        home = _home(value)
        with _by_value(None if self._is_importable(home) else home):
            Noting(file).dump(value)
        return file.getvalue()

    def _is_importable(self, module: types.ModuleType | None) -> bool:
        """Whether a worker will find the module under its name: installed, or in the snapshot."""
        if module is None:
            return True
        file = getattr(module, "__file__", None)
        parts = module.__name__.split(".")
        if file is None or parts[0] in ("hpod", "__main__") or is_installed(Path(file)):
            return True
        expected = self._folder.joinpath(*parts)
        return Path(file).resolve() in (expected.with_suffix(".py"), expected / "__init__.py")


def _home(value: Any) -> types.ModuleType | None:
    return sys.modules.get(getattr(_unwrapped(value), "__module__", ""))


def _is_on_path(module: Any) -> bool:
    """It is not if it was loaded by its file's name."""
    file = Path(module.__file__).resolve()
    places = (Path(each, *module.__name__.split(".")).resolve() for each in sys.path)
    return any(file in (each.with_suffix(".py"), each / "__init__.py") for each in places)


@contextlib.contextmanager
def _by_value(module: types.ModuleType | None) -> Iterator[None]:
    import cloudpickle

    with contextlib.ExitStack() as stack:
        if module is not None:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def name_of(value: Any) -> str:
    value = _unwrapped(value)
    name = str(value.__name__ if inspect.isroutine(value) or inspect.isclass(value) else type(value).__name__)
    return "function" if name == "<lambda>" else name


def _unwrapped(value: Any) -> Any:
    return _unwrapped(value.func) if isinstance(value, functools.partial) else value


def _file_name(name: str) -> str:
    return f"{PICKLED}.{name}.pkl"


def _numbered(stem: str) -> Iterator[str]:
    yield stem
    yield from (f"{stem}_{number}" for number in range(2, sys.maxsize))


def _without_class_ids(content: bytes) -> bytes:
    """cloudpickle gives each class that it pickles by value a random id."""
    from cloudpickle import cloudpickle

    for class_id in list(getattr(cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", ())):
        content = content.replace(class_id.encode(), b"")
    return content
