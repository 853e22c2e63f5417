"""A trial's process: it takes a job from its supervisor, runs it, and says how it ended."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import faulthandler
import importlib.util
import inspect
import os
import resource
import signal
import socket
import sys
from typing import NoReturn

from hpod.model import codec
from hpod.model.progress import Objective, Scoring
from hpod.model.states import Outcome
from hpod.runtime import device_pin, lightning_ranks, outputs, protocol, running, workspace
from hpod.runtime.attempt_end import AttemptEnd
from hpod.runtime.channel import Channel, TrialChannel
from hpod.runtime.job import Folders, Job
from hpod.runtime.main_rank import MainRank
from hpod.runtime.signals import Signals
from hpod.runtime.startup import hpod_output_order
from hpod.runtime.startup.hpod_device_pin import CUDA_MASK

#: The unit of `ru_maxrss`.
RSS_BYTES = 1 if sys.platform == "darwin" else 1024


def warm_up() -> None:
    """Rehearse a job's start. Before any fork that fills caches, and after one it takes the page faults."""
    job = Job(Scoring((Objective("loss"),)), env={CUDA_MASK: ""})
    protocol.TRIAL.reader(codec.unpack(protocol.Run(job).pack()))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        main_rank = MainRank(job, Channel(ours, protocol.TRIAL), None)
        with device_pin.guarded(job, main_rank.warn), lightning_ranks.serving(job):
            main_rank.report_returned(0.0)
            main_rank.conclude()
    importlib.util.find_spec("_hpod_absent")
    inspect.signature(warm_up)
    compile("def function(): pass", "", "exec")


def main(channel: TrialChannel, warm: bool) -> NoReturn:
    faulthandler.enable(2)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    hpod_output_order.keep()
    if warm:
        warm_up()
    pid = os.getpid()
    reused = workspace.Reused()
    with contextlib.suppress(EOFError, ConnectionError):
        # Until it has a job it dies of SIGTERM, which would otherwise be held against that job.
        job = _next_job(channel, reused)
        signals = Signals(signal.SIGTERM)
        os.register_at_fork(after_in_child=signals.close)
        while True:
            before = _cpu_seconds()
            end = running.attempt(job, channel, signals)
            if os.getpid() != pid:  # a child that the trial forked has returned from it too
                break
            if job.resident and not reused.is_unchanged():  # the next trial will not wait for the supervisor
                dropped = outputs.gather(job, Folders(job.folder).outputs)
                end = dataclasses.replace(end, warnings=(*end.warnings, *dropped))
            stays = job.resident is not None and end.outcome in (Outcome.COMPLETED, Outcome.STOPPED)
            _flush()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_BYTES
            channel.send(protocol.Finished(end, (_cpu_seconds() - before, peak) if stays else None))
            if not stays:
                break
            job = _next_job(channel, reused)
    atexit._run_exitfuncs()  # there is no public way to run them without the interpreter's slow shutdown
    _flush()
    os._exit(0)


def _next_job(channel: TrialChannel, reused: workspace.Reused) -> Job:
    while not isinstance(message := channel.receive(), protocol.Run):
        pass  # verdicts that came too late for the last attempt
    # Only a trial that runs in the foreground is sent its standard input.
    for descriptor, standard in zip(channel.take_files(3), (1, 2, 0), strict=False):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    try:
        _lay_out(message.job, reused)
    except OSError as error:
        end = AttemptEnd(Outcome.ERROR, f"its working directory could not be made: {error}")
        channel.send(protocol.Finished(end, None))
        os._exit(0)
    return message.job


def _lay_out(job: Job, reused: workspace.Reused) -> None:
    if job.resident:
        if not os.path.isdir(job.imported):
            workspace.lay_out(job.code, job.links, job.imported)
        reused.lay_out(job.code, job.links, job.work)
    elif job.ranks is None:  # the ranks of one attempt share a directory, which their supervisor has made
        workspace.lay_out(job.code, job.links, job.work)


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
