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
