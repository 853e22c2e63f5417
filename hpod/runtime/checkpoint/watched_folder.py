"""Watching the folder that training code saves into by itself, and copying it when a save is whole."""

from __future__ import annotations

import math
import os
import shutil
import threading
import time
from pathlib import Path

from hpod.runtime.checkpoint import listing
from hpod.runtime.checkpoint.listing import Listing
from hpod.runtime.checkpoint.save_history import FolderState, SaveHistory, link_or_copy
from hpod.runtime.checkpoint.save_order import Span
from hpod.runtime.checkpoint.state import State, restored_listing
from hpod.runtime.job import Folders

_NEVER = 1 << 62
_TICK_S = 0.02
_STALLED_S = 10.0  # a file that is open and unchanged for so long is not being saved


class CheckpointFolder:
    def __init__(self, folders: Folders, state: State, history: SaveHistory) -> None:
        self.history = history
        self.listing_s = 0.0  # the cost of a poll
        self._folders = folders
        self._state = state
        self._timeline = history.timeline
        self._seen = self._settled = restored_listing(folders)
        self._looked = time.time()
        self._changing_since: float | None = None
        self._open_since: dict[str, int] = {}  # by file, the number of steps by then
        self._copies = 0

    @property
    def is_changing(self) -> bool:
        return self._changing_since is not None

    def look(self) -> None:
        """At a report, while the code that made it waits."""
        self._await_threads()
        self._seen = listing.take(self._folders.checkpoint, self._seen)
        self._note_version(time.time())

    def poll(self) -> bool:
        """While the program runs on. True if there is a new copy."""
        before = self._seen
        start = time.thread_time()
        self._seen = listing.take(self._folders.checkpoint, before)
        self.listing_s = time.thread_time() - start
        now = time.time()
        changed = self._changed(self._settled)
        if not changed:
            self._looked = now
            self._changing_since = None
            return False
        self._changing_since = self._changing_since or now
        if self._is_being_written() or self._changed(before):
            return False
        return self._note_version(now) and self.copy()

    def copy(self) -> bool:
        """Copy the newest version, unless that is done. False if the program has changed it meanwhile."""
        version = self.history.kept[-1] if self.history.kept else None
        if version is None or version.copy:
            return False
        self._copies += 1
        target = self._folders.root / f"copy-{os.getpid()}-{self._copies}"
        try:
            self._state.save(target, self._copy_file)
        except FileNotFoundError:
            return False
        self._seen = listing.take(self._folders.checkpoint, self._seen)
        if self._timeline.printed and self._changed(version.files):
            shutil.rmtree(target, ignore_errors=True)
            return False
        version.copy = target
        return True

    def close(self) -> None:
        """The code has ended by itself, so nothing in the folder is half written."""
        self._open_since.clear()
        self.look()
        self.history.close()

    def _changed(self, before: Listing) -> list[str]:
        """Records count only in a folder that holds nothing else. Nor do files that stay open for good."""
        names = [name for name in self._seen if not self._stays_open(name)]
        weights = [name for name in names if not listing.is_record(name)]
        return [name for name in weights or names if self._seen[name] != before.get(name)]

    def _stays_open(self, name: str) -> bool:
        return len(self._timeline.times) - self._open_since.get(name, math.inf) >= 2

    def _is_being_written(self) -> bool:
        names = listing.being_written(self._folders.checkpoint, by_children=True)
        self._open_since = {name: self._open_since.get(name, len(self._timeline.times)) for name in names}
        return not all(map(self._stays_open, names))

    def _await_threads(self) -> None:
        """One of them may be saving in the background."""
        deadline = time.monotonic() + _STALLED_S
        while threading.active_count() > 1:
            names = (
                listing.being_written(self._folders.checkpoint, by_children=False) - self._open_since.keys()
            )
            if not names:
                return
            if time.monotonic() > deadline:
                self._open_since |= dict.fromkeys(names, _NEVER)
            time.sleep(_TICK_S)
            before, self._seen = self._seen, listing.take(self._folders.checkpoint, self._seen)
            if before != self._seen:
                deadline = time.monotonic() + _STALLED_S

    def _note_version(self, now: float) -> bool:
        if not (changed := self._changed(self._settled)):
            return False
        # File times are coarse, and may be another machine's. What was seen here bounds them.
        earliest = self._looked if self._timeline.printed else max([0.0, *self._timeline.times[-1:]])
        likeness = max(map(listing.likeness, changed))
        spans: dict[str, Span] = {}
        for name in (each for each in changed if listing.likeness(each) == likeness):
            written = min(max(self._seen[name].modified_ns / 1e9, earliest), now)
            span = spans.get(listing.family(name), Span(self._changing_since or now, written))
            spans[listing.family(name)] = Span(min(span.began, written), max(span.ended, written))
        families = frozenset(listing.family(name) for name in changed if not listing.is_record(name))
        self.history.add(FolderState(spans, likeness, families, self._seen))
        self._settled = self._seen
        self._looked = now
        self._changing_since = None
        return True

    def _copy_file(self, source: Path, target: Path) -> None:
        """A file that an earlier copy has is linked, so a folder that grows is not copied again and again."""
        name = os.path.relpath(source, self._folders.checkpoint)
        stamp = self.history.kept[-1].files.get(name)
        for each in (
            self.history.kept if stamp and not listing.is_record(name) and not source.is_symlink() else ()
        ):
            if each.copy and each.files.get(name) == stamp and (each.copy / name).is_file():
                return link_or_copy(each.copy / name, target)
        shutil.copy2(source, target)
