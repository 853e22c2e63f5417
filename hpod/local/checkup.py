"""What `hpod doctor` looks at. It starts no broker and changes nothing."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import hpod
from hpod.broker import control
from hpod.devices.discovery import discover
from hpod.devices.probe import probe_device
from hpod.local.connecting import own_home
from hpod.model.errors import HpodError
from hpod.model.units import count, format_duration, format_size
from hpod.store import admin
from hpod.store.home import Home, locator
from hpod.store.store import Store

OK = "ok"
WARNING = "warning"
PROBLEM = "problem"
_PACKAGES = ("pymongo", "numpy", "optuna", "torch", "pandas", "pyarrow")
_SKEW_S = 5.0
_LOW_BYTES = 5 << 30
_FULL_BYTES = 500 << 20


@dataclass(frozen=True)
class Finding:
    subject: str
    level: str
    text: str


def findings(broker: str | None) -> Iterator[Finding]:
    python = (
        f"Python {platform.python_version()} ({sys.executable}), {platform.system()} {platform.machine()}"
    )
    yield Finding("versions", OK, f"hpod {hpod.__version__}, {python}")
    yield Finding("packages", OK, ", ".join(f"{name} {_version(name) or 'absent'}" for name in _PACKAGES))
    for subject, check in (("broker", _broker(broker)), ("disk", _disks()), ("devices", _devices())):
        try:
            yield from check
        except (HpodError, OSError) as error:
            yield Finding(subject, PROBLEM, str(error))


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _broker(broker: str | None) -> Iterator[Finding]:
    if (home := own_home(broker)) and not control.is_running(home):
        problem = control.status(home).problem
        text = f"not running; `hpod run` or `hpod broker start` starts it in {home.path}"
        yield Finding("broker", WARNING if problem else OK, f"{text}. {problem}" if problem else text)
        return
    locate = locator(broker)
    with Store.at(locate, patience_s=1, timeout_s=5) as store:
        lease_s = store.settings().lease_s
        version = admin.server_version(store.connection)
        before = time.time()
        theirs = store.leases.now()
        after = time.time()
    facts = f"MongoDB {version}, {(after - before) * 1000:.1f} ms away, lease {format_duration(lease_s)}"
    yield Finding("broker", OK, f"at {locate()}: {facts}")
    skew_s = abs(theirs - (before + after) / 2)
    advice = ". Leases are safe, but trials' times will be off: set the clocks" if skew_s > _SKEW_S else ""
    yield Finding("clock", WARNING if advice else OK, f"{skew_s:.3f}s from the broker's{advice}")


def _disks() -> Iterator[Finding]:
    scratch = Path(os.environ.get("HPOD_SCRATCH") or tempfile.gettempdir()).absolute()
    for variable, folder in (("HPOD_HOME", Home.from_environment().path), ("HPOD_SCRATCH", scratch)):
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            yield Finding("disk", PROBLEM, f"{folder} cannot be written. Set {variable} to another folder")
            continue
        free = shutil.disk_usage(existing).free
        level = PROBLEM if free < _FULL_BYTES else WARNING if free < _LOW_BYTES else OK
        advice = "" if level == OK else f". Make room, or set {variable} to another disk"
        yield Finding("disk", level, f"{format_size(free)} free for {folder}{advice}")


def _devices() -> Iterator[Finding]:
    machine = discover(None, False, os.environ)
    yield Finding(
        "devices", OK, f"{count(machine.cores, 'usable core')}, {count(len(machine.devices), 'GPU')}"
    )
    yield from (Finding("devices", WARNING, each) for each in machine.warnings)
    if _version("torch") is None:
        yield Finding("torch", WARNING, "absent, so nothing was computed. Run: pip install torch")
        return
    for device in machine.devices or (None,):
        subject = f"device {device}" if device else "cpu"
        memory = f" ({format_size(device.memory_bytes)})" if device and device.memory_bytes else ""
        try:
            yield Finding(subject, OK, probe_device(machine, device) + memory)
        except HpodError as error:
            yield Finding(subject, PROBLEM, str(error))
