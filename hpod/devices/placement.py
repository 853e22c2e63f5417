"""Where a trial runs: a pure function of the layout and of the placements already held."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from hpod.devices import memory
from hpod.devices.layout import ROUNDING, Layout, Offer
from hpod.devices.machine import Device, Use
from hpod.model.resources import Resources
from hpod.model.units import count, format_size

__all__ = ["Layout", "Placement", "Refusal", "Request", "place", "process_count", "why_never"]

_NO_READINGS: Mapping[str, Use] = MappingProxyType({})
# Other people's use steers the choice of device only in steps this large, so that noise does not.
_FOREIGN_STEP_BYTES = 1024**3


@dataclass(frozen=True)
class Request:
    resources: Resources
    learned_gpu_bytes: int | None = None  # the peak of earlier trials, on one device
    alone: bool = False  # no other trial on its devices
    solo: bool = False  # no other trial on the whole supervisor


@dataclass(frozen=True)
class Placement:
    """What one running trial holds. A supervisor's ledger is the list of these."""

    worker: int  # an index into `Layout.groups(request.resources)`
    devices: tuple[Device, ...]
    threads: int  # for the whole trial, to be divided among its processes
    request: Request
    share: float = 0.0  # of each device
    cores: float = 0.0
    claims: tuple[memory.Claim, ...] = ()  # one per device
    packed: bool = False  # its share is that of its start, and follows its device's limit

    @property
    def may_share(self) -> bool:
        """Whether other trials may come onto its devices."""
        return bool(self.devices) and (self.packed or self.share < 1) and not self.request.alone


@dataclass(frozen=True)
class Refusal:
    reason: str  # its subject is the trial, and "it" is the supervisor
    for_now: bool  # False: no amount of waiting helps


@dataclass(frozen=True)
class _Standing:
    """One device as a request finds it."""

    load: tuple[float, ...]  # the least is chosen
    claim: memory.Claim
    taken: bool  # by our own trials
    shortage: tuple[int, int] | None  # bytes free and bytes required


def why_never(layout: Layout, resources: Resources) -> str | None:
    offer = layout.offer(resources)
    return offer if isinstance(offer, str) else None


def process_count(placement: Placement, resources: Resources) -> int:
    return (resources.processes or len(placement.devices) or 1) if resources.distributed else 1


def place(
    layout: Layout, held: Sequence[Placement], request: Request, use: Mapping[str, Use] = _NO_READINGS
) -> Placement | Refusal:
    """A place for one more trial beside those `held`, or why there is none. `use` is by device label."""
    offer = layout.offer(request.resources)
    if isinstance(offer, str):
        return Refusal(offer, for_now=False)
    if reason := _why_machine_is_full(layout, held, request, offer):
        return Refusal(reason, for_now=True)
    # Fixed workers serve every request; otherwise each kind of request has a numbering of its own.
    busy = {one.worker for one in held if layout.workers or one.request.resources == request.resources}
    free = [worker for worker in range(len(offer.groups)) if worker not in busy]
    if not free:
        return Refusal(f"needs a free worker, but it has {len(offer.groups)} and none is free", for_now=True)

    standings = {
        device: _standing(layout, device, held, request, offer, use.get(device.label))
        for device in offer.suitable
    }
    distinct = free if offer.suitable else free[:1]  # without devices one worker is as good as another
    options = {worker: found for worker in distinct if (found := _pick(offer, worker, standings)) is not None}
    if not options:
        within_reach = [standings[device] for worker in free for device in offer.choices(worker)[0]]
        return Refusal(_why_no_device(request, offer, within_reach), for_now=True)
    worker = min(
        options, key=lambda one: max((standings[device].load for device in options[one]), default=())
    )
    return Placement(
        worker=worker,
        devices=options[worker],
        threads=max(1, int(request.resources.cpus or layout.threads(offer))),
        request=request,
        share=1 / layout.limit(options[worker][0]) if offer.packed else offer.share,
        cores=offer.cores,
        claims=tuple(standings[device].claim for device in options[worker]),
        packed=offer.packed,
    )


def _why_machine_is_full(
    layout: Layout, held: Sequence[Placement], request: Request, offer: Offer
) -> str | None:
    if held and request.solo:
        return f"needs the machine to itself, but it is running {count(len(held), 'trial')}"
    if any(one.request.solo for one in held):
        return "needs a free worker, but it is running a trial that must have the machine to itself"
    spare = layout.machine.cores - sum(one.cores for one in held)
    if offer.cores and offer.cores > spare + ROUNDING:
        cores = "1 core" if offer.cores == 1 else f"{offer.cores:g} cores"
        return f"needs {cores}, but it has {max(0, round(spare, 2)):g} of {layout.machine.cores} free"
    return None


def _standing(
    layout: Layout, device: Device, held: Sequence[Placement], request: Request, offer: Offer, use: Use | None
) -> _Standing:
    holders = [one for one in held if device in one.devices]
    packed_share = 1 / layout.limit(device)
    share = packed_share if offer.packed else offer.share
    load = sum(packed_share if one.packed else one.share for one in holders)
    private = device.exclusive or request.alone or any(one.request.alone for one in holders)
    spoken_for = memory.tally([one.claims[one.devices.index(device)] for one in holders], use)
    sizes = request.resources.gpu_memory_bytes, request.learned_gpu_bytes
    shortage = None
    if device.memory_bytes is not None:
        free = max(0, device.memory_bytes - spoken_for.committed_bytes)
        need = memory.required(
            *sizes, total_bytes=device.memory_bytes, spoken_for=spoken_for, first=not holders
        )
        shortage = (free, need) if need > free else None
    return _Standing(
        load=(round(load, 6), spoken_for.foreign_bytes // _FOREIGN_STEP_BYTES),
        claim=memory.Claim(memory.reservation(*sizes), spoken_for.foreign_bytes),
        taken=bool(holders) and (private or load + share > 1 + ROUNDING),
        shortage=shortage,
    )


def _pick(offer: Offer, worker: int, standings: Mapping[Device, _Standing]) -> tuple[Device, ...] | None:
    """The least loaded devices of a worker's group that have room, in the group's order."""
    choices, wanted = offer.choices(worker)
    available = [device for device in choices if not (standings[device].taken or standings[device].shortage)]
    if len(available) < wanted:
        return None
    chosen = sorted(available, key=lambda device: standings[device].load)[:wanted]
    return tuple(device for device in choices if device in chosen)


def _why_no_device(request: Request, offer: Offer, standings: Sequence[_Standing]) -> str:
    shortages = [standing.shortage for standing in standings if standing.shortage and not standing.taken]
    if shortages:
        free, need = max(shortages)
        guess = "" if request.resources.gpu_memory_bytes else "about "
        return f"needs {guess}{format_size(need)} of GPU memory, but it has only {format_size(free)} free"
    wanted = count(offer.device_count or 1, "GPU") + (" to itself" if request.alone else "")
    return f"needs {wanted}, but other trials hold its devices"
