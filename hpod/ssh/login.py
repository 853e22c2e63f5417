"""One `ssh` process, which runs `arrival` on the other machine."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import inspect
import json
import re
import shlex
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil

from hpod.model.errors import HpodError
from hpod.ssh import arrival
from hpod.ssh.link import Streams

# Nothing here concerns host keys or how the user is known. The first three undo what a configuration may
# ask for a person's session: a terminal, a command, and ports that a second login could not have.
_OPTIONS = ("RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes", "ServerAliveInterval=5")
_TIMEOUT = "ConnectTimeout=10"
_REFUSAL = re.compile(r"Permission denied|Host key verification failed|Too many authentication failures")
_SSH_FAILED = 255
_EXIT_S = 3.0
_PYTHONS = (
    "python3 python python3.14 python3.13 python3.12 python3.11 python3.10 "
    "~/miniforge3/bin/python ~/miniconda3/bin/python ~/anaconda3/bin/python /opt/conda/bin/python "
    "~/.local/bin/python3* ~/.local/share/uv/python/*/bin/python3 ~/.pyenv/versions/*/bin/python3"
)
_IS_FIT = "import sys, venv, zlib; sys.exit(sys.version_info < (3, 10))"
_START = "import os, sys; sys.path = list(filter(None, sys.path)); exec(os.environ.pop('HPOD_ARRIVAL'))"
# The login shell, whichever it is, sees only the word `sh`. The braces make sh read all before it begins.
_SCRIPT = f"""{{
for python in ${{HPOD_PYTHON:-{_PYTHONS}}}; do
    if "$python" -Ic {shlex.quote(_IS_FIT)} </dev/null >/dev/null 2>&1; then
        export HPOD_ARRIVAL={shlex.quote(inspect.getsource(arrival))}
        exec "$python" -c {shlex.quote(_START)}
    fi
done
echo '{arrival.MARK}{{"python": null}}'
exit
}}
"""


class LoginError(HpodError):
    """`refused`: ssh reached the machine, and needs a password or a decision on its key."""

    def __init__(self, message: str, refused: bool) -> None:
        super().__init__(message)
        self.refused = refused


class Login:
    def __init__(self, host: str, show: Callable[[str], None] | None) -> None:
        """With `show`, which gets ssh's messages until it has logged in, ssh may ask the user."""
        self._host = host
        self._show = show
        self._said: collections.deque[str] = collections.deque(maxlen=20)
        self._logged_in = False
        options = [*_OPTIONS, *(_patience(host) if show else ("BatchMode=yes", _TIMEOUT))]
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                ["ssh", *(f"-o{each}" for each in options), "--", host, "sh"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
            )
        self._listener = threading.Thread(target=self._listen, name="ssh", daemon=True)
        self._listener.start()
        self._streams: Streams | None = None

    @property
    def streams(self) -> Streams:
        assert self._streams
        return self._streams

    async def arrive(self) -> dict[str, Any]:
        """What `arrival` says of the machine."""
        self._streams = await asyncio.open_connection(sock=self._socket, limit=1 << 20)
        facts = await self.exchange(_SCRIPT.encode())
        self._logged_in = True
        if facts["python"] is None:
            raise HpodError(
                "No Python 3.10 or later was found there. Install one, such as Miniforge, which needs no "
                "root, or set HPOD_PYTHON to its path in the start-up file of your shell there."
            )
        return facts

    async def exchange(self, *parts: bytes) -> dict[str, Any]:
        reader, writer = self.streams
        for part in parts:
            writer.write(part)
        with contextlib.suppress(OSError):
            while line := await reader.readline():
                if answer := line.partition(arrival.MARK.encode())[2]:
                    return dict(json.loads(answer))
        raise await self.failure()

    async def failure(self) -> LoginError:
        """Why the stream has ended."""
        await self.close()
        await asyncio.to_thread(self._listener.join, 1)
        last = self._said[-1].rstrip(".") if self._said else "it gave no reason"
        if self._logged_in:
            return LoginError("hpod did not start there:\n" + ("\n".join(self._said) or last), False)
        what = "ssh could not log in" if self._process.returncode == _SSH_FAILED else "The login ran no `sh`"
        advice = f"Make `ssh {shlex.quote(self._host)} true` work in a terminal first."
        return LoginError(f"{what}: {last}. {advice}", any(map(_REFUSAL.search, self._said)))

    async def close(self, patient: bool = True) -> None:
        """ssh ends by itself when the other side has."""
        if self._streams:
            self._streams[1].transport.abort()
        else:
            self._socket.close()
        deadline = time.monotonic() + _EXIT_S * patient
        try:
            while self._process.poll() is None and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
        finally:
            self._end()

    def _end(self) -> None:
        if self._process.poll() is not None:
            return
        # A jump host's ssh may be at a prompt. After the login it may serve the user's shared connection.
        with contextlib.suppress(psutil.Error):
            for child in (
                [] if self._logged_in else psutil.Process(self._process.pid).children(recursive=True)
            ):
                child.terminate()
        self._process.terminate()
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in filter(None, (each.decode(errors="replace").strip() for each in lines)):
                self._said.append(line)
                if self._show and not self._logged_in:
                    self._show(line)


def _patience(host: str) -> tuple[str, ...]:
    """A timeout, unless the user has one, or it would run while they answer a jump host's questions."""
    settings = subprocess.run(["ssh", "-G", "--", host], stdin=subprocess.DEVNULL, capture_output=True).stdout
    return (
        ()
        if re.search(rb"^(proxyjump|proxycommand|connecttimeout \d)", settings, re.MULTILINE)
        else (_TIMEOUT,)
    )
