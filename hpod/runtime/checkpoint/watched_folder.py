"""Watching the folder that training code saves into by itself, and copying it when a save is whole."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

from hpod.model import archive
from hpod.runtime.checkpoint import listing
from hpod.runtime.checkpoint.listing import Listing
from hpod.runtime.checkpoint.save_history import FolderState, SaveHistory, link_or_copy
from hpod.runtime.checkpoint.save_order import Span
from hpod.runtime.checkpoint.state import State, explaining_failure, restored_listing
from hpod.runtime.job import Folders

_NEVER = 1 << 62
_TICK_S = 0.02
_LINKED_BYTES = 8 << 20  # a smaller file is soon copied
_CLOCK_TICK_NS = 10**9  # far more than any that keeps fractions of a second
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
        self._writes: Counter[str] = Counter()  # by family, the versions in which a record had changed

    @property
    def is_changing(self) -> bool:
        return self._changing_since is not None

    def look(self) -> None:
        """At a report, while the code that made it waits."""
        self._await_threads()
        self._drop_overwritten()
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

    @property
    def uncopied(self) -> FolderState | None:
        """The newest version, if it has no copy."""
        kept = self.history.kept
        return kept[-1] if kept and not kept[-1].copy else None

    def copy(self, by_links: bool = False) -> bool:
        """Copy the newest version, unless that is done. False if the program has changed it meanwhile.

        A copy `by_links` takes no time for large files. It lasts until the code writes into one of them, as
        code that renames its saves into place, or numbers them, never does.
        """
        if (version := self.uncopied) is None:
            return False
        target = self._new_copy()
        version.linked = self._linkable(version) if by_links else set()
        try:
            for name in version.linked:
                self._backdate(version, name)
            self._state.save(target, functools.partial(self._copy_file, version, target))
        except FileNotFoundError:
            return False
        self._seen = listing.take(self._folders.checkpoint, self._seen)
        is_stale = version.is_overdue and not self._still_holds(version)
        if is_stale or (self._timeline.printed and self._changed(version.files)):
            shutil.rmtree(target, ignore_errors=True)
            return False
        version.copy = target
        return True

    def detach(self, version: FolderState) -> None:
        """Give a copy files of its own in place of its links. It is dropped if those have changed."""
        if version.copy is None or not version.linked:
            return
        linked = version.copy
        target = self._new_copy()

        def copy_file(source: Path, to: Path) -> None:
            name = os.path.relpath(to, target)
            if name not in version.linked:
                link_or_copy(source, to)
            elif not self._link_from_earlier(version, name, to):
                shutil.copy2(source, to)

        with explaining_failure(target):
            archive.copy_folder(linked, target, copy_file)
        is_whole = self._links_hold(version)
        shutil.rmtree(linked if is_whole else target, ignore_errors=True)
        if is_whole:
            version.copy = target
            version.linked = set()
        else:
            self._drop_overwritten()

    def close(self) -> None:
        """The code has ended by itself, so nothing in the folder is half written."""
        self._open_since.clear()
        self.look()
        self._count_writes()
        self.history.close(self._single_records())

    def _count_writes(self) -> None:
        changed = (name for name, stamp in self._seen.items() if stamp != self._settled.get(name))
        self._writes.update({listing.family(name) for name in changed if listing.is_record(name)})

    def _single_records(self) -> FolderState:
        """A copy of those that were written once, such as settings or test results. No step owns them."""
        files = {name: stamp for name, stamp in self._seen.items() if self._writes[listing.family(name)] == 1}
        target = self._new_copy()
        with explaining_failure(target):
            for name in files:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    shutil.copy2(self._folders.checkpoint / name, target / name, follow_symlinks=False)
        return FolderState({}, listing.RECORD, frozenset(), files, target)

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
            before = self._seen
            self._seen = listing.take(self._folders.checkpoint, self._seen)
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
        self._count_writes()
        self._settled = self._seen
        self._looked = now
        self._changing_since = None
        return True

    def _new_copy(self) -> Path:
        self._copies += 1
        return self._folders.root / f"copy-{os.getpid()}-{self._copies}"

    def _still_holds(self, version: FolderState) -> bool:
        gone = version.files.keys() - self._seen.keys()
        return all(map(listing.is_record, gone)) and not self._changed(version.files)

    def _linkable(self, version: FolderState) -> set[str]:
        """The files whose time would show if they were written again. Some disks keep whole seconds."""
        large = {
            name
            for name, stamp in version.files.items()
            if stamp.size > _LINKED_BYTES and stamp.modified_ns % 10**9 and not listing.is_record(name)
        }
        # One that stays open may be mapped into memory, and then its time does not show every change.
        return large and large - listing.being_written(self._folders.checkpoint, by_children=False)

    def _backdate(self, version: FolderState, name: str) -> None:
        """By a microsecond, so that a write within the same tick of the files' clock shows too."""
        stamp = version.files[name]
        if time.time_ns() - stamp.modified_ns > _CLOCK_TICK_NS:
            return
        if any(each.files.get(name) == stamp for each in self.history.kept if each is not version):
            return  # an earlier copy goes by this time
        path = self._folders.checkpoint / name
        if stamp.fits(status := path.lstat()):
            os.utime(path, ns=(status.st_atime_ns, stamp.modified_ns - 1000))
            version.files[name] = stamp._replace(modified_ns=path.lstat().st_mtime_ns)

    def _links_hold(self, version: FolderState) -> bool:
        assert version.copy is not None
        try:
            return all(version.files[name].fits(os.lstat(version.copy / name)) for name in version.linked)
        except FileNotFoundError:  # it was gone by the time of the copy
            return False

    def _drop_overwritten(self) -> None:
        for each in self.history.kept:
            if each.copy and not self._links_hold(each):
                shutil.rmtree(each.copy, ignore_errors=True)
                each.copy = None
                each.is_overdue = True

    def _copy_file(self, version: FolderState, copy: Path, source: Path, target: Path) -> None:
        name = os.path.relpath(target, copy)
        if not source.is_symlink() and self._link_from_earlier(version, name, target):
            version.linked.discard(name)
        elif name in version.linked:
            link_or_copy(source, target)
        else:
            shutil.copy2(source, target)

    def _link_from_earlier(self, version: FolderState, name: str, target: Path) -> bool:
        """A file that an earlier copy has is linked, so a folder that grows is not copied again and again."""
        stamp = version.files.get(name)
        for each in self.history.kept if stamp and not listing.is_record(name) else ():
            if (
                each.copy
                and name not in each.linked
                and each.files.get(name) == stamp
                and (each.copy / name).is_file()
            ):
                link_or_copy(each.copy / name, target)
                return True
        return False
