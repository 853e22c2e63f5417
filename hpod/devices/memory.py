"""Whether a trial's memory fits on a device, beside our other trials and other people's processes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hpod.devices.machine import Use

# A peak measured inside a trial leaves out its CUDA context, and the next configuration may be larger.
CONTEXT_BYTES = 512 * 1024**2
LEARNED_MARGIN = 1.2
# The driver's own reserve and a desktop session do not make a device busy.
_IDLE_BYTES = 1024**3
_IDLE_SHARE = 0.1


@dataclass(frozen=True)
class Claim:
    """One running trial's entry for one device."""

    reserved_bytes: int | None  # None: nothing was known about its memory
    foreign_bytes: int  # what other people were using when it was placed


@dataclass(frozen=True)
class Tally:
    foreign_bytes: int
    committed_bytes: int  # in use now, or promised to a trial that may not have allocated it yet


def tally(claims: Sequence[Claim], use: Use | None) -> Tally:
    """The memory that is spoken for on a device."""
    reserved = sum(claim.reserved_bytes or 0 for claim in claims)
    remembered = max((claim.foreign_bytes for claim in claims), default=0)
    if use is None:
        return Tally(remembered, remembered + reserved)
    used = use.memory_used_bytes
    unmeasured = any(claim.reserved_bytes is None for claim in claims)
    if use.own_bytes or not claims:
        foreign = used - use.own_bytes
    else:
        # The driver does not say whose memory is whose. What was foreign before our trials came is taken
        # to be so still, and so is whatever their reservations cannot explain.
        foreign = max(min(remembered, used), 0 if unmeasured else used - reserved)
    if unmeasured:
        # All that is in use may belong to the trial of unknown size, with every reservation yet to come.
        return Tally(foreign, used + reserved)
    return Tally(foreign, max(used, foreign + reserved))


def reservation(declared_bytes: int | None, learned_bytes: int | None) -> int | None:
    """What to set aside on each of a trial's devices."""
    if declared_bytes:
        return declared_bytes
    return None if learned_bytes is None else int(learned_bytes * LEARNED_MARGIN) + CONTEXT_BYTES


def required(
    declared_bytes: int | None, learned_bytes: int | None, *, total_bytes: int, spoken_for: Tally, first: bool
) -> int:
    """What must be free for a trial to start. `first`: none of our trials is on the device.

    A guess gives way where waiting would gain nothing: the margin is dropped for a device's first trial,
    and an idle device is always worth a try.
    """
    if declared_bytes or not first:
        return reservation(declared_bytes, learned_bytes) or CONTEXT_BYTES
    if spoken_for.foreign_bytes <= max(_IDLE_BYTES, total_bytes * _IDLE_SHARE):
        return 0
    return min(max(learned_bytes or 0, CONTEXT_BYTES), total_bytes)
