"""Asking for an experiment's environment. A process of its own does the work, and ends with the asker."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.exits import describe_exit


@dataclass(frozen=True)
class Order:
    python: str | None  # as in the settings, with its variables filled in
    requirements: str | None
    files: dict[str, str]  # the paths of the snapshot's, by name
    origin: str  # the folder that the snapshot was taken from
    inherited: dict[str, str]  # the worker's variables
    env: dict[str, str]  # the experiment's
    command: tuple[str, ...] | None = None  # None: a function is called
    pickled_by: str | None = None  # the version of Python


@dataclass(frozen=True)
class Environment:
    python: str
    variables: dict[str, str]  # all that a trial starts with
    import_paths: tuple[str, ...]  # the folders of the snapshot that hold the project's own packages
    needed: tuple[str, ...]  # paths that a cleared cache would take away

    @property
    def is_there(self) -> bool:
        return all(map(os.path.exists, self.needed))


@dataclass(frozen=True)
class Answer:
    environment: Environment | None = None
    error: str = ""


class Preparation:
    """`result` fails with an HpodError, whose first line is a clause and whose others are a tool's output."""

    def __init__(self, order: Order) -> None:
        self.result: Future[Environment] = Future()
        self.result.set_running_or_notify_cancel()
        # With -m, the user's modules in the working directory could stand in for those that hpod imports.
        start = f"import sys; sys.path[:] = {sys.path[1:] + sys.path[:1]!r}"
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"{start}; from hpod.environments.preparing import main; main()"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        threading.Thread(target=self._ask, args=[order], name="environment", daemon=True).start()

    def abandon(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def _ask(self, order: Order) -> None:
        process = self._process
        assert process.stdin is not None and process.stdout is not None
        unsent = codec.pack(order)
        with contextlib.suppress(OSError, ValueError):  # it has ended, or was abandoned
            while unsent:
                unsent = unsent[process.stdin.write(unsent) :]
        with process.stdout, process.stdin:
            output = process.stdout.read()
        code = process.wait()
        try:
            answer = codec.decode(Answer, output)
        except codec.MalformedError:
            answer = Answer(error=f"the process that prepares its environment {describe_exit(code)}")
        if answer.environment:
            self.result.set_result(answer.environment)
        else:
            self.result.set_exception(HpodError(answer.error))


def prepare(order: Order) -> Environment:
    """Here and now, for a command that cannot go on without it."""
    preparation = Preparation(order)
    try:
        return preparation.result.result()
    except HpodError as error:
        raise HpodError(f"This machine cannot run the experiment's code: {error}") from None
    finally:
        preparation.abandon()


def paths_of(files: Mapping[str, Path | bytes]) -> dict[str, str]:
    """For `Order.files`, from a snapshot's entries."""
    return {name: str(path) for name, path in files.items() if isinstance(path, Path) and path.is_file()}
