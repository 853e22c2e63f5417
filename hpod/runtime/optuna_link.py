"""Stand-ins, in a trial's process, for the study and the storage of the script that submitted it."""

from __future__ import annotations

import functools
import inspect
import pickle
import threading
from typing import Any

import optuna

from hpod.runtime.attempt_end import FatalError
from hpod.runtime.main_rank import MainRank
from hpod.runtime.optuna_calls import Call, Raised, dumps

# Nothing waits for these, so they go along with the next call that has an answer.
_DEFERRED = (
    "set_trial_param",
    "set_trial_intermediate_value",
    "set_trial_system_attr",
    "set_trial_user_attr",
)


class ScriptGoneError(FatalError):
    pass


class Link:
    current: Link | None = None

    def __init__(self, session: MainRank) -> None:
        self.storage_type: type = optuna.storages.BaseStorage
        self._session = session
        self._deferred: list[Call] = []
        self._lock = threading.Lock()

    def defer(self, call: Call) -> None:
        self._deferred.append(call)

    def call(self, call: Call) -> Any:
        with self._lock:
            question = dumps([*self._deferred, call], f"What {call.name} was given")
            self._deferred.clear()
            answer = self._session.ask_submitter(question)
        if answer is None:
            raise ScriptGoneError("the script that holds its Optuna study has gone. Run that script again.")
        result = pickle.loads(answer)
        if isinstance(result, Raised):
            raise result.error
        return result


class RemoteStorage:
    def __init__(self, link: Link) -> None:
        self._link = link

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lightning's pruning callback asks this, and then reads `_backend`, to hear from its ranks."""
        return self._link.storage_type

    def __getattr__(self, name: str) -> Any:
        if name == "_backend":
            return self
        if not hasattr(optuna.storages.BaseStorage, name):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def _call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        call = Call("storage", name, arguments, keywords)
        return self._link.defer(call) if name in _DEFERRED else self._link.call(call)


class RemoteStudy:
    """It serves whichever trial is running, since the objective may hold on to it from one to the next."""

    __class__ = optuna.Study  # for isinstance

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or (link := Link.current) is None:
            raise AttributeError(name)
        if name == "_storage":
            return RemoteStorage(link)
        if inspect.isfunction(getattr(optuna.Study, name, None)):
            return lambda *arguments, **keywords: link.call(Call("study", name, arguments, keywords))
        return link.call(Call("study", name, None))


class LoneStudy:
    """For an objective that an experiment file names: there is no study, only its directions."""

    def __init__(self, storage: Any, directions: list[Any]) -> None:
        self._storage = storage
        self.directions = directions
        self.direction = directions[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise FatalError(
            f"The objective uses trial.study.{name}, but an experiment file has no Optuna study. Remove "
            "that, or run your script with `from hpod.integrations.optuna import create_study`."
        )
