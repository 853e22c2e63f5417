"""msgpack messages, and open files with them, over a socket between two of hpod's processes."""

from __future__ import annotations

import array
import os
import select
import socket
from collections.abc import Sequence
from typing import Generic

from hpod.model import codec
from hpod.runtime.protocol import FromTrial, Hears, Sends, Side, ToTrial

_MOST_FILES = 250
_FILES_BYTES = socket.CMSG_LEN(_MOST_FILES * array.array("i").itemsize)


class Channel(Generic[Sends, Hears]):
    def __init__(self, connection: socket.socket, side: Side[Sends, Hears]) -> None:
        self.socket = connection
        self._message = side.reader
        self._reader = codec.stream_reader()
        self._files: list[int] = []
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    @classmethod
    def of(cls, descriptor: int, side: Side[Sends, Hears]) -> Channel[Sends, Hears]:
        return cls(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor), side)

    def send(self, message: Sends, files: Sequence[int] = ()) -> None:
        data = message.pack()
        if files:
            data = data[socket.send_fds(self.socket, [data], files) :]
        if data:
            self.socket.sendall(data)

    def receive(self, timeout_s: float | None = None) -> Hears | None:
        """The next message, or None if none came in time. Raises EOFError once the other end is gone."""
        while (message := self.buffered()) is None:
            if timeout_s is not None and not self._poll.poll(timeout_s * 1000):
                return None
            self.fill()
        return message

    def buffered(self) -> Hears | None:
        unpacked = next(self._reader, None)
        return None if unpacked is None else self._message(unpacked)

    def fill(self, wait: bool = True) -> bool:
        """False if there was nothing to read."""
        try:
            # Not socket.recv_fds, which drops its flags.
            data, extras, _, _ = self.socket.recvmsg(
                1 << 16, _FILES_BYTES, 0 if wait else socket.MSG_DONTWAIT
            )
        except BlockingIOError:
            return False
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        for _, _, descriptors in extras:
            for each in array.array("i", descriptors):
                os.set_inheritable(each, False)
                self._files.append(each)
        self._reader.feed(data)
        return True

    def take_files(self, number: int) -> list[int]:
        taken = self._files[:number]
        del self._files[:number]
        return taken

    def close(self) -> None:
        self.socket.close()


TrialChannel = Channel[FromTrial, ToTrial]
