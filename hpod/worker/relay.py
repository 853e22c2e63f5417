"""Carries an attempt's questions to the script that submitted its experiment, and the answers back."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Callable

from hpod.runtime import protocol
from hpod.worker.contact import Contact

_POLL_S = 0.5
_PATIENCE_LEASES = 4  # without a sign of life, after which the script is taken for dead


class Relay:
    def __init__(self, contact: Contact, experiment: str, work: str) -> None:
        self._contact = contact
        self._experiment = experiment
        self._work = work
        self._numbers = itertools.count(1)
        self._stirred = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def ask(self, question: protocol.Question, tell: Callable[[protocol.Answer], None]) -> None:
        async def carry() -> None:
            tell(protocol.Answer(await self._answer(question.body)))

        self._task = asyncio.create_task(carry())

    def stir(self) -> None:
        """The answer may have come."""
        self._stirred.set()

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _answer(self, body: bytes) -> bytes | None:
        contact = self._contact
        questions = contact.store.questions
        self._stirred.clear()
        await contact.insist(questions.ask, self._experiment, self._work, next(self._numbers), body)
        signs_of_life = 0
        silent_s = 0.0  # counted in polls, so that neither a broker that is away nor a machine's sleep adds
        while True:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), _POLL_S)
            silent_s += 0 if self._stirred.is_set() else _POLL_S
            self._stirred.clear()
            reply = await contact.insist(questions.reply, self._work)
            if reply.body is not None:
                return reply.body
            if reply.signs_of_life != signs_of_life:
                signs_of_life = reply.signs_of_life
                silent_s = 0.0
            elif silent_s > _PATIENCE_LEASES * (await contact.insist(contact.store.settings)).lease_s:
                return None
