"""Whether a search needs the script's folder, which may be a whole home folder, and is slow to send."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle

import hpod


def needs_folder(task: object) -> bool:
    """It does if it holds code of the user's, and the script has imported a file of its folder."""
    main = sys.modules["__main__"]
    script = getattr(main, "__file__", None)
    folders = [Path.cwd(), *([Path(script).parent] if script else [])]
    installed = (sys.prefix, sys.base_prefix, os.path.dirname(hpod.__file__))
    own = {
        name
        for name, file in module_files().items()
        if sys.modules.get(name) is not main
        and "-packages" not in file
        and not file.startswith(installed)
        and any(map(Path(file).is_relative_to, folders))
    }
    return bool(own) and not _modules_in(task).isdisjoint({"__main__", *own})


def module_files() -> dict[str, str]:
    """By name. A lazy module is left out, since it would load when it is looked at."""
    plain = {name: each for name, each in sys.modules.copy().items() if type(each) is types.ModuleType}
    return {name: file for name, each in plain.items() if (file := vars(each).get("__file__"))}


def _modules_in(task: object) -> set[str]:
    modules = set()

    class Noting(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            modules.add(str((obj if isinstance(obj, (type, types.FunctionType)) else type(obj)).__module__))
            return super().reducer_override(obj)

    with contextlib.suppress(Exception):  # the submit says why it cannot be pickled
        Noting(io.BytesIO()).dump(task)
    return modules
