"""A broker that cannot be installed or started says why, and what to do."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from hpod.broker import folder
from tests.broker.support import held_port, refusal
from tests.cluster.machines import needs_namespaces


def failing_mongod(sandbox, script):
    program = sandbox.write("mongod", f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {"HPOD_MONGOD": str(program)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("ulimit -c 0; kill -ILL $$", "needs AVX"),
        ("echo 'No space left on device'; exit 14", "is full. Free some space"),
        ("echo 'DBPathInUse'; exit 100", "in use by another mongod"),
        ("exit 62", "Set HPOD_MONGOD to a mongod of that version"),
        ("echo 'libfoo.so: not found'; exit 127", "exited with code 127: libfoo.so: not found"),
    ],
)
def test_a_mongod_that_fails_is_explained(own, script, advice):
    assert advice in refusal(own.hpod("broker", "start", env=failing_mongod(own, script), code=1))
    found = own.json("broker", "status")
    assert not found["running"]
    assert advice in found["problem"]


def test_a_missing_mongod_is_named(own):
    done = own.hpod("broker", "start", env={"HPOD_MONGOD": "/no/such/mongod"}, code=1)
    assert "HPOD_MONGOD is /no/such/mongod" in refusal(done)


@pytest.mark.slow
def test_an_installation_without_a_network_is_explained(own):
    with held_port() as port:
        proxy = f"http://me:hunter2@127.0.0.1:{port}"
        env = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"), proxy)
        env |= dict.fromkeys(("NO_PROXY", "no_proxy", "HPOD_MONGOD", "PATH"), "")
        env |= {"XDG_CACHE_HOME": str(own.folder / "cache"), "HOME": str(own.folder)}
        message = refusal(own.hpod("broker", "start", env=env, code=1))
    assert "Installing MongoDB 8.0" in message
    assert "seems to be offline" in message
    assert "--mongo-uri" in message
    assert "hunter2" not in message


@pytest.mark.slow
def test_a_mongodb_that_does_not_answer_is_named_with_the_cause(own):
    with held_port() as port:
        message = refusal(own.hpod("broker", "start", "--mongo-uri", f"mongodb://127.0.0.1:{port}", code=3))
    assert "The MongoDB at" in message and "Connection refused" in message and "Check --mongo-uri" in message
    assert "hpod broker status" not in message


def test_a_taken_port_is_named(own):
    with held_port() as port:
        assert f"Port {port} is taken" in refusal(own.hpod("broker", "start", "--port", port, code=1))


@needs_namespaces
@pytest.mark.parametrize("size", ["4k", "8m"])
def test_a_full_disk_is_named(own, size):
    own.home.mkdir()
    start = shlex.join([sys.executable, "-m", "hpod", "broker", "start"])
    script = f'mount -t tmpfs -o size={size} none "$HPOD_HOME" && {start}'
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], env=own.env, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert f"The disk that holds {own.home} is full" in refusal(done)


def test_a_home_that_is_a_file_is_explained(own):
    done = own.hpod("broker", "start", env={"HPOD_HOME": str(own.write("file", ""))}, code=1)
    assert "Set HPOD_HOME to a folder" in refusal(done)


@pytest.mark.slow
def test_a_folder_in_use_by_another_host_is_left_alone_until_that_falls_silent(own):
    own.home.mkdir()
    record = own.home / "service.json"
    process = {"pid": os.getpid(), "started": "another boot/1"}
    record.write_text(json.dumps({"machine": "node7", "process": process, "state": "serving"}))
    assert "in use by the broker on node7" in refusal(own.hpod("broker", "start", code=3))
    assert "runs on node7" in refusal(own.hpod("broker", "stop", code=3))
    os.utime(record, (0, 0))
    own.hpod("broker", "start")


@pytest.mark.slow
def test_data_that_does_not_go_with_the_credentials_is_refused(own):
    own.hpod("broker", "start")
    own.hpod("broker", "stop")
    for name in ("broker.json", "credentials.json"):
        (own.home / name).unlink()
    assert "does not go with the credentials" in refusal(own.hpod("broker", "start", code=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lease", "0.1s"], "between 1s and 24h"),
        (["--port", "70000"], "between 1 and 65535"),
        (["--advertise", "node7"], "needs --host"),
        (["--mongo-uri", "postgres://x"], "takes a mongodb:// URI"),
        (["--mongo-uri", "mongodb://127.0.0.1:1", "--port", "2"], "not for --mongo-uri"),
        (["--host", "192.0.2.1"], "not an address of this machine"),
    ],
)
def test_bad_options_are_refused(own, options, message):
    assert message in refusal(own.hpod("broker", "start", *options, code=2))


def test_network_file_systems_are_recognised(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"a / ext4 rw\nb {tmp_path}/my\\040home nfs4 rw\nc {tmp_path}/my\\040home/ssd xfs rw\n")
    assert folder.network_file_system(tmp_path / "my home/hpod", mounts) == "nfs4"
    assert folder.network_file_system(tmp_path / "my home/ssd/hpod", mounts) is None
