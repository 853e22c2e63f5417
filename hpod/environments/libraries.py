"""Private copies of the libraries that hpod needs inside a trial. `bridge/hpod.py` loads them."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import shutil
from collections.abc import Mapping
from pathlib import Path

from hpod.environments import cache, tools
from hpod.environments.interpreter import Interpreter

VARIABLE = "HPOD_LIBRARIES"
OWN_SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]
_ANY_PYTHON = ("cloudpickle", "ruamel.yaml")
_COMPILED = ("msgpack", "msgspec", "psutil")


@functools.cache
def root() -> Path:
    """It holds a folder for each kind of interpreter."""
    return cache.root() / f"libraries-{cache.key(_pinned(*_ANY_PYTHON, *_COMPILED))}"


def provide_own() -> None:
    """For interpreters of the worker's own kind. It takes no network."""
    cache.once(root() / f"for{OWN_SUFFIX}", lambda folder: _copy(folder, *_ANY_PYTHON, *_COMPILED))


def provide(interpreter: Interpreter, variables: Mapping[str, str]) -> None:
    def fill(folder: Path) -> None:
        _copy(folder, *_ANY_PYTHON)
        purpose = f"what hpod needs in Python {interpreter.release} could not be installed"
        # With a hard link, this and the environment's own copy would be loaded as one library.
        options = ["--no-deps", "--link-mode=copy", f"--python={interpreter.path}", f"--target={folder}"]
        tools.run_uv(purpose, ["pip", "install", "--quiet", *options, *_pinned(*_COMPILED)], variables)

    cache.once(root() / f"for{interpreter.suffix}", fill)


def cloudpickle_alone() -> Path:
    """A folder for PYTHONPATH, since a pickled function asks for cloudpickle by that name."""
    return cache.once(root() / "cloudpickle", lambda folder: _copy(folder, "cloudpickle"))


def _pinned(*names: str) -> list[str]:
    return [f"{name}=={importlib.metadata.version(name)}" for name in names]


def _copy(folder: Path, *names: str) -> None:
    for name in names:
        spec = importlib.util.find_spec(name)
        assert spec is not None and spec.origin is not None
        shutil.copytree(Path(spec.origin).parent, folder.joinpath(*name.split(".")))
