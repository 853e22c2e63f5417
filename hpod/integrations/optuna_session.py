"""The study's side of one `optimize`: it answers the calls of the objectives that workers run."""

from __future__ import annotations

import copy
import itertools
import pickle
import sys
import threading
import warnings
from collections.abc import Hashable
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution

from hpod.local.conversation import Conversation, SearchEndedError
from hpod.model.errors import HpodError, HpodWarning
from hpod.results.trial import TrialResult
from hpod.runtime.optuna_calls import Beginning, Call, Ending, Raised, Told, dumps
from hpod.spec import ranges
from hpod.spec.values import identity
from hpod.store.questions import Question


class Session:
    def __init__(
        self, study: Any, talk: Conversation, samples: bool, prunes: bool, read_later: set[str]
    ) -> None:
        """`samples`, `prunes`: the study does that itself. `read_later`: by its script."""
        self._study = study
        self._storage = study._storage
        self._talk = talk
        self._samples = samples
        self._prunes = prunes
        self._read_later = read_later
        self._numbers = itertools.count()  # hpod's trials are taken in order
        self._endings: dict[int, Question] = {}  # by Optuna's number, until the study has been told
        self._choices: dict[Hashable, Any] = {}
        self._warned = threading.Lock()
        #: Set if the experiment ended while the study wanted more.
        self.cut_off: HpodError | None = None

    def serve(self, trial: Any) -> Any:
        """Stands in for the objective: it returns or raises what that did."""
        number = next(self._numbers)
        while True:
            question = self._next(number)
            *deferred, call = self._read(question)
            try:
                for each in deferred:
                    self._perform(trial, each)
                if call.name == "end":
                    return self._end(trial, question, *call.arguments or ())
                answer = dumps(self._perform(trial, call), f"The result of {call.name}")
            except Exception as error:
                if call.name == "end":
                    self._fail(question, error)
                    raise
                answer = dumps(Raised(error), "An error")
            self._talk.answer(question, answer)

    def _next(self, number: int) -> Question:
        try:
            found = self._talk.next(number)
        except SearchEndedError as error:
            self.cut_off = error  # `catch` may swallow it
            self._study.stop()
            raise
        if isinstance(found, Question):
            return found
        detail = "".join(f"\n\n{each['traceback'] or each['stderr']}" for each in found.attempts[-1:])
        name = self._talk.experiment.name
        raise HpodError(f"Trial {number} of {name} {found.state}: {found.reason}{detail.rstrip()}")

    def _read(self, question: Question) -> list[Call]:
        try:
            calls: list[Call] = pickle.loads(question.body)
        except Exception as error:  # unpickling runs the objects' own code
            self._fail(question, error)
            raise
        return calls

    def _perform(self, trial: Any, call: Call) -> Any:
        if call.on == "session":
            return getattr(self, f"_{call.name}")(trial, *call.arguments or ())
        found = getattr(self._study if call.on == "study" else self._storage, call.name)
        if call.arguments is None:
            return found
        return found(*map(self._as_known, call.arguments), **call.keywords)

    def _as_known(self, value: Any) -> Any:
        """Optuna wants the same choices in every trial, and the copies of an object need not be equal."""
        if not isinstance(value, CategoricalDistribution):
            return value
        return self._choices.setdefault(identity(ranges.labels(value.choices)), value)

    def _refresh(self, trial: Any) -> Any:
        """The trial keeps a copy of its record, which calls on the storage have left behind."""
        fresh = copy.copy(self._storage.get_trial(trial._trial_id))
        for name in ("params", "distributions", "user_attrs", "system_attrs", "intermediate_values"):
            setattr(fresh, name, dict(getattr(fresh, name)))
        trial._cached_frozen_trial = fresh
        return fresh

    def _begin(self, trial: Any) -> Beginning:
        is_durable = not isinstance(self._storage, optuna.storages.InMemoryStorage)
        directions = self._study.directions
        return Beginning(self._refresh(trial), directions, self._samples, self._prunes, is_durable)

    def _suggest(self, trial: Any, name: str, distribution: Any) -> Any:
        """A choice goes back as its index."""
        self._refresh(trial)
        distribution = self._as_known(distribution)
        value = trial._suggest(name, distribution)
        is_choice = isinstance(distribution, CategoricalDistribution)
        return int(distribution.to_internal_repr(value)) if is_choice else value

    def _should_prune(self, trial: Any, reported: list[int]) -> bool:
        """A lost attempt may have come further than this one."""
        frozen = self._refresh(trial)
        frozen.intermediate_values = {step: frozen.intermediate_values[step] for step in reported}
        return bool(trial.should_prune())

    def _end(self, trial: Any, question: Question, ending: Ending) -> Any:
        self._refresh(trial)
        self._warn_of(ending.changed)
        if ending.error is None:
            self._endings[trial.number] = question
            return ending.returned
        raise ending.error from HpodError(f"The objective raised this in its worker:\n\n{ending.traceback}")

    def _fail(self, question: Question, error: Exception) -> None:
        is_pruned = isinstance(error, optuna.TrialPruned)
        self._conclude(question, Told(failure=None if is_pruned else f"{type(error).__name__}: {error}"))

    def release(self, study: Any, frozen: Any) -> None:
        """The first of the callbacks. The study has its result, so the trial can take that for its own."""
        if (question := self._endings.pop(frozen.number, None)) is None:
            return
        if frozen.values is None:
            self._conclude(question, Told(failure="it did not return one number for each objective, or NaN"))
            return
        older_form = frozen.system_attrs.get("constraints") or ()
        constraints = [*getattr(frozen, "constraints", {}).values(), *older_form]
        self._conclude(question, Told(frozen.values, feasible=all(each <= 0 for each in constraints)))

    def _conclude(self, question: Question, told: Told) -> None:
        self._talk.conclude(question, dumps(told, "A result"))

    def finish(self) -> list[TrialResult]:
        """The trials that the study has been told of, as hpod has recorded them."""
        for question in self._endings.values():  # the sampler raised as it heard of them
            self._conclude(question, Told(failure="its study did not take its result"))
        return self._talk.concluded()

    def _warn_of(self, changed: list[str]) -> None:
        is_notebook = not hasattr(sys.modules["__main__"], "__file__")  # whose later cells may read anything
        names = [name for name in changed if name in self._read_later or is_notebook]
        if names and self._warned.acquire(blocking=False):
            warnings.warn(
                f"The objective changes {', '.join(names)}, but it runs in another process, so this script "
                "does not see that. Keep what you need with trial.set_user_attr, or in a file.",
                HpodWarning,
                stacklevel=1,
            )
