"""Plug-ins that follow the journal in threads of their own, so that a slow one holds up no verdict."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from hpod.engine.guarded_scheduler import fault_of
from hpod.engine.inputs import PluginFault, SearchOver, Suggestion
from hpod.model.driver_exit import CallMarker
from hpod.model.experiment import Memory, Round
from hpod.model.units import format_duration

N = TypeVar("N")
SLOW_S = 2.0
OVERDUE_S = 30.0
#: As the round that a plug-in has heard: it will hear no more, so the end must not wait for it.
DEAF = 2**62


@dataclass
class Outbox:
    """What a plug-in thread has for the next round. All of it is committed together, or none."""

    proposals: list[Suggestion | SearchOver | PluginFault] = field(default_factory=list)
    memories: dict[str, Memory] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    heard: int = -1  # the last round that it has dealt with
    waits: bool = False  # a searcher has nothing to suggest yet


class Stopwatch:
    """Knows which plug-in is being waited for."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.marker: CallMarker | None = None
        self._warn = warn
        self._busy: tuple[str, float] | None = None
        self._named: set[str] = set()

    @contextlib.contextmanager
    def watching(self, name: str, place: object) -> Iterator[None]:
        """For a call that may well be slow, such as an import."""
        self._busy = (name, time.monotonic())
        if self.marker:
            self.marker.write(name, place)
        try:
            yield
        finally:
            self._busy = None
            if self.marker:
                self.marker.clear()

    @contextlib.contextmanager
    def timing(self, name: str, place: object) -> Iterator[None]:
        start = time.monotonic()
        try:
            with self.watching(name, place):
                yield
        finally:
            if (took := time.monotonic() - start) > SLOW_S and name not in self._named:
                self._named.add(name)
                self._warn(f"The {name} is slow: one call took {format_duration(took)}.")

    def overdue(self) -> str | None:
        """The plug-in whose call has lasted longer than anything should wait for it."""
        busy = self._busy
        return busy[0] if busy and time.monotonic() - busy[1] > OVERDUE_S else None

    def note(self) -> str:
        if (busy := self._busy) and (took := time.monotonic() - busy[1]) > SLOW_S:
            return f"the {busy[0]} has been busy for {format_duration(took)}"
        return ""


class PluginThread(Generic[N]):
    """`digest` runs in the driver's loop. `set_up` and `hear` run in the plug-in's thread."""

    def __init__(self, name: str, wake: Callable[[], None]) -> None:
        self.name = name
        self.stopwatch = Stopwatch(lambda text: self.deliver(Outbox(warnings=[text])))
        self._wake = wake
        self._inbox: queue.SimpleQueue[N | None] = queue.SimpleQueue()
        self._outbox = Outbox()
        self._lock = threading.Lock()
        self._stopped = False

    def digest(self, round: Round) -> N:
        """A copy of what is needed from a committed round, whose trials the loop goes on changing."""
        raise NotImplementedError

    def set_up(self) -> None:
        """Restore the saved state, and hear again the rounds that came after it."""

    def hear(self, news: list[N]) -> None:
        """Deal with the rounds since the last call, and `deliver`. With none, `patience_s` has run out."""
        raise NotImplementedError

    def patience_s(self) -> float | None:
        return None

    @property
    def behind(self) -> bool:
        return self._stopped or not self._inbox.empty()

    def deliver(self, more: Outbox) -> None:
        with self._lock:
            outbox = self._outbox
            urgent = bool(more.proposals or more.warnings) or outbox.waits != more.waits
            outbox.proposals += more.proposals
            outbox.warnings += more.warnings
            outbox.memories |= more.memories
            outbox.heard = max(outbox.heard, more.heard)
            outbox.waits = more.waits
        if urgent or self.awaited:
            self._wake()

    #: Set by the loop while the experiment's end waits for this thread.
    awaited = False

    def take(self) -> Outbox:
        with self._lock:
            taken = self._outbox
            self._outbox = Outbox(heard=taken.heard, waits=taken.waits)
        return taken

    def start(self) -> None:
        threading.Thread(target=self._run, name=self.name, daemon=True).start()

    def tell(self, round: Round) -> None:
        if not self._stopped:
            self._inbox.put(self.digest(round))

    def stop(self) -> None:
        self._stopped = True
        self._inbox.put(None)

    def _run(self) -> None:
        try:
            self.set_up()
            while not self._stopped:
                news = []
                with contextlib.suppress(queue.Empty):
                    news.append(self._inbox.get(timeout=self.patience_s()))
                    while True:
                        news.append(self._inbox.get_nowait())
                if not self._stopped:
                    self.hear([each for each in news if each is not None])
        except BaseException as error:
            self._stopped = True
            self.deliver(Outbox(proposals=[fault_of(self.name, error)], heard=DEAF))
