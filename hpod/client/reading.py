"""An experiment's trials, reports and output, read from the broker."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from hpod.model.callbacks import stored_files
from hpod.model.columns import ColumnIndex
from hpod.model.errors import HpodError
from hpod.model.experiment import Experiment, Revision
from hpod.model.messages import Blob, Reported
from hpod.model.states import Outcome, TrialState
from hpod.model.trial import Attempt, Trial
from hpod.model.units import format_size
from hpod.results.source import Git, Overview, Report, RevisionSummary
from hpod.spec.settings import Settings
from hpod.store.columns import Columns
from hpod.store.store import Store


class DeletedError(HpodError):
    pass


@dataclass
class OutputCursor:
    """How much of a trial's output has been read."""

    attempt: int = 0
    offset: int = 0
    at_line_start: bool = True


class BrokerSource:
    def __init__(self, store: Store, experiment: str, name: str) -> None:
        self._store = store
        self.columns = Columns(store.connection)
        self._id = experiment
        self._name = name
        self._revisions: dict[int, Revision] = {}
        self._settings: dict[int, Settings] = {}

    def record(self) -> Experiment:
        if (found := self._store.experiments.by_id(self._id)) is None:
            raise DeletedError(f"The experiment {self._name} was deleted.")
        return found

    def revision(self, number: int) -> Revision:
        if number not in self._revisions:
            self._revisions[number] = self._store.experiments.revision(self._id, number)
        return self._revisions[number]

    def settings(self, revision: int) -> Settings:
        if revision not in self._settings:
            self._settings[revision] = Settings.from_dict(self.revision(revision).settings)
        return self._settings[revision]

    def overview(self) -> Overview:
        record = self.record()
        _, standing = self._store.journal.standing(self._id)
        revisions = [self.revision(number) for number in range(standing.revision + 1)]
        summaries = tuple(
            RevisionSummary(each.settings, each.code.digest, Git.of(each.code), each.code.packages)
            for each in revisions
        )
        return Overview(self._id, record.name, standing.state, standing.reason, revisions[0].seed, summaries)

    def trials(self, numbers: Collection[int] | None = None) -> Iterator[Trial]:
        _, newest = self._newest()
        if numbers is not None:
            newest = {number: newest[number] for number in newest.keys() & set(numbers)}
        return _overlaid(self._store.journal.trials(self._id, numbers), newest)

    def trials_in(self, states: Collection[TrialState]) -> list[Trial]:
        _, newest = self._newest()
        numbers = {*self._store.journal.trial_numbers(self._id, states), *newest}
        return [each for each in self.trials(numbers) if each.state in states]

    def leaders(self, maximize: bool, limit: int) -> list[Trial]:
        """Some trials, among which are the best `limit`."""
        _, newest = self._newest()
        leading = self._store.journal.leading_numbers(self._id, maximize, limit + len(newest))
        return list(self.trials({*leading, *newest}))

    def column_index(self) -> ColumnIndex | None:
        return self.columns.index(self._id)

    def cursor(self) -> int:
        """For the changes from now on."""
        return self._store.journal.standing(self._id)[0] + 1

    def changes(self, cursor: int) -> tuple[Iterator[Trial], int]:
        """The trials that have changed, and the cursor for the next call. 0 gives them all."""
        if cursor and self.cursor() <= cursor:
            return iter(()), cursor
        number, newest = self._newest()
        journal = self._store.journal
        stored = iter(journal.changed_trials(self._id, cursor)) if cursor else journal.trials(self._id)
        return _overlaid(stored, newest), number + 1

    def _newest(self) -> tuple[int, dict[int, Trial]]:
        # A round counts from its commit, but its trials reach their documents only after that.
        last = self._store.journal.last_round(self._id)
        return (last.number, {each.number: each for each in last.trials}) if last else (-1, {})

    def reports(self, trial: Trial, after: Report | None = None) -> Iterator[Report]:
        return (report for report, counts in self.all_reports(trial, after) if counts)

    def superseded(self, trial: Trial) -> Iterator[Report]:
        """The reports that a later attempt replaced, or that came after their attempt was given up."""
        return (report for report, counts in self.all_reports(trial) if not counts)

    def all_reports(self, trial: Trial, after: Report | None = None) -> Iterator[tuple[Report, bool]]:
        """Each with whether it counts."""
        for number, attempt in enumerate(trial.attempts, 1):
            if after and number < after.attempt:
                continue
            restarts = (each.from_report for each in trial.attempts[number:] if each.counted)
            last_kept = min([trial.progress.reports, *restarts])
            start = after.sequence + 1 if after and number == after.attempt else 0
            for message in self._store.queues.results(self._id, trial.number, attempt.ticket, start):
                counted = message.sequence < attempt.counted
                if not counted and attempt.outcome is Outcome.RUNNING:
                    break  # the driver has yet to see it
                if isinstance(body := message.body, Reported):
                    report = Report(body.step, body.metrics, body.time, number, message.sequence)
                    yield report, counted and body.index <= last_kept

    def output(self, trial: Trial, cursor: OutputCursor | None = None) -> Iterator[bytes]:
        """From `cursor`, which is moved along. A line names each attempt after the first.

        Without a cursor it ends with `unfinished_output`.
        """
        yield from self._finished_output(trial, cursor or OutputCursor())
        if cursor is None and (unfinished := self.unfinished_output(trial)):
            yield unfinished

    def unfinished_output(self, trial: Trial) -> bytes:
        """The lines that its last attempt is still drawing, such as progress bars. They will be replaced."""
        return self._unfinished(trial, trial.attempts[-1]) if trial.attempts else b""

    def _unfinished(self, trial: Trial, attempt: Attempt) -> bytes:
        if attempt.outcome not in (Outcome.RUNNING, Outcome.LOST):
            return b""
        return self._store.logs.unfinished(self._id, trial.number, attempt.ticket)

    def _finished_output(self, trial: Trial, cursor: OutputCursor) -> Iterator[bytes]:
        def note(text: str) -> bytes:
            line = ("" if cursor.at_line_start else "\n") + f"[hpod: {text}]\n"
            cursor.at_line_start = True
            return line.encode(errors="replace")

        for number, attempt in itertools.islice(enumerate(trial.attempts), cursor.attempt, None):
            if number > cursor.attempt:
                if last_seen := self._unfinished(trial, trial.attempts[number - 1]):
                    yield last_seen
                cursor.attempt = number
                cursor.offset = 0
                yield note(f"attempt {number + 1}, on {attempt.host}, from step {attempt.from_step}")
            for piece in self._store.logs.read(self._id, trial.number, attempt.ticket, cursor.offset):
                if piece.offset > cursor.offset:
                    yield note(f"{format_size(piece.offset - cursor.offset)} of output were cut here")
                cursor.offset = piece.offset + len(piece.data)
                cursor.at_line_start = piece.data[-1:] == b"\n"
                yield piece.data

    def checkpoint(self, trial: Trial) -> Path:
        assert trial.best is not None
        return self._cached(trial.best.blob)

    def files(self, trial: Trial) -> Path:
        assert trial.files is not None
        return self._cached(trial.files)

    def outputs(self, trial: Trial) -> Path:
        assert trial.outputs is not None
        return self._cached(trial.outputs)

    def callback_files(self) -> dict[int, Blob]:
        journal = self._store.journal
        last = journal.last_round(self._id)
        published = journal.memories(self._id)
        unpublished = {
            name: each
            for name, each in (last.memories.items() if last else ())
            if name not in published or published[name].round < each.round
        }
        return stored_files(published | unpublished)

    def download(self, blob: Blob, folder: Path) -> None:
        self._store.blobs.extract(blob, folder)

    def download_code(self, revision: Revision, folder: Path) -> None:
        self._store.code.extract(revision.code.blob, folder)

    def _cached(self, blob: Blob) -> Path:
        # The checksum comes from a worker, so it is made fit for a file name.
        name = "".join(filter(str.isalnum, blob.sha256))[:32]
        folder = Path(platformdirs.user_cache_dir("hpod")) / "downloads" / f"sha256-{name}"
        if not folder.is_dir():
            try:
                self.download(blob, folder)
            except OSError:
                if not folder.is_dir():  # or else another process was quicker
                    raise
        return folder


def _overlaid(stored: Iterator[Trial], newest: dict[int, Trial]) -> Iterator[Trial]:
    waiting = sorted(newest.values(), key=lambda each: each.number, reverse=True)
    for trial in stored:
        while waiting and waiting[-1].number < trial.number:
            yield waiting.pop()
        if waiting and waiting[-1].number == trial.number:
            trial = max(trial, waiting.pop(), key=lambda each: each.updated)
        yield trial
    yield from reversed(waiting)
