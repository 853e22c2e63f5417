"""The environment variables that hold a trial to its devices and to its share of the cores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hpod.devices.machine import Device, Machine
from hpod.devices.masks import CUDA_MASK, HIP_MASK

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def visibility(machine: Machine, devices: Sequence[Device]) -> dict[str, str]:
    """The variables to lay over the inherited ones, so that a trial sees these devices and no others."""
    mask = ",".join(device.pin for device in devices)
    # HIP's variable overrides CUDA's, and under --cpu nobody has looked at which kind of machine this is.
    if machine.backend == "rocm" or not devices:
        return {CUDA_MASK: mask, HIP_MASK: mask}
    return {CUDA_MASK: mask}


def thread_environment(threads: int, environ: Mapping[str, str]) -> dict[str, str]:
    """A value for every thread variable: the one in `environ` if there is one, else `threads`."""
    # The libraries rank their own variable above OpenMP's, so ours must repeat the user's OMP_NUM_THREADS.
    outermost = environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    default = outermost if outermost.isdigit() else str(threads)
    return {name: environ.get(name) or default for name in THREAD_VARIABLES}
