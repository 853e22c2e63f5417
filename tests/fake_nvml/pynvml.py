"""A stand-in for NVIDIA's `pynvml`: put this folder first on PYTHONPATH and name a JSON file in FAKE_NVML.

    {"gpus": [{}, {"total_gib": 24, "used_gib": 10}, {"mig": [{"total_gib": 10}, {"total_gib": 10}]}]}

A GPU or MIG instance may have `uuid`, `name`, `total_gib` (default 16; null if unsupported), `used_gib`,
`utilisation`, `exclusive` and `processes` ({pid: GiB}, counted on top of `used_gib`); a GPU also `mig`
(null for an empty slot) and `lost`. GPU n's default UUID starts with `GPU-` and eight times the digit n.
A top-level `init_error` is an NVML error code. Without the variable there is no driver.

The file is read at every call, so a test can change it while hpod runs; replace it atomically.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

NVML_ERROR_UNINITIALIZED = 1
NVML_ERROR_INVALID_ARGUMENT = 2
NVML_ERROR_NOT_SUPPORTED = 3
NVML_ERROR_NOT_FOUND = 6
NVML_ERROR_DRIVER_NOT_LOADED = 9
NVML_ERROR_LIBRARY_NOT_FOUND = 12
NVML_ERROR_GPU_IS_LOST = 15
NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18
NVML_COMPUTEMODE_DEFAULT = 0
NVML_COMPUTEMODE_EXCLUSIVE_PROCESS = 3
NVML_DEVICE_MIG_ENABLE = 1

_GIB = 1024**3
_MIG_SLOTS = 7
_MESSAGES = {
    NVML_ERROR_GPU_IS_LOST: "GPU is lost",
    NVML_ERROR_LIB_RM_VERSION_MISMATCH: "RM has detected an NVML/RM version mismatch",
}
_initialised = False


class NVMLError(Exception):
    def __init__(self, value):
        super().__init__(_MESSAGES.get(value, f"NVML error {value}"))
        self.value = value


def _machine():
    if "FAKE_NVML" not in os.environ:
        raise NVMLError(NVML_ERROR_LIBRARY_NOT_FOUND)
    return json.loads(Path(os.environ["FAKE_NVML"]).read_text())


def _entries():
    """Every GPU and instance by its handle: (index,) or (index, slot)."""
    if not _initialised:
        raise NVMLError(NVML_ERROR_UNINITIALIZED)
    entries = {}
    for index, gpu in enumerate(_machine().get("gpus", [])):
        head = (str(index) * 8)[:8]
        entries[index,] = {"uuid": f"GPU-{head}-0000-0000-0000-{index:012d}", **gpu}
        for slot, instance in enumerate(gpu.get("mig") or []):
            if instance is not None:
                entries[index, slot] = {"uuid": f"MIG-{head}-{slot:04d}-0000-0000-{index:012d}", **instance}
    return entries


def _entry(handle, missing=NVML_ERROR_INVALID_ARGUMENT):
    entry = _entries().get(handle)
    if entry is None or entry.get("lost"):
        raise NVMLError(NVML_ERROR_GPU_IS_LOST if entry else missing)
    return entry


def nvmlInit():
    global _initialised
    if code := _machine().get("init_error"):
        raise NVMLError(code)
    _initialised = True


def nvmlDeviceGetCount():
    return sum(len(handle) == 1 for handle in _entries())


def nvmlDeviceGetHandleByIndex(index):
    _entry((index,))
    return (index,)


def nvmlDeviceGetHandleByUUID(uuid):
    for handle, entry in _entries().items():
        if entry["uuid"] == uuid:
            return handle
    raise NVMLError(NVML_ERROR_NOT_FOUND)


def nvmlDeviceGetUUID(handle):
    return _entry(handle)["uuid"]


def nvmlDeviceGetName(handle):
    return _entry(handle).get("name", "Fake GPU")


def nvmlDeviceGetMemoryInfo(handle):
    entry = _entry(handle)
    if entry.get("total_gib", 16) is None:
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    total = int(entry.get("total_gib", 16) * _GIB)
    used = int((entry.get("used_gib", 0) + sum(entry.get("processes", {}).values())) * _GIB)
    return SimpleNamespace(total=total, used=used, free=total - used)


def nvmlDeviceGetUtilizationRates(handle):
    if len(handle) > 1:
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    return SimpleNamespace(gpu=_entry(handle).get("utilisation", 0))


def nvmlDeviceGetComputeMode(handle):
    return NVML_COMPUTEMODE_EXCLUSIVE_PROCESS if _entry(handle).get("exclusive") else NVML_COMPUTEMODE_DEFAULT


def nvmlDeviceGetComputeRunningProcesses(handle):
    processes = _entry(handle).get("processes", {})
    return [SimpleNamespace(pid=int(pid), usedGpuMemory=int(gib * _GIB)) for pid, gib in processes.items()]


def nvmlDeviceGetMigMode(handle):
    if "mig" not in _entry(handle):
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    return [NVML_DEVICE_MIG_ENABLE, NVML_DEVICE_MIG_ENABLE]


def nvmlDeviceGetMaxMigDeviceCount(handle):
    return _MIG_SLOTS if "mig" in _entry(handle) else 0


def nvmlDeviceGetMigDeviceHandleByIndex(handle, index):
    _entry((*handle, index), missing=NVML_ERROR_NOT_FOUND)
    return (*handle, index)
