"""Running an Optuna objective for one attempt. Its score is what it returns."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import optuna

from hpod.model.errors import HpodError, InputError
from hpod.model.states import Outcome
from hpod.model.values import plain
from hpod.runtime.attempt_end import AttemptEnd, end_of
from hpod.runtime.main_rank import MainRank
from hpod.runtime.objectives import StudyObjective
from hpod.runtime.optuna_calls import Beginning, Call, Ending, Told, dumps
from hpod.runtime.optuna_link import Link, LoneStudy, RemoteStudy, ScriptGoneError
from hpod.runtime.optuna_trial import OptunaTrial
from hpod.runtime.optuna_variables import TrialVariables
from hpod.runtime.session import Session

_PRUNED = AttemptEnd(Outcome.STOPPED, "its objective raised TrialPruned", cut_short=True)


def run(objective: Callable[..., Any], session: Session) -> None:
    if not isinstance(session, MainRank) or session.job.ranks is not None:
        raise InputError("An Optuna objective runs in one process. Leave out resources.distributed.")
    session.expect_returned_score()
    if isinstance(objective, StudyObjective) and not session.job.rehearsal:
        _run_for_study(objective, session)
    else:
        _run_alone(objective, session)


def _run_alone(objective: Callable[..., Any], session: MainRank) -> None:
    objectives = session.job.scoring.objectives
    kinds = optuna.study.StudyDirection
    directions = [kinds.MAXIMIZE if each.maximize else kinds.MINIMIZE for each in objectives]
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = optuna.storages.InMemoryStorage()
    frozen = storage.get_trial(storage.create_new_trial(storage.create_new_study(directions)))
    optuna.logging.set_verbosity(verbosity)
    frozen.number = session.job.number
    beginning = Beginning(frozen, directions, samples=False, prunes=False)
    trial = OptunaTrial(session, LoneStudy(storage, directions), beginning, None)
    try:
        returned = objective(trial)
    except optuna.TrialPruned:
        session.ending = _PRUNED
        return
    names = objective.names if isinstance(objective, StudyObjective) else session.objectives
    if not isinstance(returned, Mapping):
        if len(set(directions)) > 1 and not isinstance(objective, StudyObjective):
            session.warn(
                f"The values that the objective returns are taken for {', '.join(names)}, in that order. "
                "Return a dict by name to say so, or to change it."
            )
        returned = dict(zip(names, _values(returned, len(names)), strict=True))
    is_feasible = all(each <= 0 for each in getattr(trial, "constraints", {}).values())
    _complete(session, {**_metrics(trial), **returned}, is_feasible)


def _values(returned: Any, wanted: int) -> Sequence[Any]:
    values = returned if isinstance(returned, (list, tuple)) else [returned]
    if len(values) != wanted or any(each is None for each in values):
        expected = "its score" if wanted == 1 else f"{wanted} values, one for each objective"
        raise InputError(f"An Optuna objective must return {expected}, got {returned!r}.")
    return values


def _run_for_study(objective: StudyObjective, session: MainRank) -> None:
    Link.current = link = Link(session)
    told = link.call(Call("session", "begin"))
    metrics: dict[str, Any] = {}
    failure = None
    if isinstance(told, Beginning):
        if objective.host == socket.gethostname() and os.path.isdir(objective.directory):
            os.chdir(objective.directory)
            session.is_in_own_folder = True
        link.storage_type = told.storage_type
        study = RemoteStudy()
        vars(study)["directions"] = told.directions  # callbacks look at these in every step
        if len(told.directions) == 1:
            vars(study)["direction"] = told.directions[0]
        trial = OptunaTrial(session, study, told, link)
        assert told.sharing is not None
        ending = _call(objective, trial, TrialVariables(objective, link, told.sharing))
        metrics = _metrics(trial)
        failure = ending.error
        told = link.call(Call("session", "end", (_portable(ending),)))
    assert isinstance(told, Told)
    if told.values is not None:
        _complete(session, metrics | dict(zip(objective.names, told.values, strict=True)), told.feasible)
    elif told.failure is None:
        session.ending = _PRUNED
    else:
        error = failure or HpodError(told.failure)
        session.ending = dataclasses.replace(end_of(error), handled=True, fatal=False)
        raise error


def _call(objective: Callable[..., Any], trial: OptunaTrial, variables: TrialVariables) -> Ending:
    returned = failure = None
    try:
        returned = objective(trial)
    except ScriptGoneError:
        raise
    except (Exception, KeyboardInterrupt) as error:  # an objective may raise that to end the search
        failure = error
    try:
        for key, value in trial.kept_attrs.items():
            dumps(value, f"The user attribute {key}")
            trial.storage.set_trial_user_attr(trial._trial_id, key, value)
    except InputError as error:
        failure = failure or error
    with contextlib.suppress(InputError):  # Optuna says why it is no score
        returned = plain(returned)
    return Ending(returned, failure, end_of(failure).traceback if failure else "", variables.hand_over())


def _portable(ending: Ending) -> Ending:
    """An error whose arguments cannot be pickled, or that cannot be built again from them, goes as text."""
    try:
        pickle.loads(dumps(ending, "Its ending"))
    except Exception:
        error = HpodError(end_of(ending.error).reason) if ending.error else None
        return dataclasses.replace(ending, returned=None, error=error)
    return ending


def _metrics(trial: OptunaTrial) -> dict[str, Any]:
    """The user attributes that are numbers, for hpod's tables and constraints."""
    attrs = trial.kept_attrs.items()
    return {f"user_attrs/{key}": value for key, value in attrs if isinstance(value, (int, float))}


def _complete(session: MainRank, metrics: Mapping[str, Any], is_feasible: bool) -> None:
    session.report_returned(metrics)
    session.ending = dataclasses.replace(session.conclude(), feasible=is_feasible)
