"""The supervisor's end of a channel, read by its event loop."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable, Sequence
from typing import Generic

from hpod.runtime.channel import Channel
from hpod.runtime.protocol import Hears, Sends, Side


class Closed:
    """The other end is gone, or has written what is no message."""


class Link(Generic[Sends, Hears]):
    def __init__(
        self, connection: socket.socket, side: Side[Sends, Hears], heard: Callable[[Hears | Closed], None]
    ) -> None:
        self.heard = heard
        self.closed = False
        self._channel = Channel(connection, side)
        self._loop = asyncio.get_running_loop()
        self.resume()

    def send(self, message: Sends, files: Sequence[int] = ()) -> None:
        with contextlib.suppress(OSError):  # its death is heard of through the reading side
            self._channel.send(message, files)

    def offer(self, message: Sends) -> None:
        """Send a short message, unless the other end has left so many unread that this would wait."""
        with contextlib.suppress(OSError):
            self._channel.socket.send(message.pack(), socket.MSG_DONTWAIT)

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
                if self.closed or not self._channel.fill(wait=False):
                    return
                while not self.closed and (message := self._channel.buffered()) is not None:
                    self.heard(message)
        except (EOFError, ValueError, TypeError, LookupError):  # a trial can write anything into its channel
            self.close()
            self.heard(Closed())

    def close(self) -> None:
        self.pause()
        self.closed = True
        self._channel.close()
