"""Made-up machines, and ways to fill them."""

from hpod.devices.discovery import Device, Machine
from hpod.devices.placement import Layout, Refusal, Request, place
from hpod.model.resources import Resources

GIB = 1024**3


def gpu(label, gib=24, *, mig=False, exclusive=False):
    return Device(str(label), f"{'MIG' if mig else 'GPU'}-{label}", "Fake GPU", gib * GIB, exclusive)


def layout(devices, *, workers=None, shared=False, cpu=False, cores=8):
    """`devices` is a list, or a number of alike GPUs."""
    devices = tuple(map(gpu, range(devices)) if isinstance(devices, int) else devices)
    return Layout(Machine(devices, cores, "cuda" if devices else "none"), workers, shared, cpu)


def ask(*, learned=None, alone=False, solo=False, **resources):
    return Request(Resources(**resources), learned, alone, solo)


def fill(where, request, held=(), use=None):
    """The placements that fit beside `held`, and the refusal that follows them."""
    added = []
    while not isinstance(answer := place(where, [*held, *added], request, use or {}), Refusal):
        added.append(answer)
        assert len(added) < 1000
    return added, answer


def names(groups):
    """Groups or placements, written like "01 23"; a dash is one with no device."""
    return " ".join("".join(map(str, getattr(group, "devices", group))) or "-" for group in groups)
