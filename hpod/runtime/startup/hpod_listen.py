"""Passes on what a process logs through another library, and changes nothing about that logging.

It is imported by programs whose Python is older and has no hpod, so it needs only the standard library.
A message is a dict, which `hpod.runtime.listening` reads. A program sends each as a line of JSON.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import operator
import os
import socket
import sys
import threading

TYPE_CHECKING = False  # importing typing would slow the start of every Python that the program runs
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Any

#: Holds the path of a JSON file with the `brief`.
BRIEF_VARIABLE = "HPOD_LISTEN"
GO = b"g"
LEAVE = b"l"
# The kinds of logging.
ROW = "row"
COUNTED_ROW = "counted"  # its step only tells it from the row before
OPEN_ROW = "open"  # the next call adds to it
SUMMARY = "summary"  # a run's result, which replaces what was said before


def _sibling(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}" if __package__ else name)


class Tap:
    """Wraps a library's functions once in a process, which may go on to run several trials."""

    def __init__(self) -> None:
        self.brief: dict[str, Any] = {}  # about the trial; see `hpod.runtime.listening.brief`
        self.sink: Callable[[dict[str, Any]], None] | None = None
        self.after_import = _sibling("hpod_after_import").after_import
        # A program cannot import them later, when their folder is off its path.
        self._libraries = {
            name: _sibling(f"hpod_listen_{name}") for name in ("wandb", "tensorboard", "mlflow")
        }
        self._heard: set[str] = set()
        self._thread = threading.local()

    def open(self, brief: dict[str, Any], sink: Callable[[dict[str, Any]], None]) -> None:
        self.brief = brief
        self.sink = sink
        self.attach(brief["library"])

    def close(self) -> None:
        self.brief = {}
        self.sink = None
        self._heard = set()

    def attach(self, library: str) -> None:
        self._heard.add(library)
        if module := self._libraries.pop(library, None):
            module.attach(self)

    def wrap(self, library: str, owner: Any, name: str, hear: Callable[..., None]) -> None:
        """`hear` gets the arguments of each call that has succeeded, unless another such call made it."""
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def tapped(*arguments: Any, **keywords: Any) -> Any:
            if library not in self._heard or getattr(self._thread, "is_inside", False):
                return original(*arguments, **keywords)
            self._thread.is_inside = True
            try:
                result = original(*arguments, **keywords)
            finally:
                self._thread.is_inside = False
            hear(*arguments, **keywords)
            return result

        setattr(owner, name, tapped)

    def wants(self, name: str) -> bool:
        return name in self.brief.get("objectives", ())

    def log(self, values: Mapping[str, Any], step: Any = None, source: str = "", kind: str = ROW) -> None:
        """`source` tells one run or writer from another. Only numbers are passed on."""
        numbers = {str(name): _number(value) for name, value in values.items()}
        metrics = {name: number for name, number in numbers.items() if number is not None}
        whole = _number(step)
        whole = int(whole) if whole is not None and 0 <= whole < 2**62 else None
        self.send({"metrics": metrics, "step": whole, "source": source, "kind": kind})

    def send(self, message: dict[str, Any]) -> None:
        if self.sink is not None and _rank() == 0:
            self.sink(message)


def _number(value: Any) -> float | None:
    """Images, tables, texts and arrays have none."""
    if isinstance(value, (str, bytes)):
        return None
    try:
        if hasattr(value, "item"):
            value = value.item()
        return operator.index(value) if isinstance(value, int) and abs(value) < 2**63 else float(value)
    except Exception:  # each library has errors of its own for that
        return None


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if hasattr(distributed, "get_rank") and distributed and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)


class Connection:
    """A program's way to its trial. At the objective it waits, as `hpod.report` does."""

    def __init__(self, address: str, objective: str) -> None:
        self.has_sent_objective = False
        self.session: Any = None  # set if this process speaks for the trial
        self._address = address
        self._pid = os.getpid()
        self._objective = objective
        self._is_row_open = False
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._socket: socket.socket | None = None
        self._lock = threading.RLock()

    def __call__(self, message: dict[str, Any]) -> None:
        if "metrics" in message:
            if os.getpid() == self._pid:  # a forked child would never give the trial back
                _borrow_trial()
            if self.session is not None:
                self.session.hear(message)
                return
        with self._lock:
            waits = "metrics" in message and (self._objective in message["metrics"] or self._is_row_open)
            if "metrics" in message:
                self._is_row_open = waits and message["kind"] == OPEN_ROW
            self.has_sent_objective |= waits
            try:
                self._socket = self._socket or self._connect()
                self._socket.sendall(json.dumps({**message, "waits": waits}).encode() + b"\n")
                answer = self._socket.recv(1) if waits else GO
            except OSError:  # the trial is over
                answer = LEAVE
        if answer != GO:
            raise SystemExit(0)

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(None)  # the program may have set a default
        with short_path(self._address) as address:
            connection.connect(address)
        return connection


@contextlib.contextmanager
def short_path(path: str) -> Iterator[str]:
    """Another name for a socket, whose path may have only about 100 bytes. It lasts until the block ends."""
    folder, name = os.path.split(path)
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux":
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            link = f"/proc/self/fd/{descriptor}"
        else:
            link = f"/tmp/hpod-{os.urandom(8).hex()}"  # TMPDIR is what is long on macOS
            os.symlink(folder, link)
            stack.callback(os.unlink, link)
        yield f"{link}/{name}"


def _borrow_trial() -> None:
    """A program that imports hpod may report too, so it speaks for the trial from the start."""
    if "hpod" in sys.modules:
        with contextlib.suppress(ImportError):  # a release of hpod that cannot listen
            importlib.import_module("hpod.runtime.listening")
            sys.modules["hpod"].current_trial()


def watch() -> None:
    with open(os.environ[BRIEF_VARIABLE], encoding="utf-8") as file:
        brief = json.load(file)
    tap.open(brief, Connection(brief["address"], brief["objectives"][0]))


tap = Tap()
