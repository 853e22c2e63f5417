"""What follows from a build that fails, without a broker."""

import asyncio
import dataclasses
import sys

import pytest

from hpod.local.remote_builds import RemoteBuildError, RemoteBuilds
from hpod.model.errors import HpodError
from hpod.model.fleet import SupervisorStatus, WorkerStatus
from hpod.worker import environment

FAILED = SupervisorStatus("gpu1", 1, "default", refusals={"e": "uv failed\n  output"}, failed_builds=("e",))
BUILDING = SupervisorStatus("gpu2", 1, "default", building=("e",))
WORKING = SupervisorStatus("gpu2", 1, "default", workers={"e": (WorkerStatus("w", ()),)})
TOO_SMALL = dataclasses.replace(FAILED, failed_builds=())


def watch(*fleets, all_have_come=True):
    builds = RemoteBuilds("e", iter(fleets).__next__, lambda _: all_have_come)
    for _ in fleets:
        builds.check()


def test_a_run_ends_when_every_machine_has_failed_and_a_status_has_shown_that():
    watch([], [FAILED, BUILDING], [FAILED])
    with pytest.raises(RemoteBuildError, match=r"code:\n  on gpu1, uv failed$"):
        watch([], [FAILED], [FAILED])


def test_a_run_goes_on_while_there_is_hope():
    watch(*3 * [[FAILED, BUILDING]])
    watch(*3 * [[TOO_SMALL]])
    watch(*3 * [[FAILED]], all_have_come=False)
    watch([WORKING], *3 * [[FAILED]])


def test_retries_that_fail_do_not_keep_an_idle_worker(monkeypatch):
    monkeypatch.setattr(environment, "_FIRST_RETRY_S", 0)
    tries = []
    signs_of_life = []

    async def order():
        tries.append(None)
        raise HpodError("no index")

    async def retry():
        build = environment.EnvironmentBuild()
        while len(tries) < 3:
            build.advance(order, lambda: signs_of_life.append(len(tries)))
            await asyncio.sleep(0)

    asyncio.run(retry())
    assert signs_of_life == [1]


def test_a_worker_that_was_sent_no_uv_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "uv", None)
    with pytest.raises(HpodError, match=r"it lacks uv.*Start the command again"):
        asyncio.run(environment.prepared_here(order=None))
