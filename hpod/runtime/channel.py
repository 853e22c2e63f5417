"""msgpack messages, and open files with them, over a socket between two of hpod's processes."""

from __future__ import annotations

import os
import select
import socket
from collections.abc import Sequence
from typing import Any

from hpod.model import codec

_MOST_FILES = 250


class Channel:
    """A message is a list that starts with its kind."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = codec.stream_reader()
        self._files: list[int] = []
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    @classmethod
    def of(cls, descriptor: int) -> Channel:
        return cls(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor))

    def send(self, *message: Any, files: Sequence[int] = ()) -> None:
        data = codec.pack(message)
        if files:
            data = data[socket.send_fds(self.socket, [data], files) :]
        if data:
            self.socket.sendall(data)

    def receive(self, timeout_s: float | None = None) -> list[Any] | None:
        """The next message, or None if none came in time. Raises EOFError once the other end is gone."""
        while (message := self.buffered()) is None:
            if timeout_s is not None and not self._poll.poll(timeout_s * 1000):
                return None
            self.fill()
        return message

    def readable(self) -> bool:
        return bool(self._poll.poll(0))

    def buffered(self) -> list[Any] | None:
        return next(self._reader, None)

    def fill(self) -> None:
        try:
            data, files, _, _ = socket.recv_fds(self.socket, 1 << 16, _MOST_FILES)
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        for each in files:
            os.set_inheritable(each, False)
        self._files += files
        self._reader.feed(data)

    def take_files(self, number: int) -> list[int]:
        taken, self._files = self._files[:number], self._files[number:]
        return taken

    def close(self) -> None:
        self.socket.close()
