"""What all of a supervisor's experiments and attempts share."""

from __future__ import annotations

from dataclasses import dataclass

from hpod.devices.placement import Layout
from hpod.worker.contact import Contact
from hpod.worker.launcher import Launcher
from hpod.worker.packer import Packer
from hpod.worker.scratch import Scratch
from hpod.worker.spool import Spool
from hpod.worker.transfers import Transfers


@dataclass(frozen=True)
class Context:
    contact: Contact
    spool: Spool
    transfers: Transfers
    launcher: Launcher
    scratch: Scratch
    layout: Layout
    packer: Packer
