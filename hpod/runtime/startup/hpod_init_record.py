"""What `hpod init --from` learns inside the script that it runs, written as a line of JSON for each fact."""

from __future__ import annotations

import functools
import importlib
import json
import os
from collections.abc import Callable
from typing import Any

#: Holds the path of the file to append to. Its folder is the run's own, with the copy of the code inside.
RECORD_VARIABLE = "HPOD_INIT_RECORD"
#: `exit` ends the script as soon as its options are known, and `go` lets it train.
OPTIONS_VARIABLE = "HPOD_INIT_OPTIONS"
# As `hpod.runtime.listening` briefs a program that has no parameters, and must not reach W&B's server.
_BRIEF = {"objectives": [""], "config": {}, "dotted": {}, "has_no_account": True, "address": None}


def watch() -> None:
    path = os.environ[RECORD_VARIABLE]
    # The processes that the script starts have other options, so they do not inherit this.
    after_options = os.environ.pop(OPTIONS_VARIABLE, None)

    def write(**fact: Any) -> None:
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps(fact).encode() + b"\n")

    def found(parser: str, describe: Callable[[], list[dict[str, Any]]], is_final: bool) -> None:
        try:
            write(parser=parser, options=describe(), is_final=is_final)
        except Exception as error:  # a release whose insides differ is no fault of the script's
            write(unreadable=f"{parser} ({error!r})")
            return
        if is_final and after_options == "exit":
            os._exit(0)

    def hear(library: str, message: dict[str, Any]) -> None:
        write(library=library, **message)

    importlib.import_module("hpod_write_guard").guard(os.path.dirname(path), write)
    for library in ("wandb", "tensorboard", "mlflow"):
        tap = importlib.import_module("hpod_listen").Tap()
        tap.open({**_BRIEF, "library": library}, functools.partial(hear, library))
    if after_options:
        importlib.import_module("hpod_parser_hooks").attach(found)
