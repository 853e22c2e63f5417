"""Forked trials on a real CUDA device, with the supervisor's own launcher and no broker."""

import asyncio
import os
import textwrap
import time
from pathlib import Path

import pytest

from hpod.devices.discovery import read_use
from hpod.devices.environment import visibility
from hpod.model import codec
from hpod.model.progress import Objective, Scoring
from hpod.runtime.job import Job
from hpod.worker.execution import Execution
from hpod.worker.launcher import ForkLauncher, Recipe
from hpod.worker.scratch import Scratch
from tests.cuda import cuda_machine

pytestmark = pytest.mark.gpu

GIB = 1 << 30


machine = pytest.fixture(scope="module", name="machine")(cuda_machine)


def run(machine, folder, code, *device_lists, after=lambda: None):
    """One attempt for each list of devices, from one fork server. Returns (end, usage, reports) of each."""
    (folder / "code").mkdir()
    (folder / "code/train.py").write_text(textwrap.dedent(code))
    checkout = str(Path(__file__).parents[2])  # hpod need not be installed on the machine with the GPU
    env = {**os.environ, "PYTORCH_NVML_BASED_CUDA_CHECK": "1", "PYTHONPATH": checkout}
    recipe = Recipe(tuple(env.items()), ("torch",))

    async def attempt(launcher, number, devices):
        job = Job(
            Scoring((Objective("loss"),)),
            str(folder / str(number)),
            str(folder / "code"),
            run="train.py:train",
            number=number,
            has_gpu=bool(devices),
            env=visibility(machine, devices),
        )
        heard = []
        execution = Execution(await launcher.start(recipe, 1, None), heard.append)
        end, usage = await execution.run([job], [os.dup(1), os.dup(2)])
        after()
        return end, usage, [codec.unpack(each[1])["metrics"] for each in heard if each[0] == "report"]

    async def attempts():
        with Scratch({"HPOD_SCRATCH": str(folder)}) as scratch:
            launcher = ForkLauncher(scratch)
            try:
                return [await attempt(launcher, *each) for each in enumerate(device_lists)]
            finally:
                await launcher.close()

    return asyncio.run(attempts())


def test_cuda_works_in_forked_trials_and_each_sees_only_its_own_devices(machine, tmp_path):
    code = """
    import torch
    AT_IMPORT = torch.ones(3, device="cuda" if torch.cuda.is_available() else "cpu")

    def train(config, trial):
        weight = torch.nn.Parameter(torch.ones(3, device=trial.device))
        (weight * AT_IMPORT).sum().backward()
        torch.optim.SGD([weight], lr=0.5).step()
        batches = list(torch.utils.data.DataLoader(range(8), 2, num_workers=4))
        seen = {"on": str(weight.device), "sees": torch.cuda.device_count(), "n": len(batches)}
        return {"loss": weight.sum(), **seen}
    """
    first = machine.devices[:1]
    on_gpu, on_cpu = (
        {"loss": 1.5, "on": on, "sees": sees, "n": 4} for on, sees in (("cuda:0", 1), ("cpu", 0))
    )
    assert [each[2] for each in run(machine, tmp_path, code, first, (), first)] == [
        [on_gpu],
        [on_cpu],
        [on_gpu],
    ]


def test_memory_is_measured_and_freed_even_when_a_child_holds_it(machine, tmp_path):
    code = """
    import subprocess, sys, torch
    HOLDER = "import time, torch; x = torch.ones(1 << 28).cuda(); print(flush=True); time.sleep(999)"

    def train(config, trial):
        child = subprocess.Popen([sys.executable, "-c", HOLDER], stdout=-1, start_new_session=True)
        child.stdout.readline()
        free, total = torch.cuda.mem_get_info()
        return {"loss": torch.ones(1 << 29, device=trial.device)[0], "beside": total - free}
    """
    label = machine.devices[0].label
    before = read_use(machine)[label].memory_used_bytes

    def freed():
        deadline = time.monotonic() + 20
        while read_use(machine)[label].memory_used_bytes > before + GIB // 8:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    ((end, usage, reports),) = run(machine, tmp_path, code, machine.devices[:1], after=freed)
    assert end.outcome == "completed" and reports[0]["beside"] > GIB
    assert 2 * GIB <= usage.peak_gpu_bytes < 2.5 * GIB


def test_running_out_of_memory_is_recorded_as_that_and_harms_no_later_trial(machine, tmp_path):
    code = """
    import torch
    def train(config, trial):
        return torch.ones(1 if trial.number else 1 << 40, device=trial.device)
    """
    ends = [each[0] for each in run(machine, tmp_path, code, *[machine.devices[:1]] * 2)]
    assert [each.outcome for each in ends] == ["out_of_memory", "completed"]
