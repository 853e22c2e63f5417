"""The supervisor's end of a channel, read by its event loop."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable, Sequence
from typing import Any

from hpod.model import codec
from hpod.runtime.channel import Channel


class Link:
    """`heard` gets each message, and then ["closed"]."""

    def __init__(self, connection: socket.socket, heard: Callable[[list[Any]], None]) -> None:
        self.heard = heard
        self.closed = False
        self._channel = Channel(connection)
        self._loop = asyncio.get_running_loop()
        self.resume()

    def send(self, *message: Any, files: Sequence[int] = ()) -> None:
        with contextlib.suppress(OSError):  # its death is heard of through the reading side
            self._channel.send(*message, files=files)

    def offer(self, *message: Any) -> None:
        """Send a short message, unless the other end has left so many unread that this would wait."""
        with contextlib.suppress(OSError):
            self._channel.socket.send(codec.pack(message), socket.MSG_DONTWAIT)

    def pause(self) -> None:
        if not self.closed:
            self._loop.remove_reader(self._channel.socket)

    def resume(self) -> None:
        if not self.closed:
            self._loop.add_reader(self._channel.socket, self._read, 1)

    def read_all(self) -> None:
        """Hear what a process that has ended left in the socket."""
        self._read(1000)

    def _read(self, fills: int) -> None:
        try:
            for _ in range(fills):
                if self.closed or not self._channel.readable():
                    return
                self._channel.fill()
                while not self.closed and (message := self._channel.buffered()) is not None:
                    self.heard(message)
        except (EOFError, ValueError, TypeError, LookupError):  # a trial can write anything into its channel
            self.close()
            self.heard(["closed"])

    def close(self) -> None:
        self.pause()
        self.closed = True
        self._channel.close()
