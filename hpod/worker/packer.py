"""`--device-sharing` without `--workers`: keeping each device at the number of trials that suits it."""

from __future__ import annotations

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from hpod.devices.ceilings import Ceilings
from hpod.devices.host import HostUse
from hpod.devices.machine import Device, Use
from hpod.devices.packing import Finding, Packing
from hpod.devices.placement import Layout, Placement
from hpod.devices.saturation import MOST_TRIALS
from hpod.model import codec
from hpod.model.states import Outcome

log = logging.getLogger(__name__)

_BUSY_PERCENT = 90
_FINISHED = (Outcome.COMPLETED, Outcome.STOPPED)


@dataclass(frozen=True, eq=False)
class Tenant:
    """An attempt, for as long as its processes run."""

    experiment: str
    placement: Placement
    pid: int  # of its first process


@dataclass
class _Shared:
    device: Device
    ceilings: Ceilings
    packing: Packing = field(default_factory=Packing)
    tenants: list[Tenant] = field(default_factory=list)
    experiments: set[str] = field(default_factory=set)  # that the packing is being found for
    finding: str | None = None  # in words
    is_packing: bool = False  # not while all its trials are placed by other rules, as fractions are

    @property
    def surplus(self) -> int:
        return max(0, sum(each.placement.packed for each in self.tenants) - self.packing.limit)

    def start_over(self, now: float) -> None:
        self.experiments = {each.experiment for each in self.tenants}
        self.is_packing = any(each.placement.packed for each in self.tenants)
        self.finding = None
        self.packing.forget(now)
        self.ceilings.forget()


class Packer:
    """It does nothing where the layout is not its to change."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._devices = {each: _Shared(each, Ceilings(each)) for each in layout.packed_devices}
        self._free_bytes: int | None = None  # of the machine's memory
        self._repack()

    @property
    def pids(self) -> set[int]:
        return {tenant.pid for each in self._devices.values() for tenant in each.tenants}

    def standing(self, device: Device) -> tuple[int | None, str | None]:
        """Its limit now, and what has been found."""
        shared = self._devices.get(device)
        return (shared.packing.limit, shared.finding) if shared and shared.is_packing else (None, None)

    def note_start(self, tenant: Tenant) -> None:
        for shared in self._of(tenant):
            now = time.monotonic()
            shared.tenants.append(tenant)
            shared.packing.start(tenant, tenant.experiment, now)
            shared.ceilings.start(tenant)
            shared.is_packing |= tenant.placement.packed
            if tenant.experiment not in shared.experiments:
                shared.start_over(now)
        self._repack()

    def note_report(self, tenant: Tenant, body: bytes) -> None:
        """Only reports that make a step count: the others may come at any pace."""
        for shared in self._of(tenant):
            if codec.unpack(body)["advanced"]:
                shared.packing.step(tenant, time.monotonic())

    def note_end(self, tenant: Tenant, outcome: Outcome) -> None:
        out_of_memory = outcome is Outcome.OUT_OF_MEMORY
        for shared in self._of(tenant):
            now = time.monotonic()
            shared.tenants.remove(tenant)
            shared.packing.end(tenant, now, outcome in _FINISHED)
            shared.ceilings.end(tenant, now, out_of_memory)
        if out_of_memory and tenant.placement.request.alone:  # so its neighbours were not to blame
            for shared in self._devices.values():
                shared.ceilings.after_running_out = None
        self._repack()

    def note_host_use(self, host: HostUse) -> None:
        self._free_bytes = host.free_bytes
        for shared in self._devices.values():
            for tenant in shared.tenants:
                if use := host.trees.get(tenant.pid):
                    shared.ceilings.note_host_use(tenant, use, time.monotonic())

    def run_once(self, use: Mapping[str, Use], served: Collection[str]) -> bool:
        """Whether the layout has changed. `served` has the ids of the experiments that still run."""
        now = time.monotonic()
        for shared in self._devices.values():
            if not shared.experiments.issubset(served):
                shared.start_over(now)
            if not shared.is_packing:
                continue
            reading = use.get(shared.device.label)
            cause, ceiling = self._ceiling(shared, reading, now)
            looks_busy = reading is not None and (reading.utilisation_percent or 0) >= _BUSY_PERCENT
            before = shared.packing.finding
            shared.packing.decide(now, ceiling, looks_busy)
            if (found := shared.packing.finding) and found != before:
                shared.finding = _in_words(found, cause)
                log.info("Device %s: %s.", shared.device, shared.finding)
        return self._repack()

    def _ceiling(self, shared: _Shared, reading: Use | None, now: float) -> tuple[str, int]:
        """The lowest, and its cause."""
        placements = [each.placement for each in shared.tenants]
        claims = [each.claims[each.devices.index(shared.device)] for each in placements]
        in_use = max(1, sum(bool(each.tenants) for each in self._devices.values()))
        ceilings = shared.ceilings
        by_host = None if self._free_bytes is None else ceilings.by_host_memory(self._free_bytes / in_use)
        found = {
            "no more fit in its memory": ceilings.by_gpu_memory(claims, reading, now),
            "more ran out of memory": ceilings.after_running_out,
            "no more fit in the machine's memory": by_host,
            "the machine's cores are busy": ceilings.by_cores(self._layout.machine.cores / in_use),
            "set `gpus` to a fraction for more": MOST_TRIALS,
        }
        return min(((cause, most) for cause, most in found.items() if most), key=lambda pair: pair[1])

    def _of(self, tenant: Tenant) -> list[_Shared]:
        return [self._devices[each] for each in tenant.placement.devices if each in self._devices]

    def _repack(self) -> bool:
        limits = {device: each.packing.limit for device, each in self._devices.items()}
        return self._layout.repack(limits, sum(each.surplus for each in self._devices.values()))


def _in_words(found: Finding, cause_of_ceiling: str) -> str:
    why_not_more = cause_of_ceiling if found.at_ceiling else "more gain little or nothing"
    if found.trials == 1:
        return f"one trial at a time; {why_not_more}"
    return f"{found.trials} trials at once are about {found.speedup:.1f} times as fast as one; {why_not_more}"
