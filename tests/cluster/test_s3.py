"""Checkpoints in S3."""

import contextlib
import json
import signal

import pytest

from hpod.store.blobs import why_unusable
from tests.cluster.machines import needs_namespaces
from tests.cluster.object_store import BUCKET, ObjectStore, needs_seaweedfs
from tests.harness import wait_for
from tests.job import Job, outcomes

WALK = """
def train(config, trial):
    state = {"walk": [], "padding": "x" * 100_000}
    trial.track(state=state)
    note(resumed=len(state["walk"]))
    for step in trial.steps():
        if step == 4 and trial.attempt == 1:
            gate()
        state["walk"].append(step)
        (trial.checkpoint_dir / "walk.json").write_text(json.dumps(state["walk"]))
        trial.report(loss=1 / step, checkpoint=True)
"""
UPLOAD = """
from hpod.store.home import locator
from hpod.store.store import Store

with Store.at(locator(None)) as store:
    store.blobs.put("one:two", [b"weights"], to="s3://mistyped/runs")
"""


@needs_namespaces
@needs_seaweedfs
@pytest.mark.slow
def test_s3_holds_checkpoints_through_a_workers_death(machine):
    node = machine("node")
    with contextlib.closing(ObjectStore(node)) as s3:
        node.hpod("broker", "start", "--lease", "10s")
        job = Job(node, WALK, max_steps=6, checkpoint={"to": f"s3://{BUCKET}/runs"}).submit()
        doomed = job.worker()
        wait_for(lambda: [each["checkpoint_step"] for each in job.trials()] == [3], "step 3's checkpoint")
        doomed.send(signal.SIGKILL)
        job.worker(env={"HPOD_SCRATCH": str(node.folder / "another disk")})

        assert outcomes(job.wait()[0]) == ["lost", "completed"]
        assert [each["resumed"] for each in job.notes()] == [0, 3]
        assert job.status()["warnings"] == []
        node.hpod("best", job.name, "--checkpoint", "winner")
        assert json.loads((node.project / "winner/walk.json").read_text()) == [1, 2, 3, 4, 5, 6]
        (kept,) = s3.ask(f"s3.find({BUCKET!r})")
        assert kept.startswith(f"{BUCKET}/runs/") and "step0000000006" in kept
        node.hpod("delete", job.name, "--yes")
        wait_for(lambda: not s3.ask(f"s3.find({BUCKET!r})"), "the checkpoint to be deleted")

        said = node.python("-c", UPLOAD, env={"S3FS_LOGGING_LEVEL": "DEBUG"}, code=1).stderr
        assert "s3://mistyped/runs/one-two.tar cannot be written" in said
        assert "CALL: put_object" in said and "create_bucket" not in said


@pytest.mark.slow
def test_a_worker_without_s3fs_says_so_and_takes_no_trial(box):
    job = Job(box, WALK, max_steps=1, checkpoint={"to": "s3://tuning/runs"}).submit()
    hiding = box.write("hiding/s3fs.py", "raise ModuleNotFoundError(name='s3fs')").parent
    job.worker(env={"PYTHONPATH": str(hiding)})
    job.await_reason("checkpoints at s3://tuning/runs need the package s3fs (pip install s3fs)")
    assert job.notes() == []
    box.hpod("cancel", job.name)


def test_a_mistyped_protocol_is_named():
    assert "begins with s4://" in why_unusable("s4://tuning/runs")
    assert [why_unusable(each) for each in (None, "/shared/runs", "memory://runs", "s3://tuning")] == [
        None
    ] * 4
