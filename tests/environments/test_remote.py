"""An environment is built on a machine that had neither hpod nor uv."""

import contextlib

import pytest

from tests.cluster.machines import needs_namespaces
from tests.cluster.sshd import Laptop, needs_sshd
from tests.environments.wheels import OFFLINE, wheel
from tests.job import Job

pytestmark = [needs_namespaces, needs_sshd, pytest.mark.slow]


def test_requirements_over_ssh(tmp_path):
    with contextlib.closing(Laptop(tmp_path / "laptop")) as laptop:
        server = laptop.server("gpu1")
        laptop.env["HPOD_ENVIRONMENTS"] = str(tmp_path / "at home")
        wheel(laptop.project / "wheels", "shapes", 6)
        laptop.write("requirements.txt", f"{OFFLINE}shapes\n")
        training = "import shapes\n\ndef train(config):\n    return shapes.VERSION\n"
        job = Job(laptop, training, requirements="requirements.txt")
        laptop.hpod("run", job.file, "--ssh", "gpu1", "--cpu", "--workers", 1)
        assert [each["score"] for each in job.trials()] == [6]
        assert list(server.account.glob(".cache/hpod/environments/*/venv"))
        assert not (tmp_path / "at home").exists()
        server.await_nothing_left()


def test_a_run_ends_when_no_machine_can_build(tmp_path):
    with contextlib.closing(Laptop(tmp_path / "laptop")) as laptop:
        servers = [laptop.server("gpu1")]
        servers.append(laptop.server("gpu2", home=servers[0].account))
        laptop.write("requirements.txt", "--no-index\nabsent\n")
        job = Job(laptop, "def train(config):\n    return 1\n", requirements="requirements.txt")
        command = ["run", job.file, "--ssh", "gpu1,gpu2", "--cpu", "--workers", 1]
        said = laptop.hpod(*command, code=1).stderr
        assert said.count("No solution found") == 1
        error = said.partition("error: No machine can run")[2]
        assert all(f"on {each.name}, the environment could not be built" in error for each in servers)
        assert job.status()["state"] == "paused"
        assert not any(each["attempts"] for each in job.trials())
        assert laptop.invites() == []
        for each in servers:
            each.await_nothing_left()
