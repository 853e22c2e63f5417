"""Finding the devices that a supervisor may hand out, without initialising CUDA."""

from __future__ import annotations

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hpod.devices import nvml
from hpod.devices.cores import usable_cores
from hpod.devices.machine import Backend, Device, Machine, Use
from hpod.devices.masks import CUDA_MASK, HIP_MASK, ROCR_MASK, Mask, parse_named, read_mask
from hpod.devices.nvml import Gpu
from hpod.devices.torch_child import ask_torch, is_built_for_rocm
from hpod.model.errors import HpodError, InputError
from hpod.model.units import count

__all__ = ["Device", "Machine", "Use", "discover", "read_use"]

ROCM_DRIVER = Path("/dev/kfd")
_LIST_ROCM_GPUS = """
found = range(torch.cuda.device_count())
answer = [(gpu.name, gpu.total_memory) for gpu in map(torch.cuda.get_device_properties, found)]
"""


@dataclass(frozen=True)
class _View:
    """The GPUs within the inherited mask, in the order that `--devices` counts them."""

    backend: Backend
    gpus: Sequence[Gpu]
    mask: Mask | None
    warnings: tuple[str, ...] = ()


def discover(named: str | None, cpu: bool, environ: Mapping[str, str]) -> Machine:
    """This machine, narrowed to the inherited mask and then to `named`, the text of `--devices`."""
    entries = None if named is None else parse_named(named)
    if cpu:
        return Machine((), usable_cores(), "none")
    view = _look(environ)
    gpus = view.gpus if entries is None else [_choose(view, entry) for entry in entries]
    devices = tuple(device for gpu in gpus for device in gpu.usable)
    for position, device in enumerate(devices):
        if any(device.pin == earlier.pin for earlier in devices[:position]):
            raise InputError(
                f"Device {device} is listed twice. To run several trials on it, use --device-sharing."
            )
    warnings = [*view.warnings, *(f"GPU {gpu.device} is left out: {gpu.fault}." for gpu in gpus if gpu.fault)]
    has_mps = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if devices and view.backend == "none" and not has_mps:
        warnings.append(
            f"No GPU driver was found. The devices ({', '.join(map(str, devices))}) are still handed out, "
            "but trials will run on the CPU."
        )
    return Machine(devices, usable_cores(), view.backend, tuple(warnings), has_mps)


def read_use(machine: Machine) -> dict[str, Use]:
    """Memory and load by device label, for the devices that can be read. Cheap, and never raises."""
    return nvml.read_devices(machine.devices) if machine.backend == "cuda" and machine.devices else {}


def _look(environ: Mapping[str, str]) -> _View:
    troubles = []
    for look in (_look_through_nvml, _look_through_torch):
        try:
            if view := look(environ):
                return view
        except HpodError as error:
            troubles.append(str(error))
    mask = read_mask(environ, CUDA_MASK)
    return _View("none", [_on_trust(entry) for entry in mask.entries] if mask else [], mask, tuple(troubles))


def _look_through_nvml(environ: Mapping[str, str]) -> _View | None:
    gpus = nvml.list_gpus()
    if not gpus:
        return None
    mask = read_mask(environ, CUDA_MASK)
    if mask is None:
        return _View("cuda", gpus, None)
    visible: list[Gpu] = []
    for entry in mask.entries:
        gpu = _find(gpus, entry) or (_on_trust(entry) if _is_positional_mig_id(entry) else None)
        if gpu is None:
            warning = f"{mask} names {entry}, which matches no single GPU here. Like CUDA, hpod stops there."
            return _View("cuda", visible, mask, (warning,))
        visible.append(_labelled(gpu, entry))
    if _numbering_may_differ(gpus, mask, environ):
        warning = (
            f"This machine has different kinds of GPU, so hpod cannot tell which ones {mask} means, and "
            "will not watch their memory. Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or use UUIDs."
        )
        return _View("cuda", [_on_trust(entry) for entry in mask.entries], mask, (warning,))
    return _View("cuda", visible, mask)


def _numbering_may_differ(gpus: Sequence[Gpu], mask: Mask, environ: Mapping[str, str]) -> bool:
    """CUDA puts the fastest GPU first and NVML counts in PCI order, so a UUID could lie outside the mask."""
    return (
        0 < len(mask.entries) < len(gpus)
        and mask.entries[0].isdigit()
        and environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
        and len({gpu.device.name for gpu in gpus if gpu.device.name}) > 1
    )


def _look_through_torch(environ: Mapping[str, str]) -> _View | None:
    if not ROCM_DRIVER.exists():
        return None
    try:
        # Any machine with AMD graphics has that driver, and importing torch takes seconds.
        if not is_built_for_rocm(environ):
            return None
        found = ask_torch(_LIST_ROCM_GPUS, environ)
    except HpodError as error:
        raise HpodError(
            f"This machine has an AMD driver, but its GPUs could not be listed: {error}"
        ) from None
    # ROCR's mask filters first and is left as inherited; HIP's, which trials get, indexes what remains.
    inner = read_mask(environ, HIP_MASK, CUDA_MASK)
    mask = inner or read_mask(environ, ROCR_MASK)
    if not found and (mask is None or mask.entries):
        return None
    pins = inner.entries if inner else [str(index) for index in range(len(found))]
    labels = mask.entries if mask else pins
    gpus = [Gpu(Device(label, pin, *facts)) for label, pin, facts in zip(labels, pins, found, strict=False)]
    return _View("rocm", gpus, mask)


def _choose(view: _View, entry: str) -> Gpu:
    gpu = _find(view.gpus, entry)
    if gpu is None and view.mask is None and (view.backend == "none" or _is_positional_mig_id(entry)):
        return _on_trust(entry)
    if gpu is None:
        raise InputError(f"--devices: {_why_not_found(view, entry)}")
    if gpu.fault:
        raise InputError(f"--devices: GPU {entry} cannot be used: {gpu.fault}.")
    return gpu if view.mask else _labelled(gpu, entry)


def _why_not_found(view: _View, entry: str) -> str:
    scope = f"the inherited {view.mask} leaves" if view.mask else "this machine has"
    if not view.gpus:
        return f"{entry} cannot be used, since {scope} no GPU. Unset it, or use --cpu."
    have = f"{scope} {count(len(view.gpus), 'GPU')}"
    if entry.isdigit():
        return f"there is no device {entry}: {have}, which --devices counts from 0."
    pins = ", ".join(device.pin for gpu in view.gpus for device in gpu.usable)
    return f"{entry} must match exactly one device, and {have}: {pins}."


def _find(gpus: Sequence[Gpu], entry: str) -> Gpu | None:
    """By position, or by an id's unique prefix."""
    if entry.isdigit():
        return gpus[int(entry)] if int(entry) < len(gpus) else None
    everything = [*gpus, *(Gpu(instance) for gpu in gpus for instance in gpu.instances)]
    matches = [gpu for gpu in everything if gpu.device.pin.lower().startswith(entry.lower())]
    return matches[0] if len(matches) == 1 else None


def _labelled(gpu: Gpu, label: str) -> Gpu:
    return replace(gpu, device=replace(gpu.device, label=label))


def _on_trust(entry: str) -> Gpu:
    return Gpu(Device(entry, entry))


def _is_positional_mig_id(entry: str) -> bool:
    """`MIG-GPU-<uuid>/<gpu instance>/<compute instance>`, which CUDA accepts but NVML does not list."""
    return entry.startswith("MIG-GPU-")
