"""The supervisor's side of asking one trial to step aside.

The trial is asked, and trains on. At its next step that it can resume from, it offers its place and waits
for the answer. So the choice is made when the place can be had at once, and not an epoch earlier.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from hpod.runtime import protocol

_ANSWER_S = 5.0  # a broker that is away must not hold up the training


class SteppingAside:
    def __init__(self, tell: Callable[[protocol.ToTrial], None]) -> None:
        self.can_resume = False
        self.reason: str | None = None  # why it was told to leave
        self._tell = tell
        self._on_offer: Callable[[], None] | None = None  # while it is asked
        self._offer: asyncio.TimerHandle | None = None  # while it waits for the answer

    @property
    def is_offering(self) -> bool:
        return self._offer is not None

    def ask(self, on_offer: Callable[[], None]) -> None:
        if self._on_offer is None and not self.is_offering and self.reason is None:
            self._on_offer = on_offer
            self._tell(protocol.AskAside())

    def note_state(self, can_resume: bool) -> None:
        self.can_resume = can_resume
        self._on_offer = None  # another process of its program may have been the one to hear the question

    def note_offer(self) -> None:
        on_offer = self._on_offer
        self._on_offer = None
        self._offer = asyncio.get_running_loop().call_later(_ANSWER_S, self.decline)
        if on_offer:
            on_offer()
        else:
            self.decline()

    def accept(self, reason: str) -> None:
        if self._answer(protocol.Leave(protocol.HaltReason.DRAIN)):
            self.reason = reason

    def decline(self) -> None:
        self._answer(protocol.Stay())

    def _answer(self, answer: protocol.Stay | protocol.Leave) -> bool:
        """False if it does not wait for one."""
        if self._offer is None:
            return False
        self._offer.cancel()
        self._offer = None
        self._tell(answer)
        return True
