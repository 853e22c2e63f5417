"""One experiment in the broker: to read, to wait for, and to change."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpod.client.reading import BrokerSource
from hpod.client.status import Status, read_fleet, read_status
from hpod.model.errors import BrokerAwayError, HpodError, HpodWarning, InputError
from hpod.model.fleet import SupervisorStatus
from hpod.model.messages import Queue, Request
from hpod.model.states import ExperimentState, TrialState
from hpod.model.trial import Trial
from hpod.model.units import format_duration
from hpod.results import ranking
from hpod.results.results import Results
from hpod.results.trial import TrialResult, record_of
from hpod.store.bell import news_topic
from hpod.store.store import Store

if TYPE_CHECKING:
    from hpod.client.project import Given
    from hpod.client.updating import Update, Updates

_FIRST_POLL_S = 0.05
_POLL_S = 0.5
_DRIVER_START_S = 15.0
_LEADERS = 20  # whose parameters a hunch is compared with


class WaitTimeoutError(HpodError, TimeoutError):
    pass


class Experiment:
    """One experiment in the broker, as a `Client` returns it. Each call asks the broker afresh.

    Attributes:
        name: The name by which the commands know it.
        id: An identifier that no other experiment gets, even if the name is used again.
    """

    def __init__(self, store: Store, id: str, name: str, tend: Callable[[], None]) -> None:
        self.id = id
        self.name = name
        self._store = store
        self._source = BrokerSource(store, id, name)
        self._tend = tend

    def __repr__(self) -> str:
        return f"<experiment {self.name}>"

    def status(self, queues: bool = True) -> Status:
        """How it stands now: what `hpod status --json` prints, as an object.

        Args:
            queues: Count the queues' messages too. Only that takes longer as the experiment grows.
        """
        return read_status(self._store, self._source, queues)

    def results(self) -> Results:
        """The results so far. It does not wait."""
        return Results(self._source)

    def trials(self, *states: str) -> list[TrialResult]:
        """Its trials, in order of number.

        Args:
            *states: Read only the trials in these states, such as `"failed"`.
        """
        if unknown := set(map(str, states)) - set(map(str, TrialState)):
            raise InputError(f"{unknown.pop()!r} is no state of a trial. They are {', '.join(TrialState)}.")
        wanted = [TrialState(each) for each in states]
        return self._wrapped(self._source.trials_in(wanted) if wanted else self._source.trials())

    def trial(self, number: int) -> TrialResult:
        """One trial, without reading the others.

        Args:
            number: The trial's number, counted from 0.
        """
        for found in self._wrapped(self._source.trials([number])):
            return found
        total = sum(self.status(queues=False).trials.values())
        known = f"Its trials are 0 to {total - 1}." if total else "It has none yet."
        raise InputError(f"{self.name} has no trial {number}. {known}")

    def best(self) -> TrialResult:
        """The same as `results().best`, without reading the other trials."""
        _, standing = self._store.journal.standing(self.id)
        leaders = self._wrapped(self._source.trials([] if standing.best is None else [standing.best]))
        return ranking.best(leaders, self._source.overview())

    def changes(self, cursor: int = 0) -> tuple[list[TrialResult], int]:
        """The trials that have changed since an earlier call, and the cursor for the next call.

        Args:
            cursor: What the earlier call returned. With 0, all trials are returned.
        """
        changed, cursor = self._source.changes(cursor)
        return self._wrapped(changed), cursor

    def _wrapped(self, records: Iterable[Trial]) -> list[TrialResult]:
        if not (records := list(records)):
            return []
        overview = self._source.overview()  # read second, so that it knows every revision that they name
        return [TrialResult(each, overview, self._source) for each in records]

    def watch(self, timeout: float | None = None) -> Generator[Status | BrokerAwayError, None, None]:
        """Yield the status about twice a second, until the experiment ends.

        While the broker is away, the error is yielded instead.

        Args:
            timeout: The seconds after which to raise `TimeoutError`.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        news = threading.Event()
        pause_s = _FIRST_POLL_S
        listening = self._store.bell.listen([news_topic(self.id)], lambda _: news.set())
        try:
            while True:
                news.clear()
                seen, over = self._look()
                yield seen
                if over:
                    return
                left = pause_s if deadline is None else deadline - time.monotonic()
                if left <= 0:
                    raise seen if isinstance(seen, BrokerAwayError) else _timed_out(seen, timeout or 0)
                news.wait(min(pause_s, left))
                pause_s = min(pause_s * 1.1, _POLL_S)
        finally:
            listening.set()

    def _look(self) -> tuple[Status | BrokerAwayError, bool]:
        try:
            self._tend()
            if not (status := self.status(queues=False)).settled:
                return status, False
            # A request that is still pending, such as a retry, may set it going again.
            pending = self._store.queues.depth(Queue.REQUEST, self.id).pending
            status = self.status(queues=False)
            return status, status.settled and not pending
        except BrokerAwayError as error:
            return error, False

    def wait(self, timeout: float | None = None) -> Results:
        """Wait until the experiment ends, and return its results.

        Args:
            timeout: The most seconds to wait. By default there is no limit.

        Raises:
            HpodError: The experiment failed.
            TimeoutError: It has not ended after `timeout` seconds.
        """
        for seen in self.watch(timeout):
            last = seen
        assert isinstance(last, Status)
        last.raise_if_failed()
        return self.results()

    def export(self, folder: str | os.PathLike[str], *, follow: bool = False, unroll: bool = False) -> Path:
        """Write or refresh a folder that `hpod.load` reads, and return its path.

        Args:
            folder: Where to write.
            follow: Keep the folder up to date until the experiment ends.
            unroll: In `progress.csv`, give lists a row for each element.
        """
        from hpod.client.exporting import Export

        export = Export(self._source, Path(folder).expanduser(), unroll)
        for seen in self.watch() if follow else ():
            with contextlib.suppress(BrokerAwayError):
                if isinstance(seen, Status):
                    export.sync()
        export.finish()
        return export.folder

    def pause(self) -> None:
        """Start no more trials. The running ones save their state and stop at their next report."""
        self._refuse_if_ended("paused")
        self._ask(Request("pause"))

    def resume(self) -> None:
        """Continue a paused experiment from its checkpoints."""
        self._refuse_if_ended("resumed")
        self._ask(Request("resume"))

    def cancel(self) -> None:
        """End it and its trials. The results stay."""
        if not self.status(queues=False).state.ended and self._ask(Request("cancel")):
            self._until(lambda: self.status(queues=False).state.ended)

    def _refuse_if_ended(self, done: str) -> None:
        if (state := self.status(queues=False).state).ended:
            raise HpodError(
                f"{self.name} is {state}, so it cannot be {done}. `hpod update` can raise its budget, and "
                "`hpod retry` runs trials again."
            )

    def update(
        self,
        given: Given | None = None,
        *,
        sets: Sequence[str] = (),
        confirm: Callable[[Sequence[str]], object] | None = None,
        **keys: Any,
    ) -> list[str]:
        """Change the settings or the code, and return the differences. The history is kept.

        Args:
            given: A file, mapping or function that gives new settings and code. Without it the code stays.
            sets: Changes to single settings, as `--set` takes them, such as `config.epochs=3`.
            confirm: A function that is shown the differences first. If it raises, nothing changes.
            **keys: Keys of the experiment file, with their new values.

        Example:
            experiment.update(trials=100)
        """
        updates = self._updates()
        update = updates.propose(given, sets, keys)
        if update.changes and confirm:
            confirm(update.changes)
        self._apply(updates, update)
        return list(update.changes)

    def update_code(self) -> list[str] | None:
        """Take the code afresh from the folder that it came from, and return the differences.

        It returns None if this machine does not have that folder.
        """
        updates = self._updates()
        if (update := updates.propose_new_code()) is None:
            return None
        self._apply(updates, update)
        return list(update.changes)

    def _updates(self) -> Updates:
        from hpod.client.updating import Updates

        return Updates(self._store, self._source)

    def _apply(self, updates: Updates, update: Update) -> None:
        number = updates.store(update) if update.changes else update.base.number
        # Even without a change: an earlier update may have died between its revision and its request.
        if number > self._store.journal.standing(self.id)[1].revision:
            self._ask(Request("update", revision=number))

    def enqueue(self, params: Mapping[str, Any] | None = None, /, **named: Any) -> TrialResult | None:
        """Add a configuration of your own, which starts before any other. Returns its trial.

        It counts towards `trials`, and is added even if those are used up. If no driver runs, it is
        stored for the next one, and None is returned.

        Args:
            params: Values of the space, nested or with dotted names. The others are the best trial's.
            **named: The same as keywords.

        Example:
            experiment.enqueue(lr=0.01)
        """
        from hpod.client import hunches

        status = self.status(queues=False)
        settings = self._source.settings(status.revision)
        hunches.refuse_if_over(status, settings)
        objective = settings.objectives[0]
        found = self._wrapped(self._source.leaders(objective.maximize, _LEADERS))
        leaders = [record_of(each) for each in ranking.ranked(found, settings.objectives)]
        values = hunches.completed({**(params or {}), **named}, settings, leaders)
        cursor = self._source.cursor()
        if not self._ask(Request("enqueue", params=values)):
            return None
        if settings.trials and hunches.sweeps_whole_grid(settings):
            self.update(trials=settings.trials + 1)
        before = sum(status.trials.values())
        added = [each for each in self.changes(cursor)[0] if each.number >= before and record_of(each).hunch]
        if not added:
            raise HpodError(f"{self.name} did not take the hunch. `hpod status {self.name}` says why.")
        return added[0]

    def extend(
        self,
        *,
        max_steps: int,
        top: int = 3,
        from_start: bool = False,
        name: str | None = None,
        sets: Sequence[str] = (),
    ) -> Experiment:
        """Submit an experiment in which the best trials train on, with their values and seeds.

        Args:
            max_steps: The step to train them to.
            top: How many of the best configurations.
            from_start: Train them afresh and not from their checkpoints, so that schedules fit the length.
            name: For the new experiment. By default this one's, with `-extended`.
            sets: Changes to its settings, such as `config.epochs=100`.

        Example:
            best = experiment.extend(top=3, max_steps=100).wait().best
        """
        return start_extension(self, max_steps, top, from_start, name, sets)[0]

    def retryable(self, numbers: Sequence[int] = ()) -> list[int]:
        """The numbers of the trials that `retry` would run again.

        Args:
            numbers: Trials to check. By default it finds the failed trials, and those that the
                experiment's failure cut off.
        """
        for trial in map(self.trial, numbers):
            if not trial.state.ended:
                raise InputError(f"Trial {trial.number} is {trial.state}. Only an ended one can be retried.")
        if numbers:
            return sorted(set(numbers))
        failed = self.status(queues=False).state is ExperimentState.FAILED
        states = [TrialState.FAILED, *([TrialState.CANCELLED] if failed else [])]
        return [each.number for each in self._source.trials_in(states) if not each.discarded]

    def retry(self, *numbers: int) -> list[int]:
        """Run ended trials again from their start, with the stored code, and return their numbers.

        Args:
            *numbers: The trials. By default they are the failed ones.
        """
        if chosen := self.retryable(numbers):
            self._ask(Request("retry", tuple(chosen)))
        return chosen

    def discard(self, number: int, *, undo: bool = False) -> None:
        """Take a trial out of the ranking and of the searcher's model. It stays in the record.

        Args:
            number: The trial.
            undo: Let a discarded trial count again.
        """
        self._ask(Request("restore" if undo else "discard", (self.trial(number).number,)))

    def delete(self) -> None:
        """Stop it, and remove its trials, code, logs and checkpoints for good."""
        for problem in self._store.experiments.delete(self.id):
            warnings.warn(problem, HpodWarning, stacklevel=2)

    def _ask(self, request: Request) -> bool:
        message = self._store.queues.post_request(self.id, request)
        if self._until(lambda: self._store.queues.is_actioned(Queue.REQUEST, message)):
            return True
        warnings.warn(
            f"No driver has taken up the request to {request.action} {self.name} yet. It is stored, and "
            "takes effect when one runs: `hpod broker start` or `hpod driver` provides one.",
            HpodWarning,
            stacklevel=3,
        )
        return False

    def _until(self, condition: Callable[[], bool]) -> bool:
        """For as long as a driver may need to start, or to take over from a dead one."""
        deadline = time.monotonic() + self._store.settings().lease_s + _DRIVER_START_S
        pause_s = 0.01
        while not condition():
            if time.monotonic() > deadline:
                return False
            self._tend()
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.3, _POLL_S)
        return True


def source_of(experiment: Experiment) -> BrokerSource:
    """For hpod's own commands, and no part of the public interface."""
    return experiment._source


def fleet_of(experiment: Experiment) -> list[SupervisorStatus]:
    """The supervisors that serve it. Also for hpod's own commands."""
    return list(read_fleet(experiment._store, experiment._source.record()).values())


def start_extension(
    origin: Experiment, max_steps: int, top: int, from_start: bool, name: str | None, sets: Sequence[str]
) -> tuple[Experiment, list[str] | None]:
    """`Experiment.extend`, with lines on what it will do. Those are None if it continues an earlier one."""
    from hpod.client import extending

    extension = extending.plan(origin._source, top, max_steps, from_start, sets)
    record, new = extending.start(origin._store, extension, name)
    experiment = Experiment(origin._store, record.id, record.name, origin._tend)
    for warning in extension.warnings if new else ():
        warnings.warn(warning, HpodWarning, stacklevel=3)
    if record.state is ExperimentState.PAUSED:
        experiment.resume()
    return experiment, extension.notes if new else None


def _timed_out(status: Status, timeout: float) -> WaitTimeoutError:
    why = f": {status.waiting}" if status.waiting else ""
    return WaitTimeoutError(f"{status.name} is still {status.state} after {format_duration(timeout)}{why}.")
