"""Results on their way to the broker: in order, in groups, and in bounded memory while it is away."""

from __future__ import annotations

import asyncio
import collections
import itertools
from collections.abc import Callable

from hpod.store.queues import Letter
from hpod.worker.contact import Contact

_MOST_BYTES = 32 << 20
_OVERHEAD_BYTES = 300  # what a letter takes beside its body
_GROUP = 1000
_LINGER_S = 0.1
_GROUP_BYTES = 8 << 20


class Spool:
    def __init__(self, contact: Contact) -> None:
        self._contact = contact
        self._letters: collections.deque[Letter] = collections.deque()
        self._bytes = self._put = self._posted = 0
        self._waiters: collections.deque[tuple[int, asyncio.Future[None]]] = collections.deque()
        self._on_room: set[Callable[[], None]] = set()
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return self._bytes >= _MOST_BYTES

    def put(self, letter: Letter, urgent: bool) -> None:
        """What nothing waits for lingers a moment, to share a write and a driver's round with others."""
        self._letters.append(letter)
        self._bytes += len(letter.body) + _OVERHEAD_BYTES
        self._put += 1
        if urgent or len(self._letters) >= _GROUP:
            self._due.set()
        elif len(self._letters) == 1:
            self._linger()

    def _linger(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_LINGER_S, self._due.set)

    def when_room(self, resume: Callable[[], None]) -> None:
        self._on_room.add(resume)

    async def acknowledged(self) -> None:
        """Wait until the broker has all that was put so far."""
        if self._posted < self._put:
            self._waiters.append((self._put, asyncio.get_running_loop().create_future()))
            await self._waiters[-1][1]

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            if not self._letters:
                continue
            group, size = [], 0
            for letter in itertools.islice(self._letters, _GROUP):
                group.append(letter)
                if (size := size + len(letter.body) + _OVERHEAD_BYTES) > _GROUP_BYTES:
                    break
            if len(group) < len(self._letters):
                self._due.set()
            await self._contact.insist(self._contact.store.queues.post_results, group)
            for _ in group:
                self._letters.popleft()
            self._bytes -= size
            self._posted += len(group)
            if self._letters:
                self._linger()
            while self._waiters and self._waiters[0][0] <= self._posted:
                if not (waiter := self._waiters.popleft()[1]).done():
                    waiter.set_result(None)
            while self._on_room and not self.full:
                self._on_room.pop()()
