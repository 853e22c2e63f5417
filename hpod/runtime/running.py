"""Running the user's function, Trainable or command for one attempt."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from hpod.model.errors import InputError
from hpod.model.states import Outcome
from hpod.runtime import (
    device_pin,
    entry,
    lightning_ranks,
    listening,
    objectives,
    stray_models,
    trainable,
    trial,
    workspace,
)
from hpod.runtime.attempt_end import TERMINATED, AttemptEnd, TrialEnded, end_of, peak_gpu_bytes
from hpod.runtime.channel import TrialChannel
from hpod.runtime.checkpoint import read_watch
from hpod.runtime.job import Folders, Job
from hpod.runtime.main_rank import MainRank
from hpod.runtime.session import Session
from hpod.runtime.signals import Signals
from hpod.runtime.startup import hpod_post_mortem

_AFTER_MAX_STEPS = " (this came after max_steps: if it was training on, have its loop end there)"
_FILE_TIME_S = 0.02  # how far a file's time may lag the clock


def attempt(job: Job, channel: TrialChannel, signals: Signals | None) -> AttemptEnd:
    """Without `signals` it runs in the user's own process, where Ctrl-C and leaving `pdb` are let through."""
    workspace.enter(job)
    began = time.time() - _FILE_TIME_S
    session = listening.session_for(job, channel, signals)
    try:
        if job.command:
            from hpod.runtime import command

            end = command.run(session, channel, signals)
        else:
            with (
                device_pin.guarded(job, session.warn),
                lightning_ranks.serving(job),
                listening.in_function(session),
            ):
                end = call(session, signals)
    except BaseException as error:
        if signals is None and (isinstance(error, KeyboardInterrupt) or type(error).__name__ == "BdbQuit"):
            raise KeyboardInterrupt from None
        end = end_of(error)
        # SIGTERM also reaches a DataLoader's processes, whose death then shows as an error.
        if signals and signals.terminated():
            end = TERMINATED
        else:
            print(end.traceback, end="", file=sys.stderr)
            if not job.command:  # a program opens its own
                hpod_post_mortem.offer(error)
            end = end if end.fatal else session.ending or end
    finally:
        trial.set_current(None)
    if end.outcome is not Outcome.COMPLETED and not session.ending:
        session.abandon()
    if end.outcome in (Outcome.ERROR, Outcome.CRASHED):
        is_late = session.over and not session.loops and not end.fatal
        hint = workspace.hint(end.reason, job) or (_AFTER_MAX_STEPS if is_late else "")
        end = dataclasses.replace(end, reason=end.reason + hint)
    is_watched = job.number == 0 and job.rank == 0 and not session.is_in_own_folder
    if is_watched and (stray := stray_models.warning(job, began)):
        session.warn(stray)
    peak = end.peak_gpu_bytes or peak_gpu_bytes()
    return dataclasses.replace(end, peak_gpu_bytes=peak, warnings=tuple(session.warnings))


def call(session: Session, signals: Signals | None) -> AttemptEnd:
    job = session.job
    handle = trial.Trial(session)
    trial.set_current(handle)
    if isinstance(session, MainRank) and job.progress.reports:
        session.reads = read_watch.watch(Folders(job.folder))
    try:
        target = entry.load(job)
        returned = None
        if isinstance(target, type):
            trainable.run(target, handle, session)
        elif objectives.is_objective(target, job):
            from hpod.runtime import optuna_objective

            optuna_objective.run(target, session)
        else:
            returned = _invoke(target, job.config, handle)
        # The script's own handler may have cut the training short, so what it returns is no result.
        if returned is not None and not session.ending and not (signals and signals.terminated()):
            session.report_returned(returned)
    except TrialEnded:
        pass
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise
    if session.ending:
        return session.ending
    return TERMINATED if signals and signals.terminated() and not session.over else session.conclude()


def _invoke(function: Callable[..., Any], config: Mapping[str, Any], handle: trial.Trial) -> Any:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return function(config)
    if not parameters and handle._job.listen == "wandb":  # it has its values in wandb.config
        return function()
    if not parameters:
        raise InputError(
            f"{function.__name__} takes no argument. Define it as {function.__name__}(config, trial)."
        )
    named = next((each for each in parameters[1:] if each.name == "trial"), None)
    if named and named.kind is not named.POSITIONAL_ONLY:
        return function(config, trial=handle)
    second = parameters[1] if len(parameters) > 1 else None
    if second and second.default is second.empty and second.kind <= second.POSITIONAL_OR_KEYWORD:
        return function(config, handle)
    return function(config)
