"""What a worker does with the time between the signal and the kill."""

import socket

import pytest

from hpod.store.address import Address
from tests.job import Job, outcomes

pytestmark = pytest.mark.slow

ONE_LONG_STEP = """
def train(config, trial):
    trial.track(state={})
    note(attempt=trial.attempt, resumed=trial.step)
    for step in trial.steps():
        gate()
        trial.report(loss=1)
"""


def test_a_trial_that_outlasts_the_notice_is_handed_back_at_its_end(box):
    job = Job(box, ONE_LONG_STEP, max_steps=2, retries=0).submit()
    worker = job.worker("--cpu", "--notice", "1s")
    job.await_notes()
    worker.process.terminate()
    assert worker.wait(timeout=24) == 0  # without the option, the trial would have 25 s
    job.open_gate()
    job.worker()
    assert outcomes(job.wait()[0]) == ["preempted", "completed"]
    assert job.notes(attempt=2)[0]["resumed"] == 0


def test_an_idle_limit_that_passes_without_the_broker_is_an_error(own):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        invite = Address(port=deaf.getsockname()[1]).invite()
        done = own.hpod("worker", "--cpu", "--exit-when-idle", "1s", env={"HPOD_BROKER": invite}, code=3)
    assert "error:" in done.stderr
