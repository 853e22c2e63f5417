"""NVIDIA's management library, which sees the GPUs without initialising CUDA and ignores masks."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import psutil

from hpod.devices.machine import Device, Use
from hpod.model.errors import HpodError


@dataclass(frozen=True)
class Gpu:
    device: Device
    instances: tuple[Device, ...] = ()  # under MIG, these take its place
    fault: str | None = None  # why it cannot be used

    @property
    def usable(self) -> tuple[Device, ...]:
        return () if self.fault else self.instances or (self.device,)


def list_gpus() -> list[Gpu]:
    """The GPUs in PCI order, labelled by index; none without a driver. A broken driver is an error."""
    try:
        nvml = importlib.import_module("pynvml")
    except ImportError:
        return []
    try:
        nvml.nvmlInit()
        return [_gpu(nvml, index) for index in range(nvml.nvmlDeviceGetCount())]
    except nvml.NVMLError as error:
        if error.value in (nvml.NVML_ERROR_LIBRARY_NOT_FOUND, nvml.NVML_ERROR_DRIVER_NOT_LOADED):
            return []
        raise HpodError(f"The NVIDIA driver does not answer: {error}. See what `nvidia-smi` says.") from None


def read_devices(devices: Iterable[Device]) -> dict[str, Use]:
    """The present use of each device that answers, by label."""
    try:
        nvml = importlib.import_module("pynvml")
        # Never shut down: initialising again is then only a counter, while a cold start can take seconds.
        nvml.nvmlInit()
    except Exception:
        return {}
    readings = {device.label: _optional(_use, nvml, device) for device in devices}
    return {label: use for label, use in readings.items() if use is not None}


def _gpu(nvml: Any, index: int) -> Gpu:
    label = str(index)
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        device = _device(nvml, handle, label)
        mig_modes = _optional(nvml.nvmlDeviceGetMigMode, handle)
        if not mig_modes or mig_modes[0] != nvml.NVML_DEVICE_MIG_ENABLE:
            return Gpu(device)
        slots = range(nvml.nvmlDeviceGetMaxMigDeviceCount(handle))
        handles = [_optional(nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots]
        instances = tuple(_device(nvml, instance) for instance in handles if instance is not None)
        return Gpu(device, instances, None if instances else "MIG is on, but it has no instances")
    except nvml.NVMLError as error:
        return Gpu(Device(label, label), fault=str(error))


def _device(nvml: Any, handle: object, label: str | None = None) -> Device:
    uuid = str(nvml.nvmlDeviceGetUUID(handle))
    memory = _optional(nvml.nvmlDeviceGetMemoryInfo, handle)
    mode = _optional(nvml.nvmlDeviceGetComputeMode, handle)
    return Device(
        label=label or uuid,
        pin=uuid,
        name=_optional(nvml.nvmlDeviceGetName, handle) or "",
        memory_bytes=int(memory.total) if memory is not None else None,
        exclusive=mode == nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS,
    )


def _use(nvml: Any, device: Device) -> Use:
    handle = nvml.nvmlDeviceGetHandleByUUID(device.pin)
    used = int(nvml.nvmlDeviceGetMemoryInfo(handle).used)
    rates = _optional(nvml.nvmlDeviceGetUtilizationRates, handle)
    processes = _optional(nvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
    own = sum(process.usedGpuMemory or 0 for process in processes if _is_ours(process.pid))
    return Use(used, int(rates.gpu) if rates is not None else None, min(own, used))


def _is_ours(pid: int) -> bool:
    """In a container the driver may give the host's pids, and then nothing is recognised."""
    try:
        process = psutil.Process(pid)
        return any(ancestor.pid == os.getpid() for ancestor in (process, *process.parents()))
    except psutil.Error:
        return False


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    """None where the hardware, the driver or our rights do not stretch to this query."""
    try:
        return query(*arguments)
    except Exception:
        return None
