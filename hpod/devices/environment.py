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
# Left to themselves, JAX takes three quarters of a GPU's memory when it starts, and TensorFlow nearly all.
_MEMORY_ON_DEMAND = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}


def visibility(machine: Machine, devices: Sequence[Device]) -> dict[str, str]:
    """The variables to lay over the inherited ones, so that a trial sees these devices and no others."""
    mask = ",".join(device.pin for device in devices)
    # HIP's variable overrides CUDA's, and under --cpu nobody has looked at which kind of machine this is.
    if machine.backend == "rocm" or not devices:
        return {CUDA_MASK: mask, HIP_MASK: mask}
    return {CUDA_MASK: mask}


def sharing_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """What a trial needs, besides `environ`, to leave memory for others on its devices."""
    return {name: value for name, value in _MEMORY_ON_DEMAND.items() if not environ.get(name)}


def thread_environment(threads: int, environ: Mapping[str, str]) -> dict[str, str]:
    """A value for every thread variable: the one in `environ` if there is one, else `threads`."""
    # The libraries rank their own variable above OpenMP's, so ours must repeat the user's OMP_NUM_THREADS.
    outermost = environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    default = outermost if outermost.isdigit() else str(threads)
    return {name: environ.get(name) or default for name in THREAD_VARIABLES}
