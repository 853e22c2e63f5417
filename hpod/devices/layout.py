"""The workers that a supervisor offers to each kind of request."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hpod.devices.groups import check_grouping, make_device_groups
from hpod.devices.machine import Device, Machine
from hpod.model.resources import Resources
from hpod.model.units import count, format_size

SHARERS_PER_DEVICE = 2  # where their number is not found by measuring
# A process's threads are fixed when it starts, so a packed trial's are those that would suit this many.
_PACKED_PER_DEVICE = 8
# Shares are floats, and ten times 0.1 has to fit in 1.
ROUNDING = 1e-9
# Bounds the number of workers that an absurdly small fraction of a GPU or a core would call for.
_SMALLEST_SHARE = 0.01
_UNSPECIFIED = Resources()


@dataclass(frozen=True)
class Offer:
    """The workers for one kind of request, and what a trial takes from its worker's group."""

    groups: list[list[Device]]
    suitable: frozenset[Device] = frozenset()
    device_count: int | None = 0  # None: as much of the group as one trial can use
    share: float = 0.0  # of each device taken
    cores: float = 0.0  # reserved, and so 0 where the number of workers is the only bound
    packed: bool = False  # the share is one of as many as the device's limit allows at the time

    def choices(self, worker: int) -> tuple[list[Device], int]:
        """The devices that a trial on this worker may choose from, and how many it takes."""
        devices = [device for device in self.groups[worker] if device in self.suitable]
        if self.device_count is not None:
            return devices, self.device_count
        whole = _whole_gpus(devices)
        return (whole, len(whole)) if whole else (devices, 1)


@dataclass
class _Places:
    limits: Mapping[Device, int] = field(default_factory=dict)
    surplus: int = 0  # trials that still run beyond a limit that was lowered


@dataclass(frozen=True)
class Layout:
    """A machine together with the options `--workers`, `--device-sharing` and `--cpu`."""

    machine: Machine
    workers: int | None = None
    shared: bool = False
    cpu: bool = False
    _offers: dict[Resources, Offer | str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _places: _Places = field(default_factory=_Places, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._check()

    @property
    def devices(self) -> tuple[Device, ...]:
        return () if self.cpu else self.machine.devices

    @property
    def packed_devices(self) -> tuple[Device, ...]:
        """Those whose number of trials is found while they run."""
        is_open = self.shared and self.workers is None
        return tuple(device for device in self.devices if is_open and not device.exclusive)

    @property
    def warnings(self) -> tuple[str, ...]:
        """All that the user should hear at start-up, the machine's own warnings included."""
        grouping = self._check()
        has_only_mps = self.machine.has_mps and not self.devices
        found = [*self.machine.warnings, None if has_only_mps else grouping]
        exclusive = ", ".join(device.label for device in self.devices if device.exclusive)
        if self.shared and exclusive:
            found.append(
                f"Devices in exclusive-process mode cannot be shared, and run one trial: {exclusive}."
            )
        if not self.shared and any(len(group) > 1 and group != _whole_gpus(group) for group in self.groups()):
            found.append("MIG instances cannot be combined, so some will stay unused. Leave out --workers.")
        return tuple(warning for warning in found if warning)

    def groups(self, resources: Resources = _UNSPECIFIED) -> list[list[Device]]:
        """One device group per worker offered to such a request; none if it can never fit."""
        offer = self.offer(resources)
        return offer.groups if isinstance(offer, Offer) else []

    def offer(self, resources: Resources) -> Offer | str:
        """What such a request is offered, or the reason why it can never fit."""
        if resources not in self._offers:
            self._offers[resources] = self._make_offer(resources)
        return self._offers[resources]

    def limit(self, device: Device) -> int:
        """How many packed trials it takes now."""
        return 1 if device.exclusive else self._places.limits.get(device, SHARERS_PER_DEVICE)

    def repack(self, limits: Mapping[Device, int], surplus: int = 0) -> bool:
        """Set the limits of the packed devices. Returns whether anything has changed."""
        if _Places(limits, surplus) == self._places:
            return False
        self._places.limits = limits
        self._places.surplus = surplus
        self._offers.clear()
        return True

    def threads(self, offer: Offer) -> float:
        """A trial's share of the cores."""
        packed = sum(1 if device.exclusive else _PACKED_PER_DEVICE for device in offer.suitable)
        return self.machine.cores / (packed if offer.packed else len(offer.groups))

    def _make_offer(self, resources: Resources) -> Offer | str:
        if resources.cpus and resources.cpus > self.machine.cores:
            return f"needs {resources.cpus:g} cores, but it has {self.machine.cores}"
        if resources.gpus == 0 or (resources.gpus is None and not self.devices):
            return self._offer_cores(resources)
        suitable = self._suitable(resources)
        return suitable if isinstance(suitable, str) else self._offer_devices(resources, suitable)

    def _check(self) -> str | None:
        workers = 1 if self.workers is None else self.workers
        return check_grouping(
            workers, [device.label for device in self.machine.devices], self.shared, self.cpu
        )

    def _offer_cores(self, resources: Resources) -> Offer:
        if self.workers is not None:
            return Offer(make_device_groups(self.workers, (), False, True), cores=resources.cpus or 0)
        cores = max(resources.cpus or min(_ranks(resources) or 1, self.machine.cores), _SMALLEST_SHARE)
        return Offer(make_device_groups(_times(cores, self.machine.cores), (), False, True), cores=cores)

    def _suitable(self, resources: Resources) -> list[Device] | str:
        """The devices that could ever serve such a request, or why there are too few."""
        devices = list(self.devices)
        wanted = _gpus_wanted(resources) or 1
        needs = _needs(resources)
        if not devices:
            return f"{needs}, but it {'was started with --cpu' if self.cpu else 'has none'}"
        if (ranks := _ranks(resources) or 1) > wanted:
            return f"{needs} for {ranks} processes, but no two can share a GPU; set gpus to {ranks}, or to 0"
        if len(devices) < wanted:
            advice = "; set gpus to 0 to run them on the CPU" if resources.gpus is None else ""
            return f"{needs}, but it has {len(devices)}{advice}"
        if wanted > 1 and len(devices := _whole_gpus(devices)) < wanted:
            whole = count(len(devices), "whole GPU")
            return f"{needs}, but it has {whole}, and MIG instances cannot be combined"
        if _fraction(resources) and not (devices := [device for device in devices if not device.exclusive]):
            return f"{needs}, but its GPUs are in exclusive-process mode and cannot be shared"
        memory = resources.gpu_memory_bytes or 0
        large = [device for device in devices if device.memory_bytes is None or device.memory_bytes >= memory]
        if len(large) < wanted:
            sizes = ", ".join(format_size(device.memory_bytes) for device in devices if device.memory_bytes)
            return f"{needs} with {format_size(memory)} of memory, but its GPUs have {sizes}"
        return large

    def _offer_devices(self, resources: Resources, suitable: list[Device]) -> Offer | str:
        wanted = _gpus_wanted(resources)
        fraction = _fraction(resources)
        if wanted is None and self.shared and not resources.distributed:
            wanted = 1
        if self.packed_devices and wanted == 1 and not fraction:
            return self._offer_packed(resources, suitable)
        # With sharing, the group that a distributed trial takes whole is the entire machine.
        size = wanted or (self.shared and len(_whole_gpus(suitable))) or 1
        groups = (
            self._regroup(suitable, size, fraction) if self.workers is None else self._fixed(self.workers)
        )
        sharers = max(SHARERS_PER_DEVICE, math.ceil((self.workers or 0) * size / len(self.devices)))
        share = fraction or (1 / sharers if self.shared else 1.0)
        offer = Offer(groups, frozenset(suitable), wanted, share, resources.cpus or 0)
        most = max(len(offer.choices(worker)[0]) for worker in range(len(groups)))
        if most >= size:
            return offer
        have = f"have {most} each" if len(groups) > 1 else f"has {most}"
        suited = "" if most == len(groups[0]) else " that would do"
        return (
            f"{_needs(resources)}, but its {count(len(groups), 'fixed worker')} {have}{suited}; "
            "start it without --workers"
        )

    def _offer_packed(self, resources: Resources, suitable: list[Device]) -> Offer:
        workers = sum(map(self.limit, suitable)) + self._places.surplus
        groups = make_device_groups(workers, suitable, True, False)
        return Offer(groups, frozenset(suitable), 1, cores=resources.cpus or 0, packed=True)

    def _fixed(self, workers: int) -> list[list[Device]]:
        # Leftover devices are in `warnings` already, so they are not passed on to be warned of again.
        spare = 0 if self.shared else len(self.devices) % workers
        return make_device_groups(workers, self.devices[: len(self.devices) - spare], self.shared, False)

    def _regroup(self, devices: list[Device], size: int, fraction: float | None) -> list[list[Device]]:
        if fraction:
            each = _times(fraction, 1)
            return [group for device in devices for group in make_device_groups(each, [device], True, False)]
        if self.shared:
            places = sum(1 if device.exclusive else SHARERS_PER_DEVICE for device in devices)
            return make_device_groups(places // size, devices, True, False)
        workers = len(devices) // size
        return make_device_groups(workers, devices[: workers * size], False, False)


def _ranks(resources: Resources) -> int | None:
    return resources.processes if resources.distributed else None


def _gpus_wanted(resources: Resources) -> int | None:
    return _ranks(resources) if resources.gpus is None else math.ceil(resources.gpus)


def _fraction(resources: Resources) -> float | None:
    return max(resources.gpus, _SMALLEST_SHARE) if resources.gpus and resources.gpus < 1 else None


def _needs(resources: Resources) -> str:
    if _fraction(resources):
        return f"needs {resources.gpus:g} of a GPU"
    purpose = " for its processes" if resources.gpus is None and _ranks(resources) else ""
    return f"needs {count(_gpus_wanted(resources) or 1, 'GPU')}{purpose}"


def _whole_gpus(devices: Sequence[Device]) -> list[Device]:
    return [device for device in devices if not device.is_mig]


def _times(part: float, whole: float) -> int:
    return int((whole + ROUNDING) / part)
