"""A connection to a broker, for submitting and finding experiments."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpod.client.experiment import Experiment
from hpod.model import experiment as records
from hpod.model.errors import InputError, did_you_mean
from hpod.model.fleet import SupervisorStatus
from hpod.model.states import ExperimentState
from hpod.spec.keywords import Keys, takes_keys
from hpod.store.store import Store

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from hpod.client.project import Given, Project
    from hpod.client.submitting import Submission

_NAMES_SHOWN = 10


class Client:
    """A connection to a broker, made by `hpod.connect()`. It starts no workers."""

    def __init__(self, store: Store, tend: Callable[[], None] = lambda: None) -> None:
        """`tend` is called now and then while something waits, to keep a local broker going."""
        self._store = store
        self._tend = tend
        # Experiments and results outlive their client, so the connection lasts as long as any of them.
        weakref.finalize(store, store.connection.close)
        store.settings()

    @takes_keys
    def submit(
        self, given: Given, *, fresh: bool = False, sets: Sequence[str] = (), **keys: Unpack[Keys]
    ) -> Experiment:
        """Hand an experiment to the broker, and return without waiting for it.

        If the settings and the code are unchanged, the newest experiment of that name is continued.

        Args:
            given: The function or `Trainable` class to run, an experiment file, or a mapping of its keys.
            fresh: Start a new experiment even so.
            sets: Changes to single settings, as `--set` takes them, such as `config.epochs=3`.
            **keys: Any keys of the experiment file. They are laid over those of `given`.

        Example:
            experiment = hpod.connect().submit("experiment.yaml", trials=100)
            print(experiment.wait().best.config)
        """
        from hpod.client.project import prepare

        return submit_project(self, prepare(given, sets, keys), fresh)[0]

    def experiments(self) -> list[Experiment]:
        """All of the broker's experiments, oldest first."""
        return [self._experiment(each) for each in self._store.experiments.all()]

    def experiment(self, name: str | None = None) -> Experiment:
        """Find one experiment.

        Args:
            name: Its name. By default it is the latest experiment from the working directory.
        """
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
        """Close the connection. A `with` block does this at its end."""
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
