"""A broker and workers that share nothing but a cable."""

import json

import pytest

from tests.broker import job
from tests.broker.support import refusal
from tests.cluster import chaos
from tests.cluster.machines import needs_namespaces
from tests.harness import wait_for

pytestmark = [needs_namespaces, pytest.mark.slow]


def join(hub, other, network, role="worker"):
    invite = hub.hpod("broker", "invite", "--role", role, "--name", other.name, "--host", f"{network}.1")
    other.env["HPOD_BROKER"] = invite.stdout.strip()


def test_code_and_checkpoints_travel_and_a_partition_loses_nothing(machine):
    hub, left, right = machine("hub"), machine("left"), machine("right")
    hub.connect(left, "10.0.1")
    hub.connect(right, "10.0.2")
    right.run("mount", "-t", "tmpfs", "none", left.folder)
    hub.hpod("broker", "start", "--host", "0.0.0.0", "--lease", "4s")
    join(hub, left, "10.0.1")
    join(hub, right, "10.0.2")
    left.run("test", "-e", hub.home, code=1)
    assert "lack the right" in refusal(left.hpod("submit", job.write(left, 1), code=3))

    for each in (left, right):
        chaos.keep_diary(each)
    cut_off = left.start("worker", "--cpu", "--workers", 1)
    chaos.submit(hub, trials=2, steps=40)
    job.await_progress(hub, past=4)
    hub.plug(left, False)
    job.await_queued(hub, 1)
    other = right.start("worker", "--cpu", "--workers", 1)
    job.await_progress(hub, attempts=2)
    hub.plug(left, True)
    wait_for(lambda: "joins anew" in cut_off.output, "the cut-off worker to come back")

    moved = chaos.assert_nothing_lost(hub, [left, right])[0]
    assert [each["host"] for each in moved["attempts"]] == ["left", "right"]
    assert json.loads((right.folder / "diary").read_text().splitlines()[0])["resumed"] > 0

    hub.hpod("broker", "revoke", "left")
    assert cut_off.wait() == 3
    assert "revoked" in cut_off.output
    assert other.stop() == 0


def test_a_host_that_shares_the_folder_connects_or_exits_3_and_never_starts_a_broker(machine):
    hub, node = machine("hub"), machine("node")
    hub.connect(node, "10.0.1")
    node.run("umount", hub.folder)
    node.env["HPOD_HOME"] = str(hub.home)
    hub.hpod("broker", "start")
    assert "listens only there" in refusal(node.hpod("status", code=3))
    assert "in use by the broker on hub" in refusal(node.hpod("broker", "start", code=3))
    hub.hpod("broker", "stop")
    hub.hpod("broker", "start", "--host", "10.0.1.1")
    assert node.json("status") == []
    hub.hpod("broker", "stop")
    node.hpod("status", code=3)
    assert hub.processes() == node.processes() == []
