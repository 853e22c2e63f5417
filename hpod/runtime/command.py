"""`command` experiments: the trial's process runs a program, and reports for it or lets it report."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import selectors
import signal
import socket
import subprocess
import time

from hpod.model.errors import InputError
from hpod.model.exits import describe_exit
from hpod.model.states import Outcome
from hpod.runtime import arguments, device_pin, handover, program_environment, protocol
from hpod.runtime.attempt_end import RESUMABLE, TERMINATED, AttemptEnd, FatalError, says_out_of_memory
from hpod.runtime.channel import Channel, TrialChannel
from hpod.runtime.checkpoint import read_watch
from hpod.runtime.job import Folders
from hpod.runtime.listening_rank import ListeningRank
from hpod.runtime.main_rank import MainRank
from hpod.runtime.parsed_arguments import ParsedArguments
from hpod.runtime.printed_metrics import PrintedMetrics
from hpod.runtime.program_listener import ProgramListener
from hpod.runtime.program_output import ProgramOutput
from hpod.runtime.session import Session
from hpod.runtime.signals import Signals
from hpod.runtime.trial import ADDRESS_VARIABLE

_TICK_S = 0.05
_WATCHING_TICK_S = 0.015  # while a checkpoint folder is watched, or a verdict awaited
_LEAVING_S = 3.0  # between being told to leave and SIGTERM, and again until SIGKILL
_UPLOADING_S = 20.0  # in place of the first, for a logging library that is ending its run
_MOST_WAITING_LINES = 10_000
_WANDB_FOOTER = re.compile(r"(\x1b\[[\d;]*m)?wandb(\x1b\[0m)?:(?! ERROR)")  # it follows the traceback


def run(session: Session, channel: TrialChannel, signals: Signals | None) -> AttemptEnd:
    return _Program(session, channel, signals).run()


class _Program:
    def __init__(self, session: Session, channel: TrialChannel, signals: Signals | None) -> None:
        self._session = session
        self._job = job = session.job
        self._channel = channel
        self._signals = signals
        self._main_rank = session if isinstance(session, MainRank) else None
        self._selector = selectors.DefaultSelector()
        self._output = ProgramOutput(self._selector, keeps_lines=bool(self._main_rank and job.patterns))
        self._printed: PrintedMetrics | None = None
        self._listener = ProgramListener(session, self._selector) if job.listen else None
        self._process: subprocess.Popen[bytes] | None = None
        self._was_lent = False
        self._parsed = ParsedArguments(job)
        self._is_training = False
        self._read_until = 0.0  # what was printed before has been read
        self._borrower: Channel[protocol.Loan, protocol.FromProgram] | None = None
        self._failure: AttemptEnd | None = None
        self._peak_gpu_bytes: int | None = None
        self._told_at: float | None = None
        self._terminated_at: float | None = None
        if any("{trial.checkpoint_dir}" in word for word in (*(job.command or ()), *job.resume)):
            session.use_folder()
        if self._main_rank and job.progress.reports:
            self._main_rank.reads = read_watch.watch(Folders(job.folder))
        if self._main_rank and job.patterns:
            self._printed = PrintedMetrics(self._main_rank, self._output.lines)
            self._main_rank.while_waiting = self._keep_up

    def run(self) -> AttemptEnd:
        address = os.path.join(self._job.folder, f"rank-{self._job.rank}")
        tick_s = _WATCHING_TICK_S if self._printed and self._session.state.uses_folder else _TICK_S
        serving = self._listener.serving() if self._listener else contextlib.nullcontext()
        with self._selector, serving, handover.offer(address) as listener, self._start(address) as process:
            self._process = process
            self._selector.register(listener, selectors.EVENT_READ, lambda: self._lend(listener))
            for stream, pipe in ((1, process.stdout), (2, process.stderr)):
                assert pipe is not None
                self._output.watch(pipe.fileno(), stream)
            try:
                while process.poll() is None:
                    self._attend(tick_s)
                    self._follow()
                    self._hurry(process)
                deadline = time.monotonic() + _LEAVING_S  # its children may go on writing
                while self._attend(0) and time.monotonic() < deadline:
                    self._follow()
                self._follow()
            finally:
                process.kill()
        return dataclasses.replace(self._judge(process.returncode), peak_gpu_bytes=self._peak_gpu_bytes)

    def _start(self, address: str) -> subprocess.Popen[bytes]:
        built = arguments.build(self._job)
        if self._main_rank:
            self._main_rank.rehearse(protocol.CommandBuilt(built))
        words, env = program_environment.resolve(self._job, built)
        env |= device_pin.environment(self._job) | self._parsed.environment(env)
        if self._listener:
            env |= self._listener.environment(env)
        env[ADDRESS_VARIABLE] = address
        try:
            return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env)
        except OSError as error:
            cause = program_environment.why_not_started(words[0], error)
            raise InputError(
                f"command: {words[0]} cannot be run on {socket.gethostname()}: {cause}"
            ) from None

    def _attend(self, timeout_s: float) -> bool:
        began = time.time()
        ready = self._selector.select(timeout_s)
        for key, _ in ready:
            key.data()
        self._read_until = began if ready else began + timeout_s
        return bool(ready)

    def _follow(self) -> None:
        for warning in device_pin.warnings(self._job):
            self._session.warn(warning)
        if not self._is_training:
            self._is_training = bool(self._borrower) or self._has_step_waiting()
            self._check_arguments(final=self._is_training)
        if self._listener:
            self._listener.report(is_lent=bool(self._borrower))
        if self._printed:
            self._printed.report_lines()
            self._printed.note_read(self._read_until)
            self._printed.poll_folder(self._has_failed())
            if not self._session.ending:
                self._printed.heed_halt()

    def _has_step_waiting(self) -> bool:
        if self._printed:
            return self._printed.has_step_waiting()
        return bool(self._listener and self._listener.has_step_waiting)

    def _check_arguments(self, final: bool) -> None:
        if final and self._main_rank and self._job.rehearsal:
            read = self._listener.values_read if self._listener else {}
            self._main_rank.rehearse(protocol.ArgumentsParsed((self._parsed.values() or {}) | read or None))
        try:
            warnings = self._parsed.check(final)
        except InputError as error:
            raise FatalError(str(error)) from None
        for warning in warnings:
            self._session.warn(warning)

    def _keep_up(self) -> None:
        assert self._printed is not None
        if len(self._output.lines) < _MOST_WAITING_LINES:
            self._attend(_WATCHING_TICK_S / 3)
        else:
            time.sleep(_WATCHING_TICK_S / 3)
        self._printed.poll_folder(self._has_failed())

    def _has_failed(self) -> bool:
        return self._process is not None and bool(self._process.poll())

    def _lend(self, listener: socket.socket) -> None:
        asker = Channel(listener.accept()[0], protocol.FACING_PROGRAM)
        with contextlib.suppress(EOFError, OSError):
            request = asker.receive(_LEAVING_S)
            if self._borrower and not self._session.ending:
                self._take_back()
            busy = self._borrower or self._session.ending or self._job.patterns
            lent = request == protocol.Borrow(self._job.rank) and not busy
            if self._job.patterns:
                self._session.warn("With `metrics` set, output is read and hpod.report is ignored.")
            if lent and self._listener and isinstance(self._session, ListeningRank):
                self._listener.drain()
                self._session.flush()
            job = dataclasses.replace(self._job, progress=self._session.progress)
            files = [self._channel.socket.fileno()] if lent else []
            has_reported = job.progress != self._job.progress
            if lent and self._main_rank and self._main_rank.reads is not None and not has_reported:
                files.append(self._main_rank.reads)
            asker.send(protocol.Loan(job, lent, self._session.state.uses_folder, len(files) > 1), files)
            if lent:
                self._borrower = asker
                self._was_lent = True
                self._selector.register(asker.socket, selectors.EVENT_READ, self._take_back)
                return
        asker.close()

    def _take_back(self) -> None:
        if self._borrower is None:
            return
        with contextlib.suppress(EOFError):
            if not isinstance(message := self._borrower.receive(0), protocol.GiveBack):
                return
            self._session.progress = message.progress
            self._session.ending = message.ending
            self._session.was_cut_short = message.cut_short
            self._failure = message.failure
            self._peak_gpu_bytes = message.peak_gpu_bytes
        self._selector.unregister(self._borrower.socket)
        self._borrower.close()
        self._borrower = None

    def _hurry(self, process: subprocess.Popen[bytes]) -> None:
        """End a program that goes on after its trial has ended."""
        if not (ending := self._session.ending):
            return
        now = time.monotonic()
        self._told_at = self._told_at or now
        if self._terminated_at is not None:
            if now - self._terminated_at >= _LEAVING_S:
                process.kill()
            return
        # One that was told to leave is on its way. So may one be that has met its own goal.
        is_polite = not self._job.patterns or (ending.outcome is Outcome.COMPLETED and self._job.stop)
        patience_s = _UPLOADING_S if self._listener and self._listener.is_leaving else _LEAVING_S
        if is_polite and now - self._told_at < patience_s:
            return
        if self._printed and self._printed.is_saving(now - self._told_at):
            return
        if self._printed and self._main_rank:
            if ending.outcome in RESUMABLE:
                self._main_rank.saver.save_newest()
            else:
                self._main_rank.saver.vouch()
        self._terminated_at = now
        process.send_signal(signal.SIGTERM)

    def _judge(self, code: int) -> AttemptEnd:
        session = self._session
        if code == 0 or session.ending:
            self._check_arguments(final=True)
            if self._listener:
                self._listener.check_values_read(has_parsed=bool(self._parsed.values()))
        if session.ending:
            if self._printed and self._main_rank and self._terminated_at is None and code == 0:
                self._main_rank.saver.finish(self._main_rank.progress, by_itself=True)
                if session.ending.outcome in RESUMABLE:
                    self._main_rank.saver.save_newest()
            return session.ending
        if self._signals and not (session.over and code == 0):
            time.sleep(0.02)  # where every process is signalled in turn, the program may have been first
            if self._signals.terminated() or code == -signal.SIGTERM:
                if self._printed and self._main_rank:
                    self._main_rank.saver.save_newest()
                return TERMINATED
        if code == 0:
            return self._conclude()
        if self._failure:
            return self._failure
        errors = self._output.errors
        own = (line.strip() for line in reversed(errors.splitlines()) if not _WANDB_FOOTER.match(line))
        last = next(filter(None, own), "")
        outcome = Outcome.ERROR if code > 0 else Outcome.CRASHED
        if says_out_of_memory(errors):
            outcome = Outcome.OUT_OF_MEMORY
        return AttemptEnd(outcome, f"the command {describe_exit(code)}" + (f": {last[:300]}" if last else ""))

    def _conclude(self) -> AttemptEnd:
        if self._printed:
            self._printed.check_patterns()
        elif self._main_rank and (self._was_lent or not self._listener):
            # The program has reported for itself, and has done all that an end calls for.
            self._main_rank.expected.note(self._main_rank.progress.last)
            return self._main_rank.completion(self._main_rank.was_cut_short)
        return self._session.conclude()
