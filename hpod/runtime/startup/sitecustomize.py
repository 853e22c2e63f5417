"""Python imports this as a `command` experiment's program starts, since its folder is on PYTHONPATH."""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start() -> None:
    try:
        importlib.import_module("hpod_device_pin").guard_program()
        importlib.import_module("hpod_argparse_record").watch()
        importlib.import_module("hpod_output_order").keep()
        importlib.import_module("hpod_post_mortem").watch()
        if "HPOD_LISTEN" in os.environ:
            importlib.import_module("hpod_listen").watch()
        if "HPOD_INIT_RECORD" in os.environ:
            importlib.import_module("hpod_init_record").watch()
    finally:
        # The program finds the path, and the sitecustomize, that it would have without hpod.
        sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _FOLDER]
        _run_hidden_module()


def _run_hidden_module() -> None:
    """The sitecustomize that this one came before, such as Debian's or the user's own."""
    if importlib.machinery.PathFinder.find_spec("sitecustomize") is not None:
        ours = sys.modules.pop("sitecustomize")
        try:
            importlib.import_module("sitecustomize")
        finally:
            sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    _start()
