"""A worker behind a slow link."""

import pytest

from tests.harness import wait_for
from tests.job import Job, outcomes
from tests.slow_link import SlowLink

pytestmark = pytest.mark.slow

SAVING = """
def train(config, trial):
    (trial.checkpoint_dir / "weights").write_bytes(os.urandom(config["size"]))
    trial.report(loss=1.0)
"""


def far_worker(job, link):
    return job.worker(env={"HPOD_BROKER": link.address.invite()})


def await_progress(job, content):
    def under_way():
        found = (each for each in job.status()["transfers"] if each["content"] == content)
        return next((each for each in found if 0 < each["moved_bytes"] < each["total_bytes"]), None)

    return wait_for(under_way, f"the {content} to be under way")


def test_a_checkpoint_that_takes_several_leases_arrives_and_is_shown(brisk):
    job = Job(brisk, SAVING, config={"size": 3_000_000}).submit()
    with SlowLink(brisk, 250_000) as link:
        worker = far_worker(job, link)
        assert await_progress(job, "checkpoint").items() >= {"trial": 0, "direction": "up"}.items()
        assert outcomes(job.wait()[0]) == ["completed"]
        assert link.carried["up"] < 4_000_000
        worker.stop()
    brisk.hpod("best", job.name, "--checkpoint", "best")
    assert (brisk.project / "best/weights").stat().st_size == 3_000_000


@pytest.mark.parametrize("size", [0, 20_000_000], ids=["its end waits", "its checkpoint waits"])
def test_a_cancel_does_not_wait_for_uploads_and_a_trial_that_loses_reports_is_not_completed(box, size):
    code = """
        def train(config, trial):
            for step in range(1, 1001):
                trial.report(loss=1 / step, noise=os.urandom(2000).hex())
            if config["size"]:
                print("x" * 2_000_000)
                (trial.checkpoint_dir / "weights").write_bytes(os.urandom(config["size"]))
            note()
    """
    job = Job(box, code, config={"size": size}).submit()
    with SlowLink(box, 50_000) as link:
        worker = far_worker(job, link)
        job.await_notes()
        await_progress(job, "results")
        assert "is uploading results: " in box.hpod("status", job.name).stdout
        box.hpod("cancel", job.name)
        trial = job.await_record(lambda trial: trial.state.ended)
        assert trial.state == "cancelled" and 0 < trial.progress.step < 1000
        warnings = " ".join(job.status()["warnings"])
        assert "last reports had not been sent" in warnings
        assert ("cancelled before the upload" in warnings) == bool(size)
        link.rate = float("inf")
        assert worker.stop() == 0


def test_a_worker_whose_uploads_lag_leaves_the_other_trials_in_the_queue(box):
    job = Job(box, SAVING + "    note()\n    time.sleep(0.4)", trials=12, config={"size": 2_000_000}).submit()
    with SlowLink(box, 200_000) as link:
        worker = far_worker(job, link)
        wait_for(lambda: link.carried["up"] > 1_800_000, "nine seconds of uploading")
        assert 2 <= len(job.notes()) <= 6
        link.rate = float("inf")
        assert [outcomes(each) for each in job.wait()] == [["completed"]] * 12
        worker.stop()


def test_a_download_is_shown_and_a_cancel_frees_the_worker(box):
    job = Job(box, SAVING, config={"size": 1})
    box.write("large.py", "# " + "x" * 5_000_000)
    job.submit()
    with SlowLink(box, 50_000) as link:
        worker = far_worker(job, link)
        await_progress(job, "code")
        job.await_reason("is fetching the code")
        box.hpod("cancel", job.name)
        (box.project / "large.py").unlink()
        assert outcomes(Job(box, SAVING, name=f"next-{box.id}", config={"size": 1}).submit().wait()[0]) == [
            "completed"
        ]
        assert link.carried["down"] < 4_000_000
        worker.stop()
