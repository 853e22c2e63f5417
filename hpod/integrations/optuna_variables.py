"""The script's side of the variables that it shares with its objective."""

from __future__ import annotations

import itertools
import pickle
import sys
import threading
import types
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from hpod.integrations import optuna_reads
from hpod.model.errors import HpodWarning, InputError
from hpod.runtime.optuna_calls import Sharing, dumps
from hpod.runtime.variables import Path, Reach

_ADVICE = "Keep what you need with trial.set_user_attr, or in a file that is named by trial.number."


class ScriptVariables:
    #: Those of modules that earlier searches have changed. A trial's own import would give the first values.
    _changed_before: ClassVar[set[Path]] = set()

    def __init__(self, function: Any, frame: types.FrameType | None, callbacks: Iterable[Any]) -> None:
        """`frame` is the caller of `optimize`."""
        self._function = function
        self._reach = Reach(function)
        is_notebook = not hasattr(sys.modules["__main__"], "__file__")  # whose later cells may read anything
        self._read = None if is_notebook else optuna_reads.read_later(frame, callbacks, function)
        self._tallied = optuna_reads.tallied(self._reach)
        self._lock = threading.Lock()
        self._clock = itertools.count()
        self._versions: dict[Path, int] = {}
        self._contents: dict[Path, tuple[bytes, bool]] = {}
        self._staged: dict[Path, tuple[bytes, bool, int]] = {}
        self._has_warned = False
        for path in sorted(self._changed_before & self._reach.variables.keys()):
            self._publish(path, in_place=True)

    def begin(self, is_serial: bool) -> Sharing:
        """For an attempt. It gets what a callback has changed, and nothing of an attempt that was lost."""
        with self._lock:
            self._staged.clear()
            earlier = self._reach
            self._reach = Reach(self._function)
            for path, in_place in self._reach.changes(earlier).items():
                self._publish(path, in_place)
            return Sharing(self._read, self._tallied, dict(self._versions), is_serial)

    def content(self, path: Path) -> tuple[bytes, bool]:
        return self._contents[path]

    def stage(self, path: Path, content: bytes, in_place: bool) -> int:
        """Returns the version that it will have."""
        version = next(self._clock)
        self._staged[path] = (content, in_place, version)
        return version

    def end(self, left: Mapping[str, str]) -> None:
        """A trial's changes are taken all or none, since one may describe another, as with a cache's key."""
        if any(left.values()):
            reason = next(filter(None, left.values()))
            self._warn(f"This script does not see how the objective changes {', '.join(left)}. {reason}")
        elif left:
            self._warn(
                f"The objective changes {', '.join(left)}, but trials that run at once each have a copy of "
                f"their own. Neither this script nor the other trials see that. {_ADVICE} Or set n_jobs=1."
            )
        elif self._staged:
            self._take_staged()

    def _take_staged(self) -> None:
        try:
            values = {path: pickle.loads(content) for path, (content, _, _) in self._staged.items()}
        except Exception as error:  # unpickling runs the objects' own code
            names = ", ".join(path[-1] for path in self._staged)
            self._warn(f"This script does not see how the objective changes {names}: {error}. {_ADVICE}")
            return
        for path, (content, in_place, version) in self._staged.items():
            if variable := self._reach.find(path):
                variable.set(values[path], in_place)
                self._note(path, content, in_place, version)
        self._reach = Reach(self._function)

    def _publish(self, path: Path, in_place: bool) -> None:
        try:
            content = dumps(self._reach.variables[path].get(), path[-1])
        except InputError as error:
            self._warn(f"The objective does not see how this script changes {path[-1]}. {error}")
        else:
            self._note(path, content, in_place, next(self._clock))

    def _note(self, path: Path, content: bytes, in_place: bool, version: int) -> None:
        self._contents[path] = (content, in_place)
        self._versions[path] = version
        if path[0] not in ("", "__main__"):
            self._changed_before.add(path)

    def _warn(self, text: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(text, HpodWarning, stacklevel=1)
