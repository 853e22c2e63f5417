"""What `hpod worker` is told on its command line."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hpod.devices.layout import Layout


@dataclass(frozen=True)
class WorkerOptions:
    devices: str | None = None
    workers: int | None = None
    device_sharing: bool = False
    cpu: bool = False
    pool: str = "default"
    experiment: str | None = None  # the one to serve, by name
    exit_when_idle_s: float | None = None
    broker: str | None = field(default=None, repr=False)

    def layout(self) -> Layout:
        """Raises if the options do not fit this machine."""
        from hpod.devices.discovery import discover
        from hpod.devices.layout import Layout

        return Layout(
            discover(self.devices, self.cpu, os.environ), self.workers, self.device_sharing, self.cpu
        )
