"""`__main__` in a process that a trial starts with multiprocessing's spawn or forkserver."""

from __future__ import annotations

import importlib.util
import os
from typing import Any

from hpod.model.pickles import PICKLED
from hpod.runtime.script import Main

if __name__ == "__mp_main__":
    _loader = importlib.util.find_spec(PICKLED)  # multiprocessing has handed over `sys.path`
    assert _loader is not None and _loader.origin is not None
    _main = Main(os.path.dirname(_loader.origin), in_script=False)
    _main.set_up()
    _main.function()

    def __getattr__(name: str, main: Main = _main) -> Any:
        return main.find(name)

    del annotations, importlib, os, Any, PICKLED, Main, _loader, _main  # the script may use these names
