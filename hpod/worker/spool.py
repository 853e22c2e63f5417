"""Results on their way to the broker: in order, in groups, and in bounded memory while it is away."""

from __future__ import annotations

import asyncio
import collections
import itertools
import time
from collections.abc import Callable

from hpod.model.fleet import TransferStatus
from hpod.store.queues import Letter
from hpod.worker.contact import Contact

_MOST_BYTES = 32 << 20
_OVERHEAD_BYTES = 300  # what a letter takes beside its body
_GROUP = 1000
_LINGER_S = 0.1
_BEHIND_S = 2.0


class Spool:
    def __init__(self, contact: Contact) -> None:
        self._contact = contact
        self._letters: collections.OrderedDict[int, Letter] = collections.OrderedDict()  # by number
        self._bytes = 0
        self._put = 0  # the last letter's number
        self._sending = 0  # how many of the first letters are on their way
        self._backlog_since = 0.0  # when it was last empty
        self._sent_bytes: collections.Counter[str] = collections.Counter()  # since then, by experiment
        self._waiters: collections.deque[tuple[int, asyncio.Future[None]]] = collections.deque()
        self._on_room: set[Callable[[], None]] = set()
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return self._bytes >= _MOST_BYTES

    def put(self, letter: Letter, urgent: bool) -> None:
        """What nothing waits for lingers a moment, to share a write and a driver's round with others."""
        if not self._letters:
            self._backlog_since = time.monotonic()
            self._sent_bytes.clear()
        self._put += 1
        self._letters[self._put] = letter
        self._bytes += _size(letter)
        if urgent or len(self._letters) >= _GROUP:
            self._due.set()
        elif len(self._letters) == 1:
            self._linger()

    def _linger(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_LINGER_S, self._due.set)

    def withdraw_reports(self, experiment: str, trial: int, ticket: int) -> int | None:
        """Take back a ticket's letters, from its first report that is not on its way yet.

        Returns that report's sequence number, for the next letter: the driver would wait at a gap.
        """
        first = None
        for number, each in list(self._letters.items())[self._sending :]:
            is_its = (each.experiment, each.trial, each.ticket) == (experiment, trial, ticket)
            if is_its and first is None and each.kind == "reported":
                first = each.sequence
            if is_its and first is not None:
                self._bytes -= _size(self._letters.pop(number))
        self._release()
        return first

    def statuses(self) -> list[TransferStatus]:
        """If the link does not keep up."""
        is_behind = self._bytes > self._contact.store.connection.up.size
        if not is_behind or time.monotonic() - self._backlog_since < _BEHIND_S:
            return []
        total = self._sent_bytes.copy()
        for letter in self._letters.values():
            total[letter.experiment] += _size(letter)
        return [
            TransferStatus(name, None, "results", "up", self._sent_bytes[name], size)
            for name, size in total.items()
            if size > self._sent_bytes[name]
        ]

    def when_room(self, resume: Callable[[], None]) -> None:
        self._on_room.add(resume)

    async def acknowledged(self) -> None:
        """Wait until the broker has all that was put so far."""
        if self._letters:
            self._waiters.append((self._put, asyncio.get_running_loop().create_future()))
            await self._waiters[-1][1]

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            if not (group := self._next_group()):
                continue
            if len(group) < len(self._letters):
                self._due.set()
            self._sending = len(group)
            await self._contact.insist(self._contact.store.queues.post_results, group)
            self._sending = 0
            for letter in group:
                self._letters.popitem(last=False)
                self._bytes -= (size := _size(letter))
                self._sent_bytes[letter.experiment] += size
            if self._letters:
                self._linger()
            self._release()

    def _next_group(self) -> list[Letter]:
        """As much as the link carries in one go."""
        room = self._contact.store.connection.up.size
        group: list[Letter] = []
        for letter in itertools.islice(self._letters.values(), _GROUP):
            room -= _size(letter)
            if group and room < 0:
                break
            group.append(letter)
        return group

    def _release(self) -> None:
        oldest = next(iter(self._letters), self._put + 1)
        while self._waiters and self._waiters[0][0] < oldest:
            if not (waiter := self._waiters.popleft()[1]).done():
                waiter.set_result(None)
        while self._on_room and not self.full:
            self._on_room.pop()()


def _size(letter: Letter) -> int:
    return len(letter.body) + _OVERHEAD_BYTES
