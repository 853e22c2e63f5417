"""When an attempt saves, and handing the saves to its supervisor."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

from hpod.model.progress import Progress
from hpod.runtime import protocol
from hpod.runtime.channel import TrialChannel
from hpod.runtime.checkpoint.save_history import Choice, SaveHistory
from hpod.runtime.checkpoint.save_order import Timeline
from hpod.runtime.checkpoint.state import State
from hpod.runtime.checkpoint.watched_folder import CheckpointFolder
from hpod.runtime.job import Folders, Job

_SAVING_SHARE = 0.05
_LATE_FILES = (
    "The files in trial.checkpoint_dir are written after the report, so each checkpoint has those of the "
    "step before its tracked objects. Write them before calling report."
)
_ORDER_IN_DOUBT = (
    "hpod cannot tell whether the code saves before or after it gives a step's objective, so a checkpoint "
    "may be one step off. Save right before, or right after, the objective is printed or reported."
)


class Saver:
    """Tracked objects are saved at a report. The code's own folder is copied after each of its saves."""

    def __init__(self, job: Job, channel: TrialChannel, state: State, warn: Callable[[str], None]) -> None:
        self._job = job
        self._channel = channel
        self._state = state
        self._warn = warn
        self.folder: CheckpointFolder | None = None
        self._timeline = Timeline(printed=bool(job.patterns))
        self._sent_best: Choice | None = None
        self._sent_latest: Choice | None = None
        self._saved_at = time.monotonic()
        self._save_took_s = 0.0
        self._saves = 0

    def watch_folder(self, progress: Progress) -> None:
        """The code has asked for its checkpoint folder, perhaps only after some steps."""
        if self.folder is None:
            history = SaveHistory(self._timeline, progress)
            self.folder = CheckpointFolder(Folders(self._job.folder), self._state, history)

    def is_due(self) -> bool:
        every_s = self._job.every_s
        interval_s = max(every_s, self._save_took_s / _SAVING_SHARE if every_s else 0)
        return time.monotonic() - self._saved_at >= interval_s

    def note_step(self, progress: Progress | None, scored: bool, printed_at: float | None) -> None:
        """`progress` is None for a step that does not count."""
        if folder := self.folder:
            if printed_at is None:
                folder.look()
            folder.history.note_step(printed_at or time.time(), progress, scored)
            if self._state.has_objects and folder.history.saves_after_reports:
                self._warn(_LATE_FILES)
        else:
            self._timeline.times.append(time.time())
            self._timeline.improved.append(scored)

    def note_result(self, progress: Progress) -> None:
        if folder := self.folder:
            folder.history.note_result(progress)

    def save(self, progress: Progress, best: bool, now: bool) -> None:
        """A best state that is not due yet is copied all the same, and the supervisor holds it back."""
        start = time.monotonic()
        best = best and self._job.keeps_best
        if not self._state.has_objects:
            now = self._offer_folder(now, is_settled=not self._job.patterns)
        elif best or now:
            target = self._new_folder()
            self._state.save(target)
            self._channel.send(protocol.StateSaved(target.name, progress, best, now))
        if now:
            self._saved_at = time.monotonic()
            self._save_took_s = self._saved_at - start

    def poll(self) -> None:
        if (folder := self.folder) and folder.poll():
            self._offer_folder(now=False, is_settled=False)

    def save_newest(self) -> None:
        """Store the program's last whole save, since it is about to be ended."""
        if folder := self.folder:
            self._offer_folder(now=True, is_settled=not folder.is_changing)

    def finish(self, by_itself: bool) -> None:
        """The training code has ended."""
        if (folder := self.folder) and not self._state.has_objects:
            if by_itself:
                folder.close()
            if by_itself and folder.history.wants_copy() and self._job.keeps_best:
                folder.copy()
            self._offer_folder(now=False, is_settled=True)
            if by_itself and folder.history.is_in_doubt():
                self._warn(_ORDER_IN_DOUBT)

    def _offer_folder(self, now: bool, is_settled: bool) -> bool:
        """True if a checkpoint to resume from was sent."""
        if (folder := self.folder) is None:
            return False
        if not self._job.patterns and (now or (self._job.keeps_best and folder.history.wants_copy())):
            folder.copy()
        best = folder.history.best() if self._job.keeps_best else None
        latest = folder.history.latest(is_settled) if now else None
        if latest == self._sent_latest:
            latest = None
        if best and best not in (self._sent_best, latest):
            self._send(best, best=True, now=False)
        if latest:
            self._send(latest, best=latest == best, now=True)
        self._sent_best = best or self._sent_best
        self._sent_latest = latest or self._sent_latest
        return latest is not None

    def _send(self, choice: Choice, best: bool, now: bool) -> None:
        target = self._new_folder()
        choice.link_into(target)
        self._channel.send(protocol.StateSaved(target.name, choice.progress, best, now))

    def _new_folder(self) -> Path:
        self._saves += 1
        return Folders(self._job.folder).root / f"save-{os.getpid()}-{self._saves}"
