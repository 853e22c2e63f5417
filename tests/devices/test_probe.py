import pytest

from hpod.devices.discovery import Device, Machine
from hpod.devices.probe import probe_device
from hpod.model.errors import HpodError

ABSENT = Device("7", "GPU-00000000-dead-dead-dead-000000000000")
MACHINE = Machine((ABSENT,), 2, "cuda")


def test_the_cpu_computes_whatever_lies_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('a file of the user')")
    monkeypatch.chdir(tmp_path)
    assert probe_device(MACHINE, None).endswith("on the CPU")


@pytest.mark.slow
def test_a_device_that_torch_cannot_use_is_an_error():
    with pytest.raises(HpodError, match=r"on device 7 failed: .*(GPU|CUDA|NVIDIA)"):
        probe_device(MACHINE, ABSENT)


@pytest.mark.parametrize(
    ("torch", "cause"),
    [
        (
            "import os; raise OSError('saw\\n' + os.environ['CUDA_VISIBLE_DEVICES'])",
            f"OSError: saw {ABSENT.pin}",
        ),
        ("import os; os.kill(os.getpid(), 9)", "killed by SIGKILL"),
        ("import os; os._exit(0)", "exited with code 0"),
    ],
)
def test_a_failure_gives_its_cause(tmp_path, monkeypatch, torch, cause):
    (tmp_path / "torch.py").write_text(torch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(HpodError, match=cause):
        probe_device(MACHINE, ABSENT)
