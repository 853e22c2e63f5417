"""The parent of one attempt's processes at a time. It outlives them, and ends whatever they leave behind."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import traceback
from typing import NoReturn

from hpod.runtime import descendants, process, protocol
from hpod.runtime.channel import Channel
from hpod.runtime.signals import Signals


def keep(channel: Channel[protocol.FromKeeper, protocol.ToKeeper]) -> NoReturn:
    """Until the supervisor closes the channel, or dies."""
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            _Keeper(channel).run()
    except BaseException:
        traceback.print_exc()
    finally:
        descendants.end_children()
        os._exit(0)


class _Keeper:
    def __init__(self, channel: Channel[protocol.FromKeeper, protocol.ToKeeper]) -> None:
        self._channel = channel
        self._signals = Signals(signal.SIGTERM, signal.SIGCHLD)
        self._ranks: dict[int, int] = {}  # by process id
        descendants.adopt_orphans()

    def run(self) -> None:
        while True:
            select.select([self._channel.socket.fileno(), self._signals.pipe], [], [])
            self._signals.terminated()
            while message := self._channel.receive(0):
                if isinstance(message, protocol.Fork):
                    self._fork(self._channel.take_files(message.ranks), message.warm)
                else:
                    for pid in self._ranks:
                        descendants.signal_tree(pid, message.signal)
            self._reap()

    def _fork(self, descriptors: list[int], warm: bool) -> None:
        self._signals.forget()
        keeper = os.getpid()
        while descriptors:
            own = descriptors.pop(0)
            if (pid := os.fork()) == 0:
                try:
                    os.setsid()
                    descendants.die_with(keeper)
                    self._signals.close()
                    self._channel.close()
                    for other in descriptors:
                        os.close(other)
                    process.main(Channel.of(own, protocol.TRIAL), warm)
                finally:
                    os._exit(1)
            self._ranks[pid] = len(self._ranks)
            os.close(own)
        self._channel.send(protocol.Forked(list(self._ranks)))

    def _reap(self) -> None:
        while self._ranks:
            if sys.platform != "linux":  # where orphans cannot be adopted, the group is all there is to go by
                self._end_groups_of_the_dead()
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if pid == 0:
                return
            if pid in self._ranks:
                rank = self._ranks.pop(pid)
                code = os.waitstatus_to_exitcode(status)
                if not self._ranks:
                    descendants.end_children()
                cpu_seconds = usage.ru_utime + usage.ru_stime
                memory_bytes = usage.ru_maxrss * process.RSS_BYTES
                terminated = self._signals.terminated()
                self._channel.send(protocol.Exited(rank, code, cpu_seconds, memory_bytes, terminated))

    def _end_groups_of_the_dead(self) -> None:
        import psutil

        for pid in self._ranks:
            with contextlib.suppress(psutil.Error):
                if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                    descendants.signal_tree(pid, signal.SIGKILL)
