"""A trial's sockets lie in its folder, whose path may be longer than a socket's can be."""

import json
import os

import pytest

from hpod.runtime import handover
from hpod.runtime.startup.hpod_listen import Connection, short_path


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_program_reaches_a_socket_with_a_long_path(tmp_path, monkeypatch, platform):
    folder = tmp_path / ("long " * 40)
    folder.mkdir()
    path = str(folder / "listen-0")
    monkeypatch.setattr("sys.platform", platform)
    with handover.offer(path) as server:
        Connection(path, "loss")({"hello": 1})
        with server.accept()[0] as program:
            assert json.loads(program.recv(100))["hello"] == 1
    with short_path(path) as address:
        assert os.path.samefile(address, path)
    assert not os.path.lexists(os.path.dirname(address))
