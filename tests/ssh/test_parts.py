"""The parts of `--ssh` that need no sshd. tests/cluster/test_ssh.py has the whole."""

import asyncio
import configparser
import os
import shutil
import socket

import pytest
from packaging.requirements import Requirement

import hpod
from hpod.model.errors import InputError
from hpod.ssh import parcels
from hpod.ssh.link import Link
from hpod.ssh.workers import parse_hosts
from tests.broker.support import refusal
from tests.harness import ROOT

# What only commands, brokers and drivers import.
NOT_SENT = {"click", "cryptography", "google-crc32c", "numpy", "optuna", "pathspec", "pydantic", "rich"}
NOT_SENT |= {"scipy", "sqlalchemy", "threadpoolctl"}


def test_each_requirement_of_hpod_is_sent_as_declared_or_is_known_not_to_be_a_workers():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    declared = map(Requirement, setup["options"]["install_requires"].strip().splitlines())
    sent = map(Requirement, parcels.WORKER + parcels.ENVIRONMENTS)
    assert {each for each in declared if each.name not in NOT_SENT} == set(sent)


def test_an_edit_of_a_checkout_is_another_parcel_and_compiling_it_is_not(tmp_path, monkeypatch):
    original = parcels.code().name
    copy = shutil.copytree(ROOT / "hpod", tmp_path / "hpod", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(hpod, "__file__", str(copy / "__init__.py"))
    assert parcels.code().name == original
    (copy / "worker/spool.py").write_text("")
    assert parcels.code().name != original


@pytest.mark.parametrize(
    ("system", "processor", "glibc", "platform"),
    [
        ("linux", "x86_64", "2.17", "x86_64-manylinux_2_17"),
        ("linux", "aarch64", "2.39", "aarch64-manylinux_2_28"),
        ("linux", "x86_64", "", "x86_64-unknown-linux-musl"),
        ("darwin", "arm64", "", "aarch64-apple-darwin"),
    ],
)
def test_packages_are_for_the_other_machine(system, processor, glibc, platform):
    facts = {"python": "3.12", "system": system, "processor": processor, "glibc": glibc}
    assert parcels.packages(facts, parcels.WORKER).name.startswith(f"packages-3.12-{platform}-")


def test_hosts_are_what_ssh_takes():
    assert parse_hosts("gpu1, ada@10.0.0.7,ssh://ada@[::1]:2222") == [
        "gpu1",
        "ada@10.0.0.7",
        "ssh://ada@[::1]:2222",
    ]


@pytest.mark.parametrize("hosts", ["", "gpu1,", "-v", "gpu1 -p 2222", "gpu1,gpu1"])
def test_other_hosts_are_refused(hosts):
    with pytest.raises(InputError, match="--ssh"):
        parse_hosts(hosts)


def test_an_invite_that_is_not_a_workers_is_not_passed_on(box):
    box.write("bin/ssh", "#!/bin/sh\nexit 255\n").chmod(0o755)
    box.env["PATH"] = str(box.project / "bin")
    for role in ("user", "viewer"):
        invite = box.hpod("broker", "invite", "--role", role).stdout
        done = box.hpod("worker", "--ssh", "gpu1", env={"HPOD_BROKER": invite}, code=2)
        assert "only a worker's invite" in refusal(done)


def test_a_link_keeps_connections_apart_and_closes_them_when_it_is_cut():
    async def echo(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def streams():
        return [await asyncio.open_connection(sock=each) for each in socket.socketpair()]

    async def main():
        server = await asyncio.start_server(echo, "127.0.0.1", 0)
        near, far = await streams()
        launcher = Link(near, print, lambda: asyncio.open_connection(*server.sockets[0].getsockname()))
        resident = Link(far, print)
        running = asyncio.gather(launcher.run(), resident.run())

        async def converse(message):
            (reader, writer), theirs = await streams()
            resident.carry(theirs)
            writer.write(message)
            assert await reader.readexactly(len(message)) == message
            return reader, writer

        talks = await asyncio.gather(*(converse(os.urandom(size)) for size in (1, 5 << 20, 3 << 20)))
        launcher.cut()
        await running
        for reader, writer in talks:
            assert await reader.read() == b""
            writer.close()
        server.close()

    asyncio.run(main())
