"""The study's side of one `optimize`: it answers the calls of the objectives that workers run."""

from __future__ import annotations

import copy
import itertools
import pickle
from collections.abc import Hashable
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution

from hpod.integrations.optuna_variables import ScriptVariables
from hpod.local.conversation import Conversation, SearchEndedError
from hpod.model.errors import HpodError
from hpod.results.trial import TrialResult
from hpod.runtime.optuna_calls import Beginning, Call, Ending, Raised, Told, dumps
from hpod.runtime.variables import Path
from hpod.spec import ranges
from hpod.spec.values import identity
from hpod.store.questions import Question


class Session:
    def __init__(
        self,
        study: Any,
        talk: Conversation,
        samples: bool,
        prunes: bool,
        variables: ScriptVariables,
        jobs: int,
    ) -> None:
        """`samples`, `prunes`: the study does that itself. `jobs`: how many trials run at once."""
        self._study = study
        self._storage = study._storage
        self._talk = talk
        self._samples = samples
        self._prunes = prunes
        self._variables = variables
        self._jobs = jobs
        self._numbers = itertools.count()  # hpod's trials are taken in order
        self._endings: dict[int, Question] = {}  # by Optuna's number, until the study has been told
        self._choices: dict[Hashable, Any] = {}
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
            except (Exception, KeyboardInterrupt) as error:
                if call.name == "end":
                    self._fail(question, error)
                    raise
                if isinstance(error, KeyboardInterrupt):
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
        kind = type(self._storage)
        directions = self._study.directions
        sharing = self._variables.begin(is_serial=self._jobs == 1)
        return Beginning(self._refresh(trial), directions, self._samples, self._prunes, kind, sharing)

    def _variable(self, trial: Any, path: Path) -> tuple[bytes, bool]:
        return self._variables.content(path)

    def _stage(self, trial: Any, path: Path, content: bytes, in_place: bool) -> int:
        return self._variables.stage(path, content, in_place)

    def _suggest(self, trial: Any, name: str, distribution: Any) -> Any:
        """A choice goes back as its index."""
        self._refresh(trial)
        distribution = self._as_known(distribution)
        value = trial._suggest(name, distribution)
        is_choice = isinstance(distribution, CategoricalDistribution)
        return int(distribution.to_internal_repr(value)) if is_choice else value

    def _pickled(self, trial: Any) -> bytes:
        self._refresh(trial)
        return dumps(trial, "The trial")

    def _relative_params(self, trial: Any) -> Any:
        self._refresh(trial)
        return trial.relative_params

    def _should_prune(self, trial: Any, reported: list[int]) -> bool:
        """A lost attempt may have come further than this one."""
        frozen = self._refresh(trial)
        frozen.intermediate_values = {step: frozen.intermediate_values[step] for step in reported}
        return bool(trial.should_prune())

    def _end(self, trial: Any, question: Question, ending: Ending) -> Any:
        self._refresh(trial)
        self._variables.end(ending.left)
        if ending.error is None:
            self._endings[trial.number] = question
            return ending.returned
        raise ending.error from HpodError(f"The objective raised this in its worker:\n\n{ending.traceback}")

    def _fail(self, question: Question, error: BaseException) -> None:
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
