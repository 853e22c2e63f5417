"""A connection to a broker, for submitting and finding experiments."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpod.client.experiment import Experiment
from hpod.model import experiment as records
from hpod.model.errors import InputError, did_you_mean
from hpod.model.fleet import SupervisorStatus
from hpod.model.states import ExperimentState
from hpod.store.store import Store

if TYPE_CHECKING:
    from hpod.client.project import Given, Project
    from hpod.client.submitting import Submission

_NAMES_SHOWN = 10


class Client:
    """Made by `hpod.connect()`."""

    def __init__(self, store: Store, tend: Callable[[], None] = lambda: None) -> None:
        """`tend` is called now and then while something waits, to keep a local broker going."""
        self._store = store
        self._tend = tend
        # Experiments and results outlive their client, so the connection lasts as long as any of them.
        weakref.finalize(store, store.connection.close)
        store.settings()

    def submit(
        self, given: Given, *, fresh: bool = False, sets: Sequence[str] = (), **keys: Any
    ) -> Experiment:
        """Start an experiment from a file, a mapping of its keys or a function, with `keys` laid over it.

        Unchanged settings and code continue the newest experiment of that name, unless `fresh`.
        """
        from hpod.client.project import prepare

        return submit_project(self, prepare(given, sets, keys), fresh)[0]

    def experiments(self) -> list[Experiment]:
        """Oldest first."""
        return [self._experiment(each) for each in self._store.experiments.all()]

    def experiment(self, name: str | None = None) -> Experiment:
        """By default the latest from the working directory."""
        record = self._latest(Path.cwd()) if name is None else self._store.experiments.by_name(name)
        if record:
            return self._experiment(record)
        names = [each.name for each in reversed(self._store.experiments.all())]
        missing = f"named {name}.{did_you_mean(name, names)}" if name is not None else f"from {Path.cwd()}."
        known = f"The latest are: {', '.join(names[:_NAMES_SHOWN])}."
        raise InputError(
            f"There is no experiment {missing} {known if names else 'Start one with `hpod run FILE`.'}"
        )

    def _latest(self, here: Path) -> records.Experiment | None:
        above = None
        for record in reversed(self._store.experiments.all()):
            if record.folder == str(here):
                return record
            code = self._store.experiments.revision(record.id, 0).code
            folders = [Path(code.folder), *([Path(code.file).parent] if code.file else [])]
            if here in folders:
                return record
            if above is None and any(here.is_relative_to(each) for each in folders):
                above = record
        return above

    def _experiment(self, record: records.Experiment) -> Experiment:
        return Experiment(self._store, record.id, record.name, self._tend)

    def fleet(self) -> list[SupervisorStatus]:
        """The live supervisors, with their workers and devices."""
        return list(self._store.leases.supervisors().values())

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def store_of(client: Client) -> Store:
    """For hpod's own use, and no part of the public interface."""
    return client._store


def submit_project(client: Client, project: Project, fresh: bool) -> tuple[Experiment, Submission]:
    from hpod.client.submitting import submit

    submission = submit(client._store, project, fresh)
    experiment = client._experiment(submission.record)
    if not submission.new and experiment.status(queues=False).state is ExperimentState.PAUSED:
        experiment.resume()
    return experiment, submission
