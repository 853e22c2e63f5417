"""The folder that training code saves into by itself: whole copies of it, each known by its step."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hpod.model import archive
from hpod.model.progress import Progress
from hpod.runtime import listing
from hpod.runtime.job import Folders
from hpod.runtime.listing import Listing
from hpod.runtime.save_order import Span, Timeline
from hpod.runtime.state import State, restored_listing

_EVIDENCE = 40  # saves, after which the order is taken as known
_MOST_STEPS = 500  # likewise
_NEVER = 1 << 62
_RECENT = 3  # steps, for which a save may yet turn up
_TICK_S = 0.02
_STALLED_S = 10.0  # a file that is open and unchanged for so long is not being saved


@dataclass(eq=False)
class Version:
    """The folder as it was after one save."""

    spans: dict[str, Span]  # by family, of the files that changed and look most like weights
    likeness: int  # how much they do
    families: frozenset[str]  # of all that changed, other than records
    files: Listing
    copy: Path | None = None


@dataclass(frozen=True)
class Choice:
    version: Version
    progress: Progress
    #: Families of files to take from later versions.
    additions: tuple[tuple[Version, frozenset[str]], ...] = ()

    def link_into(self, target: Path) -> None:
        assert self.version.copy is not None
        archive.copy_folder(self.version.copy, target, link_or_copy)
        for version, families in self.additions:
            assert version.copy is not None
            for name in (each for each in self.version.files if listing.family(each) in families):
                (target / name).unlink(missing_ok=True)
            for name in (each for each in version.files if listing.family(each) in families):
                with contextlib.suppress(FileNotFoundError, FileExistsError):  # a record may come and go
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    link_or_copy(version.copy / name, target / name)


class CheckpointFolder:
    def __init__(self, folders: Folders, state: State, timeline: Timeline, progress: Progress) -> None:
        """`timeline` has the steps from before the code asked for the folder, up to `progress`."""
        self._folders = folders
        self._state = state
        self._timeline = timeline
        self._progress: dict[int, Progress] = {}  # by index, of the counted steps that a copy may belong to
        self._best = max((index for index, each in enumerate(timeline.improved) if each), default=None)
        self._result: Progress | None = None
        self._last = len(timeline.times) - 1  # the last step that counts
        if timeline.times:
            self._progress[self._last] = progress.copy()
        self._seen = self._settled = restored_listing(folders)
        self._looked = time.time() if timeline.printed else 0.0
        self._changing_since: float | None = None
        self._open_since: dict[str, int] = {}
        self._evidence: list[Version] = []
        self._kept: list[Version] = []  # oldest first; the last is what the folder holds now
        self._main: str | None = None  # the family that is saved most often
        self._order = (True, False)
        self._is_over = False
        self._copies = 0
        self.listing_s = 0.0  # the cost of a poll

    @property
    def saves_after_reports(self) -> bool:
        return self._order == (False, True) and len(self._evidence) > 1

    @property
    def is_changing(self) -> bool:
        return self._changing_since is not None

    def note_step(self, at: float, progress: Progress | None, improved: bool) -> None:
        """`progress` is None for a step that came after the trial's end."""
        index = len(self._timeline.times)
        self._timeline.times.append(at)
        self._timeline.improved.append(improved)
        if progress is not None:
            self._progress[index] = progress.copy()
            self._last = index
        if improved:
            self._best = index
        self._review()

    def note_result(self, progress: Progress) -> None:
        """The score comes from the code's last word, and so goes with the folder as that leaves it."""
        self._result = progress.copy()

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
        version = self._kept[-1] if self._kept else None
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

    def close(self, by_itself: bool) -> None:
        """The code has ended. Unless it did so `by_itself`, what it was writing may be incomplete."""
        if by_itself:
            self._is_over = True
            self._open_since.clear()
            self.look()
        self._review()

    def best(self) -> Choice | None:
        """The copy that is nearest to the step that the score comes from."""
        if self._result and self._is_over and self._kept and self._kept[-1].copy:
            return Choice(self._kept[-1], self._result)
        if (best := self._best) is None:
            return None
        choices = self._choices()
        if not choices:
            return None
        index = min(choices, key=lambda each: (abs(each - best), each))
        chosen = choices[index]
        return Choice(chosen.version, chosen.progress, tuple(self._additions(chosen.version, index)))

    def _additions(self, chosen: Version, index: int) -> Iterator[tuple[Version, frozenset[str]]]:
        """A `best.pt` that follows the report where `last.pt` precedes it, and what comes at the end."""
        later = [each for each in self._kept[self._kept.index(chosen) + 1 :] if each.copy]
        for version in later if self._order[0] else ():
            owned = [
                each for each, span in version.spans.items() if self._timeline.owner(span, False) == index
            ]
            if late := frozenset(
                each for each in owned if each != self._main and self._follows_reports(each)
            ):
                yield version, late
        if self._is_over and later and later[-1] is self._kept[-1]:
            known = set(map(listing.family, chosen.files))
            if new := frozenset(map(listing.family, later[-1].files)) - known:
                yield later[-1], new

    def _follows_reports(self, family: str) -> bool:
        return self._timeline.saves_first(self._spans(family), self._is_over) == (False, True)

    def _spans(self, family: str | None) -> list[Span]:
        return [each.spans[family] for each in self._evidence if family in each.spans]

    def latest(self, is_settled: bool) -> Choice | None:
        """Unless it `is_settled`, a program that saves after its report may have written only a part."""
        saves_first, _ = self._order
        choices = self._choices()
        whole = [index for index in choices if is_settled or saves_first or index < self._last]
        return choices[max(whole)] if whole else None

    def wants_copy(self) -> bool:
        """Whether the newest version is, or may turn out to be, the nearest to the best step."""
        if self._best is None:
            return self._result is not None
        if self._result or self._is_over or self._last - self._best <= 1:
            return True
        return not any(
            each.copy and index >= self._best for index, each in self._by_step(self._order[0]).items()
        )

    def awaits_save(self) -> bool:
        """Whether some of the last step's save may be yet to come."""
        if len(self._timeline.times) > self._last + 1:
            return False
        saves_first, is_clear = self._order
        newest = [each.families for each in self._kept if self._owner(each) == self._last]
        if self.is_changing or (not newest and not (saves_first and is_clear)):
            return True
        earlier = [each.families for each in self._kept if self._owner(each) == self._last - 1]
        return not saves_first and not frozenset().union(*earlier) <= frozenset().union(*newest)

    def is_in_doubt(self) -> bool:
        """Whether the other order, for which there is as much to say, would pick other weights."""
        saves_first, is_clear = self._order
        if is_clear or len(self._spans(self._main)) < 2:
            return False
        spans = [self._span(each) for each in self._kept]
        if not self._timeline.printed:  # saving first is what the manual advises
            return any(map(self._timeline.is_nearer_to_previous, spans))
        owner = self._timeline.owner
        return any(owner(each, saves_first) != owner(each, not saves_first) for each in spans[:-1])

    def _span(self, version: Version) -> Span:
        if self._main in version.spans:
            return version.spans[self._main]
        spans = version.spans.values()
        return Span(min(each.began for each in spans), max(each.ended for each in spans))

    def _owner(self, version: Version) -> int:
        return self._timeline.owner(self._span(version), self._order[0])

    def _by_step(self, saves_first: bool) -> dict[int, Version]:
        """Of the steps with a save. That may take several versions, of which only the last is whole."""
        saves = self._saves(self._kept)
        found: dict[int, Version] = {}
        for each in self._kept:
            index = self._timeline.owner(self._span(each), saves_first)
            if each in saves or (index in found and each.likeness < saves[0].likeness):
                found[index] = each
        return found

    def _choices(self) -> dict[int, Choice]:
        versions = self._by_step(self._order[0])
        versions = {index: each for index, each in versions.items() if self._timeline.is_distinct(index)}
        if self._is_over and self._kept and self._last + 1 == len(self._timeline.times):
            final = self._kept[-1]
            owner = self._owner(final)
            if owner > self._last or final not in versions.values():
                versions.setdefault(self._last, final)
        return {
            index: Choice(each, self._progress[index])
            for index, each in versions.items()
            if each.copy and index in self._progress
        }

    def _saves(self, versions: list[Version]) -> list[Version]:
        """Without those of side files alone, and of files that are written once, such as a vocabulary."""
        known = {*self._evidence, *self._kept}
        likeness = max((each.likeness for each in known), default=0)
        weights = [each for each in versions if each.likeness == likeness]
        counts = Counter(family for each in known for family in each.spans)
        recurring = [each for each in weights if any(counts[family] > 1 for family in each.spans)]
        return recurring or weights[-1:]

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
        self._kept.append(Version(spans, likeness, families, self._seen))
        # Side files must not use up the evidence before the first model is saved.
        self._evidence = [each for each in self._evidence if each.likeness >= likeness]
        if len(self._evidence) < _EVIDENCE and all(each.likeness == likeness for each in self._evidence):
            self._evidence.append(self._kept[-1])
        self._settled = self._seen
        self._looked = now
        self._changing_since = None
        self._review()
        return True

    def _copy_file(self, source: Path, target: Path) -> None:
        """A file that an earlier copy has is linked, so a folder that grows is not copied again and again."""
        name = os.path.relpath(source, self._folders.checkpoint)
        stamp = self._kept[-1].files.get(name)
        for each in self._kept if stamp and not listing.is_record(name) and not source.is_symlink() else ():
            if each.copy and each.files.get(name) == stamp and (each.copy / name).is_file():
                return link_or_copy(each.copy / name, target)
        shutil.copy2(source, target)

    def _review(self) -> None:
        """Weigh the order again, and let go of what cannot be needed in either order."""
        if len(self._evidence) < _EVIDENCE and (self._is_over or len(self._timeline.times) < _MOST_STEPS):
            counts = Counter(family for each in self._saves(self._evidence) for family in each.spans)
            self._main = max(counts, key=counts.__getitem__, default=None)
            spans = self._spans(self._main)
            self._timeline.is_prompt = self._timeline.are_prompt(spans)
            self._order = self._timeline.saves_first(spans, self._is_over)
        needed = {*self._kept[-1:], *[each for each in self._kept if each.copy][-2:]}
        saves = self._saves(self._kept)
        grounds: set[Version] = set()
        indexes = set(range(self._last - _RECENT, self._last + 1))
        for saves_first in (True, False):
            owners = self._by_step(saves_first)
            needed.update(owners[index] for index in (self._last - 1, self._last) if index in owners)
            if self._best is not None:
                copied = [index for index, each in owners.items() if each.copy]
                earlier = max((index for index in copied if index <= self._best), default=None)
                later = min((index for index in copied if index >= self._best), default=None)
                needed.update(owners[index] for index in (earlier, later) if index is not None)
            indexes.update(owners)
            steps = {index for index, each in owners.items() if each in needed}
            # A step's last version counts only by virtue of the model that was saved in an earlier one.
            grounds |= {
                each for each in saves if self._timeline.owner(self._span(each), saves_first) in steps
            }
        for each in self._kept:
            if each not in needed:
                if each.copy:
                    shutil.rmtree(each.copy, ignore_errors=True)
                each.copy = None
                each.files = {}
        self._kept = [each for each in self._kept if each in needed or each in grounds]
        self._progress = {index: each for index, each in self._progress.items() if index in indexes}


def link_or_copy(source: Path, target: Path) -> None:
    """For files that nobody changes any more."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # not every file system has hard links
        shutil.copy2(source, target, follow_symlinks=False)
