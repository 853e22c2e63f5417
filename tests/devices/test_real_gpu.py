"""Discovery, pinning and the probe against a real NVIDIA driver. CUDA is only ever started in children."""

import os
import subprocess
import sys

import pytest

from hpod.devices.discovery import discover, read_use
from hpod.devices.environment import visibility
from hpod.devices.placement import Layout, Request, place
from hpod.devices.probe import probe_device
from hpod.devices.torch_child import ask_torch
from hpod.model.resources import Resources
from tests.cuda import cuda_machine

pytestmark = pytest.mark.gpu

GIB = 1024**3
VISIBLE = """
gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
answer = [{"uuid": str(gpu.uuid), "memory": gpu.total_memory} for gpu in gpus]
"""


machine = pytest.fixture(scope="module", name="machine")(cuda_machine)


def pinned(machine, held, resources):
    placement = place(Layout(machine), held, Request(resources))
    return placement, {**os.environ, **visibility(machine, placement.devices)}


def test_each_trial_sees_exactly_the_device_that_nvml_described(machine):
    held = []
    for _ in machine.devices:
        placement, environ = pinned(machine, held, Resources())
        held.append(placement)
        (device,), (seen,) = placement.devices, ask_torch(VISIBLE, environ)
        if device.pin.startswith("GPU-"):
            assert device.pin == f"GPU-{seen['uuid']}"
        if device.memory_bytes:
            assert seen["memory"] == pytest.approx(device.memory_bytes, rel=0.1)


def test_a_trial_with_no_device_sees_none(machine):
    _, environ = pinned(machine, [], Resources(gpus=0))
    assert ask_torch(VISIBLE, environ) == []


def test_a_pin_is_understood_as_an_inherited_mask(machine):
    pin = machine.devices[-1].pin
    assert [device.label for device in discover("0", False, {"CUDA_VISIBLE_DEVICES": pin}).devices] == [pin]


def test_the_probe_computes_on_every_device(machine):
    for device in machine.devices:
        said = probe_device(machine, device)
        assert "matrix product" in said and "the CPU" not in said


def test_a_trials_memory_shows_in_the_readings(machine):
    placement, environ = pinned(machine, [], Resources())
    label = placement.devices[0].label
    if label not in (before := read_use(machine)):
        pytest.skip("NVML gives no memory reading for this device")
    code = (
        f"import torch; x = torch.ones({GIB}, dtype=torch.uint8, device='cuda'); print(x[0].item()); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", code], env=environ, **pipes) as child:
        assert child.stdout.readline().strip() == b"1"
        during = read_use(machine)
        child.communicate(b"\n")
    assert during[label].memory_used_bytes - before[label].memory_used_bytes >= GIB
