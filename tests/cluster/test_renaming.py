"""A laptop's host name changes with its network. Its broker stays its own, and nobody else's becomes so."""

import collections

import psutil
import pytest

from hpod.store.vantage import vantage
from tests.cluster.machines import needs_namespaces

Mount = collections.namedtuple("Mount", "mountpoint fstype")


@needs_namespaces
@pytest.mark.slow
def test_a_renamed_machine_uses_stops_and_starts_its_broker(machine):
    laptop = machine("laptop")
    laptop.hpod("broker", "start")
    pid = laptop.json("broker", "status")["pid"]

    laptop.run("hostname", "dhcp-17")
    assert laptop.json("status") == []
    laptop.hpod("broker", "start")
    assert laptop.json("broker", "status")["pid"] == pid
    laptop.hpod("broker", "stop")
    assert laptop.processes() == []

    laptop.run("hostname", "laptop-2")
    laptop.hpod("broker", "backup", "copy.backup")  # it starts the broker on demand
    assert laptop.json("broker", "status")["machine"] == "laptop-2"


@pytest.mark.parametrize(("kind", "is_same"), [("ext4", True), ("nfs4", False), ("wekafs", False)])
def test_after_another_boot_only_a_local_disk_shows_the_same_machine(tmp_path, monkeypatch, kind, is_same):
    """Another boot is all that tells two nodes from one image apart."""
    mounts = [Mount("/", "xfs"), Mount(str(tmp_path), "xfs"), Mount(str(tmp_path), kind)]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    first = vantage(tmp_path)
    assert first is not None and vantage(tmp_path) == first
    monkeypatch.setattr("pathlib.Path.read_text", lambda _: "another boot")
    assert (vantage(tmp_path) == first) is is_same


@pytest.mark.parametrize(("kind", "is_known"), [("apfs", True), ("smbfs", False)])
def test_on_macos_a_local_folder_is_known_and_its_copy_is_another(tmp_path, monkeypatch, kind, is_known):
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [Mount("/", kind)])
    monkeypatch.setattr("sys.platform", "darwin")
    (tmp_path / "copy").mkdir()
    assert (vantage(tmp_path) is not None) is is_known
    assert (vantage(tmp_path) != vantage(tmp_path / "copy")) is is_known
