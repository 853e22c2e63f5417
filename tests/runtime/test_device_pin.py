"""Code that sets CUDA_VISIBLE_DEVICES stays on its trial's devices."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from hpod.model.progress import Scoring
from hpod.runtime import device_pin
from hpod.runtime.job import Job

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
STARTUP = Path(device_pin.__file__).with_name("startup")


@pytest.fixture
def job(tmp_path):
    def make(labels=("2", "3"), **env):
        env = env or {CUDA: "GPU-aa11,GPU-bb22"}
        return Job(Scoring(()), folder=str(tmp_path / "attempt"), devices=labels, env=env)

    return make


def seen(name=CUDA):
    """By a driver, which does not look at os.environ."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    value = getenv(name.encode())
    assert value == os.environb.get(name.encode())
    return None if value is None else value.decode()


@pytest.mark.parametrize(
    ("asked", "gets", "told"),
    [
        ("0", "GPU-aa11", True),
        ("1, 0", "GPU-bb22,GPU-aa11", True),
        ("7", "GPU-aa11", True),
        ("0,1,2,3", "GPU-aa11,GPU-bb22", True),
        ("GPU-cc33", "GPU-aa11", True),
        ("3", "GPU-bb22", False),
        ("GPU-bb", "GPU-bb", False),
        ("GPU-aa11,GPU-bb22", "GPU-aa11,GPU-bb22", False),
        ("", "", False),
        ("-1", "-1", False),
    ],
)
def test_a_mask_chooses_among_the_trials_own_devices(job, asked, gets, told):
    heard = set()
    with device_pin.guarded(job(), heard.add):
        os.environ[CUDA] = asked
        os.environ[CUDA] = asked
        assert seen() == gets
    assert [each.startswith("test_device_pin.py:") for each in heard] == [True] * told


@pytest.mark.parametrize(
    "change",
    [
        lambda: os.environ.update({CUDA: "0"}),
        lambda: os.environb.update({CUDA.encode(): b"0"}),
        lambda: os.putenv(CUDA, "0"),
        lambda: os.environ.pop(CUDA),
        lambda: os.unsetenv(CUDA),
    ],
)
def test_every_way_to_change_it_is_guarded(job, change):
    heard = set()
    with device_pin.guarded(job(("5",), **{CUDA: "5"}), heard.add):
        change()
        assert seen() == "5"
    (warning,) = heard
    assert warning.startswith("test_device_pin.py:") and "--devices" in warning


def test_harmless_code_is_left_alone_and_the_guard_goes(job):
    before = (dict(os.environ), type(os.environ), os.putenv)
    with device_pin.guarded(job(), pytest.fail):
        os.environ.setdefault(CUDA, "0")
        with mock.patch.dict(os.environ, {"OTHER": "1"}, clear=True):
            assert seen("OTHER") == "1"
        assert (seen(), seen("OTHER")) == ("GPU-aa11,GPU-bb22", None)
        with pytest.raises(TypeError):
            os.environ[CUDA] = 0
    assert (dict(os.environ), type(os.environ), os.putenv) == before


def test_a_trial_without_a_gpu_gets_none(job):
    heard = set()
    with device_pin.guarded(job((), **{CUDA: "", HIP: ""}), heard.add):
        os.environ[HIP] = "0"
        assert (seen(), seen(HIP), len(heard)) == ("", "", 1)


@pytest.mark.parametrize("name", [CUDA, HIP, ROCR])
@pytest.mark.parametrize(("asked", "gets"), [("1", "3"), ("", "")])
def test_rocms_variables_move_together(job, monkeypatch, name, asked, gets):
    monkeypatch.setenv(ROCR, "4,5,6,7")
    with device_pin.guarded(job(("6", "7"), **{CUDA: "2,3", HIP: "2,3"}), lambda warning: None):
        os.environ[name] = asked
        assert (seen(), seen(HIP), seen(ROCR)) == (gets, gets, "4,5,6,7")


@pytest.mark.parametrize(
    ("shell", "code", "gets", "told"),
    [
        (f"{CUDA}=1", "pass", "GPU-bb22", [f"A command that starts Python sets {CUDA}"]),
        (f"unset {CUDA};", "pass", "GPU-aa11,GPU-bb22", [f"A command that starts Python unsets {CUDA}"]),
        ("", f"os.environ['{CUDA}'] = '0'", "GPU-aa11", [f"<string>:1 sets {CUDA}"]),
        (f"{CUDA}=", "pass", "", []),
        ("", "pass", "GPU-aa11,GPU-bb22", []),
    ],
)
def test_a_program_without_hpod_is_guarded(job, shell, code, gets, told):
    job = job()
    code = f"import os, hpod_device_pin as pin; pin.guard_program(); {code}; print(os.environ['{CUDA}'])"
    env = job.env | device_pin.environment(job) | {"PYTHONPATH": str(STARTUP)}
    command = ["/bin/sh", "-c", f'{shell} "$0" -S -c "$1"', sys.executable, code]
    assert subprocess.check_output(command, env=env, text=True).strip() == gets
    assert [each.partition(". ")[0] for each in device_pin.warnings(job)] == told
