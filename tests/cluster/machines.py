"""Machines on one machine: network namespaces, joined by a cable that a test can pull."""

import functools
import subprocess

import pytest


@functools.cache
def _can_make_namespaces():
    try:
        command = ["unshare", "--net", "--mount", "--uts", "ip", "link", "add", "a", "type", "veth"]
        return subprocess.run(command, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


needs_namespaces = pytest.mark.skipif(
    not _can_make_namespaces(), reason="needs root on Linux, with unshare and iproute2"
)
