import contextlib
import stat

import pytest

from tests.broker import job
from tests.broker.support import held_port, refusal, status
from tests.cluster import chaos
from tests.cluster.replica_set import Server, replica_set


@pytest.mark.slow
def test_a_search_outlives_the_primary_of_a_replica_set(own):
    with replica_set(own) as cluster:
        wrong = cluster.uri.replace(cluster.password, "wrong")
        assert "refused these credentials" in refusal(
            own.hpod("broker", "start", "--mongo-uri", wrong, code=3)
        )
        started = own.hpod("broker", "start", "--mongo-uri", own.write("../uri", cluster.uri))
        assert started.stderr == ""
        assert status(own)["mongod_pid"] is None
        chaos.keep_diary(own)
        worker = own.start("worker", "--cpu", "--workers", 2)
        chaos.submit(own, trials=4, steps=25)
        job.await_progress(own, running=2)
        cluster.primary().close()
        assert [len(each["attempts"]) for each in chaos.assert_nothing_lost(own, [own])] == [1] * 4

        shown = [repr(each.cmdline()) for each in own.processes()] + [started.stdout, worker.output]
        assert not [each for each in shown if cluster.password in each]
        holders = [each for each in own.home.rglob("*.*") if cluster.password in each.read_text()]
        assert {each.name: stat.S_IMODE(each.stat().st_mode) for each in holders} == {
            "broker.json": 0o600,
            "credentials.json": 0o600,
        }
        assert worker.stop() == 0
        own.hpod("broker", "stop")


@pytest.mark.slow
def test_an_open_server_is_warned_of_remembered_and_left_running(own):
    with contextlib.closing(Server(own.folder / "server", own.env)) as server:
        server.command("ping")
        assert (
            "holds no hpod broker yet"
            in own.hpod("status", "--broker", f"mongodb://{server.host}", code=3).stderr
        )
        done = own.hpod("broker", "start", "--mongo-uri", f"mongodb://{server.host}")
        assert "asks for no credentials" in done.stderr
        assert "whose users hpod does not manage" in refusal(own.hpod("broker", "invite", code=2))
        own.hpod("broker", "stop")
        assert server.is_primary()
        assert f"{server.host}, on your own MongoDB" in own.hpod("broker", "start").stdout
        own.hpod("broker", "stop")
    own.hpod("broker", "start", "--mongo-uri", "none")
    assert status(own)["mongod_pid"]


@pytest.mark.slow
def test_a_server_that_does_not_answer_is_named_without_its_password(own):
    with held_port() as port:
        done = own.hpod("broker", "start", "--mongo-uri", f"mongodb://me:hunter2@127.0.0.1:{port}", code=3)
    assert f"The MongoDB at 127.0.0.1:{port} does not answer" in refusal(done)
    assert "hunter2" not in done.stderr + (own.home / "broker.log").read_text()
