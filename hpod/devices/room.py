"""Which running trials would have to leave for another to fit. Like placement, it is a pure function."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from hpod.devices import memory
from hpod.devices.machine import Use
from hpod.devices.placement import Placement

T = TypeVar("T")


def ways_to_make_room(
    priorities: Mapping[T, float], size: Callable[[T], float], fits_without: Callable[[set[T]], bool]
) -> list[set[T]]:
    """Sets of trials, any one of which would do, and none of which has a member to spare.

    A trial is left out if those of lower priority would do without it.
    """
    for level in sorted(set(priorities.values())):
        pool = [each for each, priority in priorities.items() if priority <= level]
        if not fits_without(set(pool)):
            continue
        if singles := [{each} for each in pool if fits_without({each})]:
            return singles
        leaving = set(pool)
        for each in sorted(pool, key=lambda each: (-priorities[each], size(each))):
            if fits_without(leaving - {each}):
                leaving.remove(each)
        return [leaving]
    return []


def use_without(
    use: Mapping[str, Use], staying: Collection[Placement], leaving: Sequence[Placement]
) -> dict[str, Use]:
    """The readings to expect. Other people's memory stays, and our trials are taken to hold equal parts."""
    expected = dict(use)
    for device in {device for each in leaving for device in each.devices if device.label in use}:
        holders = [each for each in (*staying, *leaving) if device in each.devices]
        claims = [each.claims[each.devices.index(device)] for each in holders]
        reading = use[device.label]
        foreign = memory.tally(claims, reading).foreign_bytes
        share = sum(device in each.devices for each in staying) / len(holders)
        own = int((reading.memory_used_bytes - foreign) * share)
        expected[device.label] = dataclasses.replace(reading, memory_used_bytes=foreign + own, own_bytes=own)
    return expected
