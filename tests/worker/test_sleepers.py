"""The scale benchmark's stand-in for a trial's process must keep speaking the supervisor's protocol."""

import sys
from pathlib import Path

import pytest

import benchmarks
from tests.harness import Background
from tests.job import Job

SLEEPERS = Path(benchmarks.__path__[0], "sleepers.py")


@pytest.mark.slow
def test_a_supervisor_with_sleepers_completes_its_trials(box):
    job = Job(box, "def train(config): ...", trials=3, config={"seconds": 0.01})
    job.submit()
    command = [sys.executable, SLEEPERS, "worker", "--cpu", "--pool", job.pool]
    worker = Background(command, box.folder / "sleepers.log", env=box.env)
    try:
        trials = job.wait()
    finally:
        worker.stop()
    assert [each["state"] for each in trials] == ["completed"] * 3
