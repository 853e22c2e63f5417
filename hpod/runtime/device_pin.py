"""Keeping a trial on the devices that it was given, though its code sets CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping

from hpod.model.pickles import PICKLED
from hpod.runtime.job import Job
from hpod.runtime.startup import hpod_device_pin
from hpod.runtime.startup.hpod_device_pin import CUDA_MASK, HIP_MASK, PIN_VARIABLE, ROCR_MASK, Guard, Pin

_STARTUP = os.path.dirname(hpod_device_pin.__file__)
# Read before any job has laid its own over them.
_WORKERS_MASKS = {name: os.environ[name] for name in (CUDA_MASK, HIP_MASK) if name in os.environ}


@contextlib.contextmanager
def guarded(job: Job, warn: Callable[[str], None]) -> Iterator[None]:
    """Hold this process to the job's devices, and the Python programs that it starts."""
    pin = _pin(job)
    if pin is None:
        yield
        return
    own_pid = os.getpid()

    def tell(warning: str) -> None:
        pin.leave_note(warning)
        if os.getpid() == own_pid:  # nobody hears a forked child
            pass_on()

    def pass_on() -> None:
        for warning in warnings(job):
            warn(warning)

    variables = pin.masks | (_for_children(pin) if job.devices else {})
    before = {name: os.environ.get(name) for name in variables}
    _set(variables)
    guard = Guard(pin, tell)
    guard.install()
    try:
        yield
    finally:
        guard.remove()
        _set(before)
        if job.folder and os.path.lexists(pin.note):
            pass_on()


def environment(job: Job) -> dict[str, str]:
    """What a program needs besides the startup folder on its PYTHONPATH."""
    pin = _pin(job)
    return {PIN_VARIABLE: pin.as_text()} if pin else {}


def warnings(job: Job) -> list[str]:
    """What the job's processes have had to be kept from, so far."""
    try:
        with open(_note(job), encoding="utf-8") as file:
            return file.read().split("\n")[:-1]  # a line without its end is still being written
    except OSError:
        return []


def _pin(job: Job) -> Pin | None:
    if CUDA_MASK not in job.env:
        return None
    masks: dict[str, str | None] = {name: job.env[name] for name in (CUDA_MASK, HIP_MASK) if name in job.env}
    if masks.get(HIP_MASK):
        masks[ROCR_MASK] = os.environ.get(ROCR_MASK)
    # A script that calls hpod.run may set a mask for its workers, and each trial runs that line again.
    is_from_script = (job.run or "").startswith(f"{PICKLED}:")
    return Pin(masks, list(job.devices), _note(job), _WORKERS_MASKS if is_from_script else {})


def _note(job: Job) -> str:
    return os.path.join(job.folder, "device-pin")


def _for_children(pin: Pin) -> dict[str, str]:
    folders = filter(None, [_STARTUP, os.environ.get("PYTHONPATH")])
    return {PIN_VARIABLE: pin.as_text(), "PYTHONPATH": os.pathsep.join(folders)}


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value
