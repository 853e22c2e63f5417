"""Lending an attempt's channel to the program of a `command` experiment, when that imports hpod."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import os
import signal
import socket
import sys
import threading

from hpod.model.errors import HpodError
from hpod.runtime import listening, protocol
from hpod.runtime.attempt_end import end_of, peak_gpu_bytes
from hpod.runtime.channel import Channel
from hpod.runtime.main_rank import MainRank
from hpod.runtime.session import Session
from hpod.runtime.signals import Signals
from hpod.runtime.startup.hpod_listen import short_path


def offer(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with short_path(path) as address:
        listener.bind(address)
    listener.listen(64)
    return listener


def take(path: str) -> Session | None:
    """The session for this process: the attempt's own, or a silent one if another process has that."""
    lender = Channel(socket.socket(socket.AF_UNIX), protocol.PROGRAM)
    try:
        with short_path(path) as address:
            lender.socket.connect(address)
        lender.send(protocol.Borrow(int(os.environ.get("RANK") or 0)))
        loan = lender.receive()
    except (OSError, EOFError, ValueError):
        return None
    assert loan is not None
    job = loan.job
    if not loan.granted:
        local_rank = int(os.environ.get("LOCAL_RANK") or 0)
        return Session(dataclasses.replace(job, rank=local_rank))
    signals = None
    if (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    ):
        signals = Signals(signal.SIGTERM)
        os.register_at_fork(after_in_child=signals.close)
    channel = Channel.of(lender.take_files(1)[0], protocol.TRIAL)
    session = listening.session_for(job, channel, signals)
    listening.in_program(session)
    if loan.uses_folder:
        session.use_folder()
    if loan.watches_reads and isinstance(session, MainRank):
        (session.reads,) = lender.take_files(1)
    atexit.register(_give_back, lender, session, os.getpid())
    return session


def _give_back(lender: Channel[protocol.FromProgram, protocol.Loan], session: Session, pid: int) -> None:
    if os.getpid() != pid:
        return
    error = getattr(sys, "last_value", None)
    with contextlib.suppress(OSError):
        if isinstance(session, MainRank) and not (error or session.ending):
            try:
                session.finish()
            except HpodError as late:
                error = late
        if error and not session.ending:
            session.abandon()
        failure = end_of(error) if error else None
        lender.send(
            protocol.GiveBack(
                session.progress, session.ending, failure, peak_gpu_bytes(), session.was_cut_short
            )
        )
