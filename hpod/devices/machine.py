"""What a supervisor has to offer, and how much of it is in use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Backend = Literal["cuda", "rocm", "none"]


@dataclass(frozen=True)
class Device:
    label: str  # what users see
    pin: str  # what goes into the visibility variable
    name: str = ""
    memory_bytes: int | None = None
    exclusive: bool = False  # the driver admits one process at a time

    def __str__(self) -> str:
        return self.label

    @property
    def is_mig(self) -> bool:
        return self.pin.startswith("MIG-")


@dataclass(frozen=True)
class Machine:
    devices: tuple[Device, ...]
    cores: int
    backend: Backend
    warnings: tuple[str, ...] = ()
    has_mps: bool = False  # Apple's GPU, which is not among `devices`: no process can be kept from it


@dataclass(frozen=True)
class Use:
    """One reading of a device, over everybody's processes."""

    memory_used_bytes: int
    utilisation_percent: int | None = None
    own_bytes: int = 0  # the part known to belong to this process and its descendants
