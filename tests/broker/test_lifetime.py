import signal

import pytest

from tests.broker.support import free_port, has_mark, held_port, kill, leave_mark, refusal, status
from tests.harness import is_alive, wait_for
from tests.job import Job

IDLE = {"_HPOD_IDLE_SECONDS": "1"}
ON_DEMAND = """
from hpod.broker import control
from hpod.store.home import Home
print(control.start(Home.from_environment(), on_demand=True))
"""


@pytest.mark.slow
def test_start_twice_then_stop_keeps_the_data(own):
    assert status(own)["running"] is False
    assert "is running at 127.0.0.1:" in own.hpod("broker", "start", timeout=900).stdout
    first = status(own)
    assert (first["running"], first["host"], first["lease_s"]) == (True, "127.0.0.1", 30)
    assert "already running" in own.hpod("broker", "start", "--lease", "5s").stdout
    assert status(own) == first | {"lease_s": 5}
    assert "cannot be changed" in refusal(own.hpod("broker", "start", "--port", free_port(), code=1))
    leave_mark(own)

    assert "has stopped" in own.hpod("broker", "stop").stdout
    assert own.processes() == []
    assert "not running" in own.hpod("broker", "stop").stdout

    own.hpod("broker", "start")
    again = status(own)
    assert (again["port"], again["lease_s"]) == (first["port"], 5)
    assert has_mark(own)


def test_starts_at_the_same_time_share_one_broker(own):
    starts = [own.start("broker", "start") for _ in range(4)]
    assert [each.wait() for each in starts] == [0] * 4
    assert sum("already" not in each.output for each in starts) == 1
    assert [each.name() for each in own.processes()].count("mongod") == 1


def test_launch_loads_no_pymongo_and_start_completes_it(own):
    script = """
import sys
from hpod.broker import control
from hpod.store.home import Home
home = Home.from_environment()
control.launch(home)
print("pymongo" in sys.modules, control.is_running(home), control.start(home, on_demand=True))
print(control.was_stopped(home), control.stop(home), control.was_stopped(home), control.is_running(home))
"""
    assert own.python("-c", script).stdout.splitlines() == ["False True True", "False True True False"]


@pytest.mark.slow
def test_a_broker_started_on_demand_stays_for_a_client_and_then_exits(own):
    client = "import hpod\nfrom hpod.client.dashboard_access import keep_broker\nkeep_broker(hpod.connect())"
    own.python("-c", client, env={"_HPOD_IDLE_SECONDS": "2"})
    with own.store() as store:
        wait_for(lambda: not store.leases.has_client(), "the client's lease to end")
    wait_for(lambda: not own.processes(), "the idle broker to exit")
    assert "Nobody has needed" in (own.home / "broker.log").read_text()
    assert own.python("-c", ON_DEMAND).stdout == "True\n"


@pytest.mark.slow
def test_a_broker_started_on_demand_stays_for_an_experiment_and_for_a_worker(own, tmp_path):
    def outlasts_an_unused_one(name):
        own.python("-c", ON_DEMAND, env={"_HPOD_IDLE_SECONDS": "10", "HPOD_HOME": str(tmp_path / name)})
        wait_for(lambda: "has stopped" in (tmp_path / name / "broker.log").read_text(), "the other to exit")
        return status(own)["pid"] == service

    job = Job(own, "def train(config): return 1")
    own.hpod("submit", job.file, env={"_HPOD_IDLE_SECONDS": "3"})
    service = status(own)["pid"]
    assert service and outlasts_an_unused_one("first")
    worker = job.worker()
    job.wait()
    assert outlasts_an_unused_one("second")
    worker.stop()
    wait_for(lambda: not own.processes(), "the idle broker to exit")


@pytest.mark.slow
def test_start_adopts_a_broker_that_was_started_on_demand(own, tmp_path):
    adopt = ON_DEMAND + "print(control.start(Home.from_environment()))"
    assert own.python("-c", adopt, env=IDLE).stdout == "True\nFalse\n"
    assert own.python("-c", ON_DEMAND).stdout == "False\n"
    # One that starts later and is not adopted serves as the clock.
    later = {"HPOD_HOME": str(tmp_path / "later")}
    own.python("-c", ON_DEMAND, env=IDLE | later)
    wait_for(lambda: "has stopped" in (tmp_path / "later/broker.log").read_text(), "the other to exit")
    assert (status(own)["running"], status(own)["on_demand"]) == (True, False)


@pytest.mark.slow
def test_the_foreground_broker_ends_everything_at_sigterm(own):
    service = own.start("broker", "start", "--foreground")
    wait_for(lambda: "serves at" in service.output, "the broker")
    assert status(own)["pid"] == service.pid
    assert "already running" in refusal(own.hpod("broker", "start", "--foreground", code=1))
    service.send(signal.SIGTERM)
    assert service.wait() == 0
    assert own.processes() == []


@pytest.mark.slow
def test_the_service_restarts_a_killed_mongod(own):
    own.hpod("broker", "start")
    before = status(own)
    leave_mark(own)
    kill(before["mongod_pid"])
    assert has_mark(own)
    after = status(own)
    assert (after["pid"], after["port"]) == (before["pid"], before["port"])
    assert after["mongod_pid"] != before["mongod_pid"]
    assert "mongod was killed by SIGKILL" in (own.home / "broker.log").read_text()


@pytest.mark.slow
def test_start_adopts_the_mongod_of_a_killed_service(own):
    own.hpod("broker", "start")
    before = status(own)
    kill(before["pid"])
    orphaned = status(own)
    assert not orphaned["running"]
    assert "mongod still runs" in orphaned["problem"]
    own.hpod("broker", "start")
    assert status(own)["mongod_pid"] == before["mongod_pid"]


@pytest.mark.slow
def test_stop_ends_the_mongod_of_a_killed_service(own):
    own.hpod("broker", "start")
    before = status(own)
    kill(before["pid"])
    assert "has stopped" in own.hpod("broker", "stop").stdout
    assert not is_alive(before["mongod_pid"])


@pytest.mark.slow
def test_start_after_everything_was_killed_and_the_port_was_taken(own):
    own.hpod("broker", "start")
    before = status(own)
    leave_mark(own)
    kill(before["pid"], before["mongod_pid"])
    with held_port(before["port"]):
        assert f"Port {before['port']} is taken" in own.hpod("broker", "start").stderr
    assert has_mark(own)


@pytest.mark.slow
def test_a_broker_whose_folder_is_removed_exits(own):
    own.hpod("broker", "start")
    own.home.rename(own.folder / "removed")
    wait_for(lambda: not own.processes(), "the broker to exit")
    assert not own.home.exists()
