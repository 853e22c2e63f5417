"""A small real computation on a device, to show that a trial could use it."""

from __future__ import annotations

import os

from hpod.devices.environment import thread_environment, visibility
from hpod.devices.machine import Device, Machine
from hpod.devices.torch_child import ask_torch
from hpod.model.errors import HpodError

# Small whole numbers are exact in every float format that a GPU may choose for the product.
_COMPUTATION = """
if target == "cuda":
    if not (torch.version.cuda or torch.version.hip):
        sys.exit(f"torch {torch.__version__} was built without GPU support. Install a build that has it.")
    torch.cuda.init()
    if torch.cuda.device_count() != 1:
        sys.exit(f"torch sees {torch.cuda.device_count()} devices where it should see 1")
whole = torch.arange(64 * 64).reshape(64, 64) % 7
matrix = whole.float().to(target).requires_grad_()
product = matrix @ matrix
product.sum().backward()
gradient = whole.sum(0)[:, None] + whole.sum(1)[None, :]
if not (product.detach().cpu().long().equal(whole @ whole) and matrix.grad.cpu().long().equal(gradient)):
    sys.exit("a matrix product or its gradient came out wrong")
place = torch.cuda.get_device_name(0) if target == "cuda" else "the CPU"
answer = f"torch {torch.__version__} computed a matrix product and its gradient on {place}"
"""


def probe_device(machine: Machine, device: Device | None) -> str:
    """Compute on `device`, or on the CPU for None, in a child pinned as a trial would be; say what ran."""
    target = "cpu" if device is None or machine.backend == "none" else "cuda"
    pinned = visibility(machine, [device] if device else [])
    try:
        environ = {**os.environ, **thread_environment(1, os.environ), **pinned}
        return str(ask_torch(f"target = {target!r}{_COMPUTATION}", environ))
    except HpodError as error:
        where = f"device {device}" if device else "the CPU"
        raise HpodError(f"A test computation on {where} failed: {error}") from None
