"""What the broker's tests share."""

import contextlib
import os
import signal
import socket

from hpod.store.home import Home
from tests.harness import is_alive, wait_for


def status(sandbox):
    return sandbox.json("broker", "status")


def address_of(sandbox):
    return Home(sandbox.home).address()


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)), "the killed processes to end")


def leave_mark(sandbox):
    with sandbox.store() as store:
        store.connection.insert("logs", [{"_id": "mark"}])


def has_mark(sandbox):
    with sandbox.store() as store:
        return store.connection.read(lambda db: db.logs.find_one({"_id": "mark"})) is not None


@contextlib.contextmanager
def held_port(port=0):
    """A loopback port that nobody else can have, and that refuses connections."""
    with socket.socket() as holder:
        if port:  # its last owner's connections may linger, and only listening then keeps others off
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        if port:
            holder.listen()
        yield holder.getsockname()[1]


def free_port():
    with held_port() as port:
        return port


def refusal(done):
    """A failed command's message."""
    assert "Traceback" not in done.stderr
    return done.stderr
