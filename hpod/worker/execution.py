"""Watching an attempt's processes until they have ended, and saying how that came about."""

from __future__ import annotations

import asyncio
import dataclasses
import os
import signal
from collections.abc import Callable

from hpod.model.exits import describe_exit
from hpod.model.messages import Usage
from hpod.model.states import Outcome
from hpod.model.units import format_duration
from hpod.runtime import protocol
from hpod.runtime.attempt_end import TERMINATED, AttemptEnd
from hpod.runtime.job import Job
from hpod.worker.launcher import Event, KeeperLost, Processes
from hpod.worker.link import Closed

_EXIT_S = 10.0  # for a process that has said how it ended
_RANKS_S = 60.0  # for the other ranks after that
_LEAVING_S = 600.0  # for training code that was told to leave, and may be exporting a model
_KILL_S = 3.0  # after SIGTERM
_OWN_FAILURES = (Outcome.ERROR, Outcome.CRASHED, Outcome.OUT_OF_MEMORY)  # a timeout is not its own


class Execution:
    """`heard` gets the reports, saves and warnings of rank 0."""

    def __init__(self, processes: Processes, heard: Callable[[protocol.News], None], grace_s: float) -> None:
        self._grace_s = grace_s
        self._silence: asyncio.TimerHandle | None = None  # runs while the code is past max_steps
        self._active_at = 0.0
        self._processes = processes
        self._heard = heard
        self._loop = asyncio.get_running_loop()
        self._done = asyncio.Event()
        self._timers: list[asyncio.TimerHandle] = []
        self._ruled: AttemptEnd | None = None  # what the training code was told to leave for
        self._end: AttemptEnd | None = None  # the first thing that settled the matter
        self._said: set[int] = set()
        self._killed = False
        self._cpu_seconds = 0.0
        self._memory_bytes = 0
        self._gpu_bytes = 0
        self._warnings: list[str] = []
        processes.heard = self._hear

    async def run(self, jobs: list[Job], descriptors: list[int]) -> tuple[AttemptEnd, Usage]:
        """`descriptors` become the standard output and error of every rank, and are closed here."""
        if not self._processes.alive:
            self._hear(0, KeeperLost())
        for link, job in zip(self._processes.links, jobs, strict=True):
            link.send(protocol.Run(job), files=descriptors)
        for each in descriptors:
            os.close(each)
        try:
            await self._done.wait()
        finally:
            for timer in filter(None, (*self._timers, self._silence)):
                timer.cancel()
        assert self._end is not None
        usage = Usage(self._cpu_seconds, self._memory_bytes or None, self._gpu_bytes or None)
        return dataclasses.replace(
            self._end, warnings=tuple(dict.fromkeys([*self._warnings, *self._end.warnings]))
        ), usage

    def note_activity(self) -> None:
        self._active_at = self._loop.time()

    def tell(self, message: protocol.ToTrial) -> None:
        self._processes.links[0].offer(message)

    def time_out(self, after_s: float) -> None:
        self.kill(
            AttemptEnd(Outcome.TIMEOUT, f"it ran past its timeout of {format_duration(after_s)}"), after_s
        )

    def kill(self, end: AttemptEnd, after_s: float = 0, number: int = signal.SIGKILL) -> None:
        """`end` is the outcome, unless the attempt has one of its own by then."""
        if self._done.is_set():
            return
        if after_s:
            self._timers.append(self._loop.call_later(after_s, self.kill, end, 0, number))
            return
        if self._silence and end.outcome is Outcome.TIMEOUT:  # its score stands
            end = AttemptEnd(
                Outcome.STOPPED, f"hpod cut it short after max_steps: {end.reason}", cut_short=True
            )
        self._end = self._end or self._ruled or end
        self._killed = True
        self._processes.signal(number)

    def _hear(self, rank: int, event: Event) -> None:
        if self._silence:
            self.note_activity()
        if isinstance(event, protocol.News):
            if rank == 0:
                self._heard(event)
        elif isinstance(event, protocol.Finished):
            self._ended(rank, event.end, event.spent)
        elif isinstance(event, protocol.Exited):
            self._exited(rank, event)
        elif isinstance(event, KeeperLost):
            self._end = self._end or AttemptEnd(Outcome.LOST, "the process that watched over it was killed")
            self._done.set()
        elif isinstance(event, Closed):
            self.kill(AttemptEnd(Outcome.CRASHED, "it closed its channel to the worker"), _EXIT_S)
        elif isinstance(event, protocol.Ruling):
            self._relay(event)
            if event.end is not None and self._ruled is None:
                self._ruled = event.end
                self.kill(event.end, _LEAVING_S)
        else:
            self._watch_silence(event.is_past)

    def _watch_silence(self, wanted: bool) -> None:
        self.note_activity()
        if self._silence:
            self._silence.cancel()
        self._silence = self._loop.call_later(self._grace_s, self._check_silence) if wanted else None

    def _check_silence(self) -> None:
        if (left_s := self._active_at + self._grace_s - self._loop.time()) > 0:
            self._silence = self._loop.call_later(left_s, self._check_silence)
            return
        grace = format_duration(self._grace_s)
        reason = f"hpod cut it short: after max_steps it was silent for its grace of {grace}"
        warning = (
            f"A trial was silent for {grace} after max_steps and was ended, so what it does after training "
            "may be missing or half written. Raise `grace`, or have its loop end at max_steps."
        )
        end = AttemptEnd(Outcome.STOPPED, reason, warnings=(warning,), cut_short=True)
        self.kill(end, 0, signal.SIGTERM)
        self.kill(end, _KILL_S)

    def _relay(self, ruling: protocol.Ruling) -> None:
        for link in self._processes.links[1:]:
            link.offer(ruling)

    def _ended(self, rank: int, end: AttemptEnd, spent: tuple[float, int] | None) -> None:
        self._said.add(rank)
        self._gpu_bytes = max(self._gpu_bytes, end.peak_gpu_bytes or 0)
        self._warnings += end.warnings
        several = len(self._processes.links) > 1
        if rank and (self._ruled or end.outcome not in (*_OWN_FAILURES, Outcome.PREEMPTED)):
            return
        if several and end.outcome in _OWN_FAILURES:
            end = dataclasses.replace(end, reason=f"rank {rank}: {end.reason}")
        self._end = end if end.fatal else self._end or end
        if spent and not self._killed:  # it stays, to be reused
            self._cpu_seconds, self._memory_bytes = spent
            self._done.set()
        elif several and (rank or end.outcome in _OWN_FAILURES):
            self.kill(end)
        else:
            self._relay(protocol.Ruling(0, end))
            self.kill(end, _RANKS_S if several else _EXIT_S)

    def _exited(self, rank: int, exited: protocol.Exited) -> None:
        code = exited.code
        self._cpu_seconds += exited.cpu_seconds
        self._memory_bytes += exited.memory_bytes
        if rank not in self._said:
            who = f"rank {rank}" if len(self._processes.links) > 1 else "its process"
            unasked = " without returning from its function" if code >= 0 else ""
            crash = AttemptEnd(Outcome.CRASHED, f"{who} {describe_exit(code)}{unasked}")
            # The other ranks' errors, which may be heard first, only follow from a crash.
            if self._end and self._end.outcome is Outcome.ERROR and code != -signal.SIGKILL:
                self._end = crash
            self.kill(TERMINATED if exited.terminated or code == -signal.SIGTERM else crash)
        if exited.terminated and self._end and self._end.outcome in _OWN_FAILURES:
            self._end = TERMINATED
        if not self._processes.alive:
            self._done.set()
