"""Whoever hosts drivers replaces one that dies or freezes, and experiments outlast the broker."""

import os
import signal

import psutil
import pytest

from tests.broker import job, onlooker
from tests.broker.support import kill, status
from tests.harness import is_alive, wait_for

pytestmark = pytest.mark.slow


def driver(sandbox, other_than=None):
    return onlooker.ask(sandbox, onlooker.driver, other_than=other_than)


def begin(sandbox):
    pace = job.pace(sandbox)
    sandbox.start("worker", "--cpu", "--workers", 1)
    sandbox.hpod("submit", job.write(sandbox, 2))
    return pace


def test_an_experiment_outlasts_its_driver_the_service_and_everything_at_once(own):
    own.hpod("broker", "start")
    pace = begin(own)
    job.await_progress(own)
    first = driver(own)
    kill(first)
    second = driver(own, other_than=first)

    kill(status(own)["pid"])
    own.hpod("broker", "start")
    assert driver(own) == second

    running = status(own)
    kill(running["pid"], running["mongod_pid"], second)
    own.hpod("broker", "start")
    pace.unlink()
    assert [len(each["attempts"]) for each in job.assert_complete(own, 2)] == [1, 1]


def test_a_frozen_driver_is_killed_and_replaced(own):
    own.hpod("broker", "start", "--lease", "2s")
    own.hpod("submit", job.write(own, 1))
    frozen = driver(own)
    os.kill(frozen, signal.SIGSTOP)
    driver(own, other_than=frozen)
    assert not is_alive(frozen)


def test_a_standby_takes_over_from_a_service_that_is_gone(own):
    own.hpod("broker", "start", "--lease", "4s")
    invite = own.hpod("broker", "invite").stdout.strip()
    pace = begin(own)
    job.await_progress(own)
    first = driver(own)
    standby = own.start("driver", env={"HPOD_BROKER": invite, "HPOD_HOME": str(own.folder / "standby")})
    wait_for(lambda: "Standing by" in standby.output, "the standby")
    assert driver(own) == first

    kill(status(own)["pid"], first)
    successor = psutil.Process(driver(own, other_than=first))
    assert successor.ppid() == standby.pid
    assert invite not in repr((successor.cmdline(), successor.environ()))
    pace.unlink()
    job.assert_complete(own, 2)
    assert standby.stop() == 0


def test_with_no_drivers_a_standby_hosts_them_and_an_invited_worker_trains_on_without(own):
    own.hpod("broker", "start", "--no-drivers")
    invite = own.hpod("broker", "invite", "--role", "worker").stdout
    own.hpod("submit", job.write(own, 3), "--set=scheduler=asha")
    assert own.json("status", "job")["driver"] is None
    standby = own.start("driver")
    with own.store() as store:
        experiment = store.experiments.by_name("job").id
        wait_for(lambda: store.work.peek(experiment, "anyone"), "work")
    assert standby.stop() == 0

    worker = own.start("worker", "--cpu", "--workers", 1, env={"HPOD_BROKER": invite})
    wait_for(lambda: "completed" in worker.output or worker.process.poll() is not None, "a trial's end")
    assert worker.stop() == 0, worker.output
