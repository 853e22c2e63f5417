"""A worker whose scratch disk is full. No trial pays for it."""

import contextlib
import shlex
import sys
from pathlib import Path

import pytest

from tests.cluster.machines import needs_namespaces
from tests.harness import Background, wait_for
from tests.job import Job, outcomes

pytestmark = [needs_namespaces, pytest.mark.slow]

WRITING = """
def train(config, trial):
    note()
    gate()
    try:
        (trial.checkpoint_dir / "weights").write_bytes(bytes(6_000_000))
    except OSError:
        raise RuntimeError("the writer failed") from None  # as torch does, without the cause
    trial.report(loss=1.0)
"""


@contextlib.contextmanager
def worker_with_disk(job, size):
    """Its disk is mounted for it alone. Yields the way to that disk from here."""
    disk = job.box.folder / "disk"
    disk.mkdir()
    worker = [sys.executable, "-m", "hpod", "worker", "--pool", job.pool, "--cpu", "--workers", "1"]
    script = f'mount -t tmpfs -o size={size} none "$HPOD_SCRATCH" && exec {shlex.join(worker)}'
    env = job.box.env | {"HPOD_SCRATCH": str(disk)}
    started = Background(["unshare", "--mount", "sh", "-c", script], job.box.folder / "small.log", env=env)
    try:
        wait_for(lambda: "is ready" in started.output, "the worker")
        yield Path(f"/proc/{started.pid}/root{disk}")
    finally:
        started.stop()


def test_a_disk_that_is_too_small_costs_no_trial_and_is_named(box):
    job = Job(box, WRITING, trials=3, retries=0)
    job.open_gate()
    with worker_with_disk(job, "4m"):
        job.submit().await_reason("is full. Make room for")
        job.worker()
        trials = job.wait()
    assert [each["state"] for each in trials] == ["completed"] * 3
    assert outcomes(trials[0])[0] == "preempted"
    assert "is full" in trials[0]["attempts"][0]["reason"]


@pytest.mark.parametrize("when", ["before the code is fetched", "while it trains"])
def test_the_only_worker_waits_until_its_disk_has_room_again(box, when):
    job = Job(box, WRITING, retries=0)
    with worker_with_disk(job, "20m") as disk:
        if when == "while it trains":
            job.submit().await_notes()
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(21 << 20))
        job.open_gate()
        if when != "while it trains":
            job.submit()
        job.await_reason("is full. Make room for")
        (disk / "filler").unlink()
        (trial,) = job.wait()
    assert trial["state"] == "completed"
    assert set(outcomes(trial)[:-1]) == {"preempted"}
