"""Keeps a Python process on its trial's devices, whatever it writes into the visibility variables.

It is also imported by programs whose Python is older and has no hpod, so it needs only the standard library.
"""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable
from typing import Any

#: Holds the arguments of `Pin`, as JSON.
PIN_VARIABLE = "HPOD_DEVICE_PIN"
CUDA_MASK = "CUDA_VISIBLE_DEVICES"
HIP_MASK = "HIP_VISIBLE_DEVICES"
ROCR_MASK = "ROCR_VISIBLE_DEVICES"

# The mixins of collections.abc run under the name of the private module that defines them.
_MAPPING_MODULES = (__name__, "os", "collections.abc", "_collections_abc")


class Pin:
    """The devices of one trial.

    `masks` are the visibility variables as the trial was given them, with None for one that must stay unset.
    `labels` are the devices as users know them. `note` is the file in which a process leaves its warning.
    `shared` are the settings with which the submitting script chose the devices for all its trials.
    """

    def __init__(
        self, masks: dict[str, str | None], labels: list[str], note: str, shared: dict[str, str]
    ) -> None:
        self.shared = shared
        self.masks = masks
        self.labels = labels
        self.note = note
        self.devices = _entries(masks[CUDA_MASK] or "")

    def as_text(self) -> str:
        return json.dumps(
            {"masks": self.masks, "labels": self.labels, "note": self.note, "shared": self.shared}
        )

    def settle(self, name: str, asked: str | None) -> tuple[dict[str, str | None], bool]:
        """What to set when `name` is set to `asked` or unset, and whether that means other devices."""
        if asked == self.masks[name] and name == ROCR_MASK:
            return {name: asked}, False
        if asked is None:
            return {name: self.masks[name]}, True
        if asked == self.shared.get(name):
            return dict(self.masks), False
        entries = _entries(asked)
        chosen, overruled = self._choose(entries)
        value = ",".join(chosen) if entries else asked
        # HIP's variable overrides CUDA's, so they move together. ROCR's renumbers both, so it stays.
        return {each: given if each == ROCR_MASK else value for each, given in self.masks.items()}, overruled

    def _choose(self, entries: list[str]) -> tuple[list[str], bool]:
        if all(map(self._is_own, entries)):
            return entries, False
        if all(each.isdecimal() and int(each) < len(self.devices) for each in entries):
            places = [int(each) for each in entries]
        elif all(each in self.labels for each in entries):
            places = [self.labels.index(each) for each in entries]
        else:
            return self.devices[: len(entries)], True
        return [self.devices[each] for each in places], entries != [self.labels[each] for each in places]

    def _is_own(self, entry: str) -> bool:
        """CUDA takes the start of an id for the whole."""
        return any(
            each == entry or (not entry.isdecimal() and each.startswith(entry)) for each in self.devices
        )

    def leave_note(self, warning: str) -> None:
        """The first process to leave one speaks for all."""
        try:
            os.makedirs(os.path.dirname(self.note), exist_ok=True)
            with open(self.note, "x", encoding="utf-8") as file:
                file.write(warning + "\n")
        except OSError:
            pass


def guard_program() -> None:
    """Hold this interpreter to the trial that started it, if one did."""
    if PIN_VARIABLE not in os.environ:
        return
    pin = Pin(**json.loads(os.environ[PIN_VARIABLE]))
    guard = Guard(pin, pin.leave_note)
    changed = [(name, os.environ.get(name)) for name in pin.masks if os.environ.get(name) != pin.masks[name]]
    for name, value in changed:
        guard.write(name, value, culprit="A command that starts Python")
    guard.install()


class Guard:
    """Stands between the process and its environment. A mask counts once the driver has read it."""

    def __init__(self, pin: Pin, warn: Callable[[str], None]) -> None:
        self._pin = pin
        self._warn = warn
        self._warned = False
        self._plain = type(os.environ)
        self._putenv = os.putenv
        self._unsetenv = os.unsetenv
        self._writing = False

    def install(self) -> None:
        # The objects stay the same ones, since `from os import environ` may have run already.
        guarded = _guarded_class(self._plain)
        guarded.guard = self
        os.environ.__class__ = os.environb.__class__ = guarded
        os.putenv = self._guarded_putenv  # type: ignore[assignment]
        os.unsetenv = self._guarded_unsetenv  # type: ignore[assignment]

    def remove(self) -> None:
        os.environ.__class__ = os.environb.__class__ = self._plain  # type: ignore[assignment]
        os.putenv = self._putenv
        os.unsetenv = self._unsetenv

    def write(self, name: str, asked: str | None, culprit: str = "") -> None:
        values, overruled = self._pin.settle(name, asked)
        self._writing = True
        try:
            for each, value in values.items():
                if value is not None:
                    self._plain.__setitem__(os.environ, each, value)
                elif each in os.environ:
                    self._plain.__delitem__(os.environ, each)
        finally:
            self._writing = False
        if overruled and not self._warned:
            self._warned = True
            self._warn(
                f"{culprit or _caller()} {'unsets' if asked is None else 'sets'} {name}. hpod kept the trial "
                "on the devices that it was given, so that trials do not crowd onto one GPU. Remove that "
                "setting or make it only a default, and choose GPUs with --devices and resources.gpus."
            )

    def _holds(self, name: str | bytes) -> bool:
        return not self._writing and os.fsdecode(name) in self._pin.masks

    def _guarded_putenv(self, name: str | bytes, value: str | bytes) -> None:
        if self._holds(name):
            self.write(os.fsdecode(name), os.fsdecode(value))
        else:
            self._putenv(name, value)

    def _guarded_unsetenv(self, name: str | bytes) -> None:
        if self._holds(name):
            self.write(os.fsdecode(name), None)
        else:
            self._unsetenv(name)


@functools.lru_cache(maxsize=None)  # noqa: UP033 (a program's Python may be older than hpod's)
def _guarded_class(plain: type) -> Any:
    """Made once, since making a class costs more than the rest of a short trial's start."""

    class Environ(plain):  # type: ignore[misc]
        guard: Guard

        def __setitem__(self, name: str | bytes, value: str | bytes) -> None:
            if self.guard._holds(self.encodekey(name)):
                self.guard._guarded_putenv(name, self.encodevalue(value))
            else:
                super().__setitem__(name, value)

        def __delitem__(self, name: str | bytes) -> None:
            if self.guard._holds(self.encodekey(name)) and name in self:
                self.guard._guarded_unsetenv(name)
            else:
                super().__delitem__(name)

        def clear(self) -> None:
            """The inherited one would wait for ever for the masks to go."""
            for name in list(self):
                if not self.guard._holds(name):
                    del self[name]

    return Environ


def _entries(mask: str) -> list[str]:
    """The devices that a mask names. An invalid entry, such as -1, ends it."""
    entries = []
    for word in mask.split(","):
        entry = word.strip()
        if not entry.isdecimal() and not entry.startswith(("GPU-", "MIG-")):
            break
        entries.append(entry)
    return entries


def _caller() -> str:
    import inspect  # only for a warning, since it is slow to import

    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and frame.f_globals.get("__name__") in _MAPPING_MODULES:
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
