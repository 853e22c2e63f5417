import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpod.devices import discovery
from hpod.devices.discovery import Device, Use, discover, read_use
from hpod.devices.layout import Layout
from hpod.model.errors import InputError

GIB = 1024**3
EIGHT = [{}] * 8

pytestmark = pytest.mark.usefixtures("nvml")


def uuid(index):
    return f"GPU-{str(index) * 8}-0000-0000-0000-{index:012d}"


def find(named=None, mask=None, **environ):
    return discover(named, False, environ if mask is None else {"CUDA_VISIBLE_DEVICES": mask, **environ})


def labels(machine):
    return [device.label for device in machine.devices]


def pins(machine):
    return [device.pin for device in machine.devices]


def test_gpus_are_shown_by_index_and_pinned_by_uuid(nvml):
    nvml({"name": "A", "total_gib": 24}, {"name": "B", "total_gib": None, "exclusive": True})
    machine = find(NVIDIA_VISIBLE_DEVICES="6,7")
    assert machine.devices == (Device("0", uuid(0), "A", 24 * GIB), Device("1", uuid(1), "B", None, True))
    assert (machine.backend, machine.warnings) == ("cuda", ())


def test_cpu_mode_sees_nothing(nvml):
    nvml({})
    machine = discover("0", True, {})
    assert (machine.devices, machine.backend, machine.warnings) == ((), "none", ())


@pytest.mark.parametrize(
    ("named", "indices"),
    [("0,1", [0, 1]), ("0, 1", [0, 1]), ("0-3", [0, 1, 2, 3]), ("cuda:2", [2]), ("5,1 - 2,", [5, 1, 2])],
)
def test_ways_to_name_devices(nvml, named, indices):
    nvml(*EIGHT)
    assert labels(find(named)) == [str(index) for index in indices]
    assert pins(find(named)) == [uuid(index) for index in indices]


@pytest.mark.parametrize("named", ["", ",", "-1", "3-1", "gpu0", "0.5", "GPU-", "0-99999999999", "²"])
def test_text_that_names_no_device(named):
    with pytest.raises(InputError, match="is not a device"):
        find(named)


def test_a_uuid_prefix_keeps_its_label(nvml):
    nvml(*EIGHT)
    machine = find("GPU-33")
    assert (labels(machine), pins(machine)) == (["GPU-33"], [uuid(3)])


@pytest.mark.parametrize(
    ("named", "message"),
    [("2", "no device 2: this machine has 2 GPUs"), ("GPU-a", "exactly one"), ("0,GPU-a1", "twice")],
)
def test_names_that_do_not_fit_the_machine(nvml, named, message):
    nvml({"uuid": "GPU-a1"}, {"uuid": "GPU-a2"})
    with pytest.raises(InputError, match=message):
        find(named)


@pytest.mark.parametrize("driver", [True, False])
def test_named_devices_count_within_the_mask(nvml, driver):
    if driver:
        nvml(*EIGHT)
    machine = find("0,1", mask="4,5,6,7")
    assert labels(machine) == ["4", "5"]
    assert pins(machine) == ([uuid(4), uuid(5)] if driver else ["4", "5"])


@pytest.mark.parametrize("driver", [True, False])
@pytest.mark.parametrize(("named", "mask"), [("4", "4,5,6,7"), (uuid(0), "4,5"), ("0", ""), ("0", "-1")])
def test_nothing_leaves_the_mask(nvml, driver, named, mask):
    if driver:
        nvml(*EIGHT)
    with pytest.raises(InputError, match="inherited CUDA_VISIBLE_DEVICES"):
        find(named, mask)


@pytest.mark.parametrize("driver", [True, False])
@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("1,1", []),
        ("3, 1", ["3", "1"]),
        ("0,2,-1,1", ["0", "2"]),
        (f"0,{uuid(1)}", ["0"]),
        (f"{uuid(1)},GPU-00", [uuid(1), "GPU-00"]),
    ],
)
def test_a_mask_is_read_as_cuda_reads_it(nvml, driver, mask, expected):
    if driver:
        nvml(*EIGHT)
    assert labels(find(mask=mask)) == expected


def test_a_uuid_inside_a_mask_of_indices_takes_the_masks_label(nvml):
    nvml(*EIGHT)
    assert labels(find(uuid(5), mask="4,5")) == ["5"]


def test_a_mask_ends_at_a_gpu_that_is_not_there(nvml):
    nvml({}, {})
    machine = find(mask="1,5,0")
    assert labels(machine) == ["1"]
    assert "names 5" in machine.warnings[0]


def test_mixed_gpus_are_pinned_by_uuid_only_when_the_order_is_known(nvml):
    nvml({"name": "slow"}, {"name": "fast"})
    unsure = find(mask="0")
    assert pins(unsure) == ["0"]
    assert "CUDA_DEVICE_ORDER" in unsure.warnings[0]
    assert pins(find(mask="0", CUDA_DEVICE_ORDER="PCI_BUS_ID")) == [uuid(0)]


def test_mig_instances_take_their_gpus_place(nvml):
    nvml({"mig": [{"uuid": "MIG-a1", "total_gib": 10}, None, {"uuid": "MIG-b2"}]}, {})
    assert labels(find()) == ["MIG-a1", "MIG-b2", "1"]
    assert find().devices[0].memory_bytes == 10 * GIB
    assert labels(find("1")) == ["1"]
    assert pins(find("0")) == pins(find(mask="0")) == ["MIG-a1", "MIG-b2"]
    assert pins(find("MIG-b")) == pins(find(mask="MIG-b2")) == ["MIG-b2"]
    positional = f"MIG-{uuid(0)}/1/0"
    assert pins(find(positional)) == pins(find(mask=positional)) == [positional]


@pytest.mark.parametrize(("gpu", "cause"), [({"lost": True}, "GPU is lost"), ({"mig": []}, "no instances")])
def test_an_unusable_gpu_is_left_out_and_keeps_its_number(nvml, gpu, cause):
    nvml(gpu, {})
    assert labels(find()) == labels(find("1")) == ["1"]
    assert cause in find().warnings[0]
    with pytest.raises(InputError, match=cause):
        find("0")


def test_without_a_driver_there_is_nothing_to_say():
    assert (find().devices, find().backend, find().warnings) == ((), "none", ())


@pytest.mark.parametrize("given", [{"named": "GPU-abc,MIG-def"}, {"mask": "GPU-abc,MIG-def"}])
def test_without_a_driver_devices_are_handed_out_with_a_warning(given):
    machine = find(**given)
    assert labels(machine) == pins(machine) == ["GPU-abc", "MIG-def"]
    assert machine.backend == "none"
    assert "trials will run on the CPU" in machine.warnings[0]
    assert read_use(machine) == {}


def test_a_broken_driver_is_reported(nvml):
    nvml({}, init_error=18)
    assert find().devices == ()
    assert "version mismatch" in find().warnings[0]


def test_use_is_read_by_label_and_tells_our_memory_from_other_peoples(nvml):
    busy = {"used_gib": 1, "utilisation": 80, "processes": {os.getpid(): 2, os.getppid(): 4}}
    nvml({}, busy, {"mig": [{"uuid": "MIG-a", "used_gib": 3}]})
    assert read_use(find(mask="1,2")) == {"1": Use(7 * GIB, 80, 2 * GIB), "MIG-a": Use(3 * GIB, None)}


def test_reading_use_survives_a_failing_driver(nvml):
    nvml({}, {})
    machine = find()
    nvml({"lost": True}, {})
    assert list(read_use(machine)) == ["1"]
    nvml(init_error=9)
    assert read_use(machine) == {}


def test_discovery_loads_no_torch(nvml):
    nvml({}, {})
    code = (
        "import sys; from hpod.devices import discovery, probe; "
        "print(len(discovery.discover(None, False, {}).devices), 'torch' in sys.modules)"
    )
    tests = Path(__file__).parents[1]
    path = os.pathsep.join([str(tests / "fake_nvml"), str(tests.parent)])
    output = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONPATH": path})
    assert output.split() == [b"2", b"False"]


ROCM_TORCH = """
import os
from types import SimpleNamespace as Namespace
gpus = [Namespace(name=f"Instinct {index}", total_memory=64) for index in range(4)]
for variable in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
    if variable in os.environ:
        gpus = [gpus[int(index)] for index in os.environ[variable].split(",")]
cuda = Namespace(device_count=gpus.__len__, get_device_properties=gpus.__getitem__)
"""


def install_torch(folder, code, hip):
    (folder / "torch").mkdir()
    (folder / "torch/__init__.py").write_text(code)
    (folder / "torch/version.py").write_text(f"hip: str | None = {hip!r}")


@pytest.mark.parametrize(
    ("named", "masks", "expected"),
    [
        ("2", {}, Device("2", "2", "Instinct 2", 64)),
        ("1", {"HIP_VISIBLE_DEVICES": "1,3"}, Device("3", "3", "Instinct 3", 64)),
        ("1", {"ROCR_VISIBLE_DEVICES": "2,3"}, Device("3", "1", "Instinct 3", 64)),
        (
            None,
            {"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "1"},
            Device("1", "1", "Instinct 3", 64),
        ),
    ],
)
def test_amd_gpus_are_listed_by_torch_in_a_child(tmp_path, named, masks, expected):
    install_torch(tmp_path, ROCM_TORCH, hip="6.2")
    discovery.ROCM_DRIVER.touch()
    machine = find(named, PYTHONPATH=str(tmp_path), **masks)
    assert (machine.backend, machine.devices) == ("rocm", (expected,))


def test_torch_is_asked_only_where_there_is_an_amd_driver(tmp_path):
    install_torch(tmp_path, "raise OSError('libamdhip64.so is missing')", hip="6.2")
    assert find(PYTHONPATH=str(tmp_path)).warnings == ()
    discovery.ROCM_DRIVER.touch()
    assert "libamdhip64.so is missing" in find(PYTHONPATH=str(tmp_path)).warnings[0]


def test_amd_graphics_do_not_make_it_import_a_torch_that_could_not_use_them(tmp_path):
    install_torch(tmp_path, f"open({str(tmp_path / 'imported')!r}, 'w')", hip=None)
    discovery.ROCM_DRIVER.touch()
    for machine in (find(PYTHONPATH=str(tmp_path)), find()):
        assert (machine.backend, machine.warnings) == ("none", ())
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(("processor", "has_mps"), [("arm64", True), ("x86_64", False)])
def test_apple_silicon_has_a_gpu_unless_it_is_declined(monkeypatch, processor, has_mps):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: processor)
    assert find().has_mps == has_mps
    assert not discover(None, True, {}).has_mps
    for machine in (find(), find("0,1")):
        assert any("on the CPU" in each for each in Layout(machine, workers=2).warnings) != has_mps
