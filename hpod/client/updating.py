"""The next revision of an experiment: what would change, and whether it may."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpod.client import project
from hpod.client.environment import call_space
from hpod.client.pickling import Pickles
from hpod.client.reading import BrokerSource
from hpod.client.snapshot import snapshot
from hpod.client.snapshot.snapshot import Snapshot
from hpod.client.submitting import comparable
from hpod.client.warm_start import read_warm_start
from hpod.model.errors import HpodError, InputError
from hpod.model.experiment import Revision
from hpod.model.pickles import PICKLED
from hpod.spec import checks, loading
from hpod.spec.differences import Difference, differences
from hpod.spec.settings import Settings
from hpod.store.home import Home
from hpod.store.store import Store

_FIXED = ("seed", "repeats")
_FIXED_ONCE_SCORED = ("minimize", "maximize", "score", "max_steps")
_NEED_FILE = ("code", "link", "requirements")


@dataclass(frozen=True)
class Update:
    changes: tuple[str, ...]
    base: Revision
    settings: Settings
    snapshot: Snapshot | None  # None: the code stays
    folder: Path  # where the settings' relative paths count from


class Updates:
    def __init__(self, store: Store, source: BrokerSource) -> None:
        self._store = store
        self._source = source
        self._record = source.record()
        self._base = source.revision(store.experiments.revision_count(self._record.id) - 1)
        self._settings = source.settings(self._base.number)

    def propose(
        self, given: project.Given | None, sets: Sequence[str], keywords: Mapping[str, Any]
    ) -> Update:
        if "name" in keywords or any(each.partition("=")[0].strip() == "name" for each in sets):
            raise InputError("An experiment keeps its name.")
        if given is not None:
            stored = self._base.settings if callable(given) else {}
            kept = {key: value for key, value in stored.items() if key not in ("run", "command", "code")}
            found = project.prepare(given, sets, {**kept, **keywords})
            return self._checked(found.settings, found.snapshot, found.base)
        settings = loading.load_mapping(
            {**self._base.settings, **keywords}, sets=sets, needs_code=False, caller=call_space
        )
        for key in _NEED_FILE:
            if getattr(settings, key) != getattr(self._settings, key):
                raise InputError(f"{key} changes the code snapshot. Name the experiment file as well.")
        settings = project.check_plugins(project.anchored(settings, Path.cwd()), None)
        return self._checked(settings, None, Path.cwd())

    def propose_new_code(self) -> Update | None:
        """A fresh snapshot of the folder that the code came from. None if that cannot be had here."""
        code = self._base.code
        folder = Path(code.folder)
        file = Path(code.file) if code.file else None
        try:
            checks.check_code(self._settings, folder)
        except InputError:
            return None
        if code.python or (file and not file.is_file()):
            return None
        taken = snapshot.take(folder, self._settings, file, Pickles(folder), Home.from_environment())
        return self._checked(self._settings, taken, folder)

    def _checked(self, settings: Settings, taken: Snapshot | None, folder: Path) -> Update:
        settings = dataclasses.replace(settings, name=self._record.name)
        if settings.seed in (None, self._base.seed):
            settings = dataclasses.replace(settings, seed=self._settings.seed)
        changes = differences(comparable(self._settings), comparable(settings))
        self._refuse_incomparable(settings, changes)
        code = taken.changes_from(self._base.code, self._store.code) if taken else []
        if taken and code:
            _check_pickles(settings, taken)
        return Update((*map(str, changes), *code), self._base, settings, taken if code else None, folder)

    def _refuse_incomparable(self, settings: Settings, changes: list[Difference]) -> None:
        _, standing = self._store.journal.standing(self._record.id)
        scored = standing.best is not None or standing.steps > 0
        fixed = [*_FIXED, *(_FIXED_ONCE_SCORED if scored else ())]
        names_constant = isinstance(settings.step_limit, str) and not settings.steps_parameter
        if scored and names_constant and settings.max_steps != self._settings.max_steps:
            fixed.append("config")
        if scored and settings.metric_constraints != self._settings.metric_constraints:
            fixed.append("constraints")
        if refused := [each for each in changes if each.top_key in fixed]:
            shown = "".join(f"\n  {each}" for each in refused)
            raise InputError(
                f"This would make new scores incomparable with those that {self._record.name} has:{shown}\n"
                "Start a new experiment instead. If its objective is the same, "
                f"`warm_start: {self._record.name}` lets it learn from this one."
            )

    def store(self, update: Update) -> int:
        """The new revision's number."""
        base = update.base
        experiment = self._record.id
        warm_start = base.warm_start
        if update.settings.warm_start != self._source.settings(base.number).warm_start:
            warm_start = read_warm_start(self._store, update.settings, update.folder).trials
        code = update.snapshot.store(self._store.code, experiment) if update.snapshot else base.code
        revision = Revision(base.number + 1, update.settings.to_dict(), base.seed, code, warm_start)
        if not self._store.experiments.add_revision(experiment, revision):
            raise HpodError(f"Somebody else has just updated {self._record.name}. Look at it, and try again.")
        return revision.number


def _check_pickles(settings: Settings, taken: Snapshot) -> None:
    for plugin in (settings.searcher, settings.scheduler, *settings.callbacks):
        module, _, name = plugin.name.partition(":")
        if module == PICKLED and f"{PICKLED}.{name}.pkl" not in taken.entries:
            raise InputError(f"{name} was pickled with the old code. Pass it again with the new.")
