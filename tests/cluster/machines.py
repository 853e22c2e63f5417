"""Machines on one machine: network namespaces, joined by a cable that a test can pull."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import Background, Sandbox


@functools.cache
def _can_make_namespaces():
    try:
        command = ["unshare", "--net", "--mount", "--uts", "ip", "link", "add", "type", "veth"]
        return subprocess.run(command, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


needs_namespaces = pytest.mark.skipif(
    not _can_make_namespaces(), reason="needs root on Linux, with unshare and iproute2"
)


class Machine(Sandbox):
    """A sandbox with its own network, which starts with loopback alone, its own mounts and its own name."""

    def __init__(self, folder, name):
        super().__init__(folder)
        self.name = name
        self.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), self.env["PATH"]])
        hosts = folder / "hosts"
        hosts.write_text(f"127.0.0.1 localhost {name}\n")
        script = (
            'hostname "$0" && mount --bind "$1" /etc/hosts && ip link set lo up && echo ready && read -r _'
        )
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", script, name, hosts],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n"

    def _inside(self, command, cwd):
        enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount", "--uts"]
        return [*enter, "env", f"--chdir={cwd or self.project}", *map(str, command)]

    def run(self, *command, code=0, env=None, cwd=None, timeout=240):
        done = subprocess.run(
            self._inside(command, cwd),
            env=self.env | (env or {}),
            input="",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def spawn(self, *command, env=None, cwd=None):
        log = self.folder / f"background-{len(self._background)}.log"
        self._background.append(Background(self._inside(command, cwd), log, env=self.env | (env or {})))
        return self._background[-1]

    def python(self, *arguments, **options):
        return self.run(sys.executable, *arguments, **options)

    def start(self, *arguments, **options):
        return self.spawn(sys.executable, "-m", "hpod", *arguments, **options)

    def connect(self, other, network):
        """By a cable on which this is NETWORK.1 and the other NETWORK.2. Neither sees the other's files."""
        peer = ["peer", "name", self.name, "netns", other._holder.pid]
        self.run("ip", "link", "add", "name", other.name, "type", "veth", *peer)
        for near, far, number in ((self, other, 1), (other, self, 2)):
            near.run("ip", "address", "add", f"{network}.{number}/24", "dev", far.name)
            near.run("ip", "link", "set", "dev", far.name, "up")
            near.run("mount", "-t", "tmpfs", "none", far.folder)

    def plug(self, other, plugged):
        self.run("ip", "link", "set", "dev", other.name, "up" if plugged else "down")

    def close(self):
        try:
            super().close()
        finally:
            self._holder.communicate()
