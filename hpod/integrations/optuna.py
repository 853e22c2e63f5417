"""Optuna studies whose objectives run on hpod's workers.

Optuna's own loop runs here, so storages, callbacks, `catch` and `timeout` are as they were. What it calls
as the objective only serves the trial that a worker runs.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import shutil
import socket
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import optuna

from hpod.integrations.optuna_session import Session
from hpod.integrations.optuna_variables import ScriptVariables
from hpod.local import conversation
from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import HpodWarning, InputError
from hpod.model.experiment import EarlierTrial
from hpod.model.states import TrialState
from hpod.model.values import plain
from hpod.results.trial import TrialResult, record_of
from hpod.runtime.objectives import StudyObjective
from hpod.runtime.optuna_link import RemoteStudy
from hpod.spec import ranges
from hpod.spec.checks import safe_name

__all__ = ["create_study", "load_study"]

_UNNAMED = "no-name-"  # how Optuna's own names for studies begin
_log = optuna.logging.get_logger("optuna.hpod")


def create_study(
    *,
    storage: Any = None,
    sampler: Any = None,
    pruner: Any = None,
    study_name: str | None = None,
    direction: Any = None,
    load_if_exists: bool = False,
    directions: Sequence[Any] | None = None,
) -> optuna.Study:
    """As `optuna.create_study`, but `study.optimize` runs the objective on hpod's workers.

    Args:
        storage: Where the study is kept, as in Optuna. With one, a killed script can go on.
        sampler: An Optuna sampler. Without one, hpod's default searcher chooses the parameters.
        pruner: An Optuna pruner. Without one, hpod's default scheduler answers `should_prune`.
        study_name: The study's name.
        direction: `minimize`, which is the default, or `maximize`.
        load_if_exists: Continue the study of that name, if the storage has one.
        directions: A direction for each of several objectives.

    Example:
        study = create_study(direction="maximize")
        study.optimize(objective, n_trials=100, n_jobs=4)
        print(study.best_params)
    """
    made = optuna.create_study(
        storage=storage,
        study_name=study_name,
        direction=direction,
        load_if_exists=load_if_exists,
        directions=directions,
    )
    return _Study(made, sampler, pruner)


def load_study(
    *, study_name: str | None, storage: Any, sampler: Any = None, pruner: Any = None
) -> optuna.Study:
    """As `optuna.load_study`, but `study.optimize` runs the objective on hpod's workers.

    Args:
        study_name: The study's name. None takes the storage's only study.
        storage: Where the study is kept.
        sampler: As for `create_study`.
        pruner: As for `create_study`.
    """
    return _Study(optuna.load_study(study_name=study_name, storage=storage), sampler, pruner)


class _Study(optuna.Study):  # type: ignore[misc]
    def __init__(self, plain_study: Any, sampler: Any, pruner: Any) -> None:
        # Optuna's defaults serve `ask` and `tell`, and in `optimize` they stand for hpod's.
        self._defaults = (plain_study.sampler, plain_study.pruner)
        self._is_sending = False
        sampler = sampler or plain_study.sampler
        super().__init__(plain_study.study_name, plain_study._storage, sampler, pruner or plain_study.pruner)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """An objective that refers to its study gets the living one, and not a copy."""
        return (RemoteStudy, ()) if self._is_sending else super().__reduce_ex__(protocol)

    def optimize(
        self,
        func: Callable[[Any], Any],
        n_trials: int | None = None,
        timeout: float | None = None,
        n_jobs: int = 1,
        catch: Iterable[type[Exception]] | type[Exception] = (),
        callbacks: Iterable[Callable[[Any, Any], None]] | None = None,
        gc_after_trial: bool = False,
        show_progress_bar: bool = False,
    ) -> None:
        """As Optuna's. `n_jobs` trials run at once, and with -1 as many as there are workers."""
        _check_call(n_jobs)
        if n_trials is not None and n_trials <= 0:
            return
        callbacks = list(callbacks or ())
        here = inspect.currentframe()
        objective = StudyObjective(func)
        variables = ScriptVariables(objective, here and here.f_back, callbacks)
        samples, prunes = self.sampler is not self._defaults[0], self.pruner is not self._defaults[1]
        with self._started(objective, n_trials, n_jobs, samples, prunes) as talk:
            name = talk.experiment.name
            _log.info(f"hpod runs these trials as {name}. `hpod logs {name} TRIAL` shows what one printed.")
            jobs = talk.places
            session = Session(self, talk, samples, prunes, variables, jobs)
            try:
                every = [session.release, *callbacks]
                super().optimize(
                    session.serve, n_trials, timeout, jobs, catch, every, gc_after_trial, show_progress_bar
                )
            except Exception:
                _fetch_outputs(session.finish())
                raise
            _fetch_outputs(session.finish())
            if session.cut_off:
                raise session.cut_off

    @contextlib.contextmanager
    def _started(
        self, objective: StudyObjective, n_trials: int | None, n_jobs: int, samples: bool, prunes: bool
    ) -> Iterator[conversation.Conversation]:
        objective.host = socket.gethostname()
        objective.directory = os.getcwd()
        objective.names = names = self._objective_names()
        maximized = [each == optuna.study.StudyDirection.MAXIMIZE for each in self.directions]
        keys = {
            "minimize": [name for name, is_up in zip(names, maximized, strict=True) if not is_up] or None,
            "maximize": list(itertools.compress(names, maximized)) or None,
            "trials": "unlimited" if n_trials is None else int(n_trials),
            "scheduler": "none" if prunes or len(names) > 1 else "learned",
            "searcher": "random" if samples else "auto",  # whose values a study's own sampler overrules
            "isolation": "reuse",
            "name": None if self.study_name.startswith(_UNNAMED) else safe_name(self.study_name),
        }
        earlier = [] if samples else [each for each in map(self._earlier, self.get_trials(False)) if each]
        with contextlib.ExitStack() as stack:
            self._is_sending = True
            try:
                workers = None if n_jobs == -1 else n_jobs
                talk = stack.enter_context(conversation.start(objective, keys, workers, earlier))
            finally:
                self._is_sending = False
            yield talk

    def _objective_names(self) -> list[str]:
        several = [f"value_{index}" for index in range(len(self.directions))]
        return list(self.metric_names or (several if len(several) > 1 else ["value"]))

    def _earlier(self, trial: Any) -> EarlierTrial | None:
        """A pruned trial's value may be of another metric than the scores, so it counts as a poor one."""
        states = optuna.trial.TrialState
        if trial.state not in (states.COMPLETE, states.PRUNED):
            return None
        params = {name: _label(value, trial.distributions[name]) for name, value in trial.params.items()}
        if trial.state is states.PRUNED or any(
            each > 0 for each in getattr(trial, "constraints", {}).values()
        ):
            return EarlierTrial(params, {}, TrialState.STOPPED)
        return EarlierTrial(params, dict(zip(self._objective_names(), trial.values, strict=True)))


def _label(value: Any, distribution: Any) -> Any:
    if not isinstance(distribution, optuna.distributions.CategoricalDistribution):
        return plain(value)
    return ranges.labels(distribution.choices)[int(distribution.to_internal_repr(value))]


def _check_call(n_jobs: int) -> None:
    if type(n_jobs) is not int or (n_jobs < 1 and n_jobs != -1):
        raise InputError(f"n_jobs: expected a whole number of 1 or more, or -1, got {n_jobs!r}.")
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        raise InputError(
            "This process is one rank of a torch.distributed group, as for TorchDistributedTrial, and hpod "
            "runs an objective in a process of its own. Use hpod.run with `resources: {distributed: true}`."
        )


def _fetch_outputs(trials: Sequence[TrialResult]) -> None:
    """On this machine an objective works in the script's own folder. What it wrote elsewhere is put there."""
    for trial in trials:
        if record_of(trial).outputs and trial.attempts[-1]["host"] != socket.gethostname():
            try:
                shutil.copytree(trial.outputs(), ".", dirs_exist_ok=True, ignore=lambda *_: [OUTPUT_MARK])
            except OSError as error:
                text = f"The files of trial {trial.number} could not be copied here: {error}"
                warnings.warn(f"{text}. `hpod export` gives them.", HpodWarning, stacklevel=3)
