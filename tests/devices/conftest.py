import importlib.util
import json
import sys
from pathlib import Path

import pytest

from hpod.devices import discovery

FAKE_NVML = Path(__file__).parents[1] / "fake_nvml" / "pynvml.py"


@pytest.fixture
def nvml(monkeypatch, tmp_path):
    """A machine with no GPU driver, until this is called with its GPUs."""
    spec = importlib.util.spec_from_file_location("pynvml", FAKE_NVML)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setitem(sys.modules, "pynvml", module)
    monkeypatch.delenv("FAKE_NVML", raising=False)
    monkeypatch.setattr(discovery, "ROCM_DRIVER", tmp_path / "kfd")

    def install(*gpus, **settings):
        path = tmp_path / "nvml.json"
        path.write_text(json.dumps({"gpus": gpus, **settings}))
        monkeypatch.setenv("FAKE_NVML", str(path))

    return install
