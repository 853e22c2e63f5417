"""Saving the folder that the code writes by itself, within the time that saving may take."""

from __future__ import annotations

from hpod.runtime.checkpoint.allowance import Allowances, Cost
from hpod.runtime.checkpoint.save_history import Choice, FolderState
from hpod.runtime.checkpoint.tracked_saver import Deliver
from hpod.runtime.checkpoint.watched_folder import CheckpointFolder
from hpod.runtime.job import Job

_CANDIDATES_PART = 0.5  # of the allowance, for saves that are not yet known to be the best


class FolderSaver:
    """What may be the best save is held by links, and truly copied when there is time.

    A program that only prints does not wait for hpod, so each of its saves is copied as it is seen.
    """

    def __init__(self, job: Job, folder: CheckpointFolder, allowances: Allowances, deliver: Deliver) -> None:
        self._job = job
        self._folder = folder
        self._copying = allowances.copying
        self._linking = allowances.linking
        self._deliver = deliver
        self._copy_cost = Cost()
        self._link_cost = Cost()
        self._sent_best: Choice | None = None
        self._sent_latest: Choice | None = None

    def copy(self, now: bool, is_urgent: bool) -> None:
        """The newest save, if it is called for `now` or may be the best."""
        folder = self._folder
        if (version := folder.uncopied) is None:
            return
        if not (now or (self._job.keeps_best and folder.history.wants_copy())):
            return
        allowance = self._linking if self._linking.covers(self._link_cost) else self._copying
        if not (now or is_urgent or allowance.covers(self._link_cost)):
            version.is_overdue = True
            return
        with allowance.spending(self._link_cost):
            folder.copy(by_links=True)
        if version.linked and self._copying.covers(self._copy_cost, self._copy_cost, part=_CANDIDATES_PART):
            self._detach([version])

    def offer(self, now: bool, is_settled: bool, is_urgent: bool) -> bool:
        """True if a checkpoint to resume from was sent. What `is_urgent` does not wait for time to copy."""
        history = self._folder.history
        best = history.best() if self._job.keeps_best else None
        latest = history.latest(is_settled) if now else None
        if latest == self._sent_latest:
            latest = None
        chosen = [each for each in (best, latest) if each]
        if linked := [state for each in chosen for state in each.states if state.linked]:
            # The second is the copy that the attempt may end with.
            if not (latest or is_urgent or self._copying.covers(self._copy_cost, self._copy_cost)):
                return False
            self._detach(linked)
            if not all(state.copy for state in linked):
                return self.offer(now, is_settled, is_urgent)
        if best and best not in (self._sent_best, latest):
            self._deliver(best.link_into, best.progress, True, False)
        if latest:
            self._deliver(latest.link_into, latest.progress, latest == best, True)
        self._sent_best = best or self._sent_best
        self._sent_latest = latest or self._sent_latest
        return latest is not None

    def _detach(self, versions: list[FolderState]) -> None:
        with self._copying.spending(self._copy_cost):
            for each in versions:
                self._folder.detach(each)
