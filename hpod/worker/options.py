"""What `hpod worker` is told on its command line."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hpod.model.errors import InputError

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
    notice_s: float | None = None  # from a signal until the kill. None: what Slurm says, or the default
    is_watched: bool = False  # the command that started it shows the status of its experiment
    broker: str | None = field(default=None, repr=False)

    def layout(self) -> Layout:
        """Raises if the options do not fit this machine."""
        from hpod.devices.discovery import discover
        from hpod.devices.groups import TooFewDevicesError
        from hpod.devices.layout import Layout

        machine = discover(self.devices, self.cpu, os.environ)
        try:
            return Layout(machine, self.workers, self.device_sharing, self.cpu)
        except TooFewDevicesError as error:
            raise InputError(str(error)) from None
