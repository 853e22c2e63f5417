"""`listen`: setting a trial up to hear what its code logs through W&B, TensorBoard or MLflow."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from hpod.runtime import wandb_setup
from hpod.runtime.channel import TrialChannel
from hpod.runtime.job import Job
from hpod.runtime.listening_rank import ListeningRank
from hpod.runtime.main_rank import MainRank
from hpod.runtime.session import OtherRank, Session
from hpod.runtime.signals import Signals
from hpod.runtime.startup.hpod_listen import tap


def session_for(job: Job, channel: TrialChannel, signals: Signals | None) -> Session:
    if job.rank:
        return OtherRank(job, channel, signals)
    return (ListeningRank if job.listen and not job.patterns else MainRank)(job, channel, signals)


def brief(job: Job, env: Mapping[str, str]) -> dict[str, Any]:
    """What `startup.hpod_listen` is told."""
    facts = {"library": job.listen, "objectives": [each.name for each in job.scoring.objectives]}
    return facts | (wandb_setup.brief(job, env) if job.listen == "wandb" else {})


def environment(job: Job, env: Mapping[str, str]) -> dict[str, str]:
    return wandb_setup.environment(job, env) if job.listen == "wandb" else {}


def keep_models(job: Job) -> None:
    if job.listen == "wandb" and not job.rank:
        wandb_setup.keep_models(job)


@contextlib.contextmanager
def in_function(session: Session) -> Iterator[None]:
    """While it lasts, the session hears what this process logs."""
    job = session.job
    if not job.listen:
        yield
        return
    variables = environment(job, os.environ)
    before = {name: os.environ[name] for name in variables if name in os.environ}
    _end_wandb(job, 0)
    tap.open(brief(job, os.environ), session.hear if isinstance(session, ListeningRank) else lambda _: None)
    os.environ.update(variables)
    try:
        yield
    except Exception:
        _end_wandb(job, 1)
        raise
    finally:
        tap.close()
        _end_wandb(job, 0)
        keep_models(job)
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _end_wandb(job: Job, exit_code: int) -> None:
    """It keeps a run that the code left open, and its settings, for the process's next trial."""
    if job.listen == "wandb" and (wandb := sys.modules.get("wandb")):
        wandb.finish(exit_code)
        wandb.teardown()


def in_program(session: Session) -> None:
    """The program has borrowed the trial's channel, so what it logs can no longer go round by the trial."""
    started = sys.modules.get("hpod_listen")  # under that name by sitecustomize
    if started and isinstance(session, ListeningRank):
        session.has_heard_objective = started.tap.sink.has_sent_objective
        started.tap.sink.session = session
