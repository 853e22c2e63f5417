"""A laptop, and machines that run a real sshd for a fresh account without root, pip or hpod."""

import asyncio
import contextlib
import functools
import os
import platform
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest

from hpod.ssh import parcels
from tests.cluster.machines import Machine
from tests.harness import MARK, ROOT, is_alive, wait_for

SSHD = "/usr/sbin/sshd"
PYTHON = "/usr/bin/python3"
UID = 47113
PASSWORD = "open sesame"
needs_sshd = pytest.mark.skipif(
    not all(map(os.path.exists, (SSHD, PYTHON, "/bin/tcsh"))), reason="needs openssh-server, python3 and tcsh"
)


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def _new_key(path):
    _output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    return path.with_suffix(".pub").read_text()


def _replace(machine, name, text):
    """A file in /etc, for this machine alone."""
    (machine.folder / name).write_text(text)
    machine.run("mount", "--bind", machine.folder / name, f"/etc/{name}")


def fetch_packages(requirements, **variables):
    """Into uv's cache. Returns the variables with which a machine without internet uses them."""
    variables["UV_CONSTRAINT"] = str(ROOT / "constraints.txt")
    facts = {"system": sys.platform, "processor": platform.machine(), "glibc": platform.libc_ver()[1]}
    facts["python"] = _output(PYTHON, "-c", "import sys; print(*sys.version_info[:2], sep='.')")
    with mock.patch.dict(os.environ, variables):
        asyncio.run(parcels.packages(facts, requirements).pack())
    return variables | {"UV_OFFLINE": "1"}


@functools.cache
def _fill_uvs_cache():
    return fetch_packages(parcels.WORKER + parcels.ENVIRONMENTS)


class Laptop(Machine):
    def __init__(self, folder):
        super().__init__(folder, "laptop")
        self.env |= _fill_uvs_cache()
        self.env.pop("SSH_AUTH_SOCK", None)
        self.ssh = folder / ".ssh"
        self.ssh.mkdir(mode=0o700)
        self.key = _new_key(self.ssh / "id_ed25519")
        _replace(self, "passwd", f"root:x:0:0::{folder}:/bin/sh\n")  # ssh takes the home folder from there
        self.servers = []

    def add(self, file, text):
        with (self.ssh / file).open("a") as opened:
            opened.write(text + "\n")

    def server(self, name, *settings, shell="/bin/bash", home=None, known=True):
        """`settings` are lines for sshd. Servers with the same `home` share the account's files."""
        network = f"10.0.{len(self.servers) + 1}"
        server = Server(self.folder.with_name(name), name, home)
        self.servers.append(server)
        self.connect(server, network)
        server.listen(self.key, shell, settings)
        self.add("config", f"Host {name}\n HostName {network}.2\n User ada")
        if known:
            self.add("known_hosts", f"{network}.2 {server.key}")
        return server

    def invites(self):
        return self.json("broker", "status")["invites"]

    def close(self):
        with contextlib.ExitStack() as stack:
            for each in self.servers:
                stack.callback(each.close)
            super().close()


class Server(Machine):
    def __init__(self, folder, name, home):
        super().__init__(folder, name)
        self.key = _new_key(folder / "host_key")
        self.account = home or folder / "ada"
        self.account.mkdir(exist_ok=True)
        os.chown(self.account, UID, UID)

    def listen(self, key, shell, settings):
        secret = _output("openssl", "passwd", "-6", PASSWORD)
        users = Path("/etc/passwd").read_text() + f"ada:{secret}:{UID}:{UID}::/home/ada:{shell}\n"
        _replace(self, "passwd", users)
        for place, inner in (("/run", "/run/sshd"), ("/home", "/home/ada")):
            self.run("mount", "-t", "tmpfs", "-o", "mode=755", "none", place)
            self.run("mkdir", inner)
        self.run("mount", "--bind", self.account, "/home/ada")
        (self.account / "keys").write_text(key)
        variables = f"{MARK}={self.id} TEST_FOLDER=/home/ada HPOD_SCRATCH=/home/ada/scratch"
        lines = [*settings, f"HostKey {self.folder}/host_key", "AuthorizedKeysFile keys", "PidFile none"]
        lines += [f"SetEnv {variables}", "AllowTcpForwarding no", "PasswordAuthentication no"]
        (self.folder / "sshd_config").write_text("\n".join(lines) + "\n")
        self.sshd = self.spawn(SSHD, "-D", "-e", "-f", self.folder / "sshd_config")
        wait_for(lambda: "Server listening" in self.sshd.output, "sshd")

    def accounts_processes(self):
        """All that the account runs on this machine."""
        network = os.readlink(f"/proc/{self._holder.pid}/ns/net")
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                is_here = process.uids().real == UID and os.readlink(f"/proc/{process.pid}/ns/net") == network
                if is_here and is_alive(process.pid):
                    found.append(process)
        return found

    def drop_logins(self):
        """Ends the processes that this machine's sshd has started for its connections."""
        for process in psutil.Process(self.sshd.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.name().startswith("sshd"):
                    process.kill()

    def await_nothing_left(self):
        wait_for(lambda: not self.accounts_processes(), f"the account's processes on {self.name} to end")
        assert not list(self.account.glob("scratch/*"))

    def close(self):
        self.drop_logins()
        super().close()
