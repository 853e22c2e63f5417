"""`command` experiments: the trial's process runs a program, and reports for it or lets it report."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import selectors
import signal
import socket
import subprocess
import time

from hpod.model import codec
from hpod.model.errors import InputError
from hpod.model.exits import describe_exit
from hpod.model.progress import Progress
from hpod.model.states import Outcome
from hpod.runtime import arguments, handover, program_environment
from hpod.runtime.channel import Channel
from hpod.runtime.ends import TERMINATED, End, TrialEnded, says_out_of_memory
from hpod.runtime.leader import Leader
from hpod.runtime.session import Session
from hpod.runtime.signals import Signals
from hpod.runtime.trial import ADDRESS_VARIABLE
from hpod.spec.patterns import MetricPatterns

_TICK_S = 0.05
_LEAVING_S = 3.0  # between being told to leave and SIGTERM, and again until SIGKILL
_LONGEST_LINE = 1 << 16


def run(session: Session, channel: Channel, signals: Signals | None) -> End:
    return _Program(session, channel, signals).run()


class _Program:
    def __init__(self, session: Session, channel: Channel, signals: Signals | None) -> None:
        self._session = session
        self._job = job = session.job
        self._channel = channel
        self._signals = signals
        self._patterns = MetricPatterns(job.patterns if job.rank == 0 else {})
        self._selector = selectors.DefaultSelector()
        self._partial = {1: b"", 2: b""}
        self._errors = b""
        self._borrower: Channel | None = None
        self._failure: End | None = None
        self._peak_gpu_bytes: int | None = None
        self._told_at: float | None = None
        self._terminated = False
        if any("{trial.checkpoint_dir}" in word for word in job.command or ()):
            session.state.folder()
            session.note_state()

    def run(self) -> End:
        address = os.path.join(self._job.folder, f"rank-{self._job.rank}")
        with self._selector, handover.offer(address) as listener, self._start(address) as process:
            self._selector.register(listener, selectors.EVENT_READ, lambda: self._lend(listener))
            for number, pipe in ((1, process.stdout), (2, process.stderr)):
                assert pipe is not None
                self._watch_output(pipe.fileno(), number)
            try:
                while process.poll() is None:
                    self._attend(_TICK_S)
                    self._hurry(process)
                deadline = time.monotonic() + _LEAVING_S  # its children may go on writing
                while self._attend(0) and time.monotonic() < deadline:
                    pass
            finally:
                process.kill()
        return dataclasses.replace(self._judge(process.returncode), peak_gpu_bytes=self._peak_gpu_bytes)

    def _start(self, address: str) -> subprocess.Popen[bytes]:
        words, env = program_environment.resolve(self._job, arguments.build(self._job))
        env[ADDRESS_VARIABLE] = address
        try:
            return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env)
        except OSError as error:
            raise InputError(
                f"command: {words[0]} cannot be run on {socket.gethostname()}: {error}"
            ) from None

    def _attend(self, timeout_s: float) -> bool:
        ready = self._selector.select(timeout_s)
        for key, _ in ready:
            key.data()
        return bool(ready)

    def _watch_output(self, descriptor: int, number: int) -> None:
        def read() -> None:
            data = os.read(descriptor, 1 << 16)
            if not data:
                self._selector.unregister(descriptor)
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(number, rest) :]
            if number == 2:
                self._errors = (self._errors + data)[-4000:]
            if self._job.patterns:
                *lines, partial = (self._partial[number] + (data or b"\n")).split(b"\n")
                self._partial[number] = partial[-_LONGEST_LINE:]
                for line in lines:
                    self._match(line.decode(errors="replace"))

        self._selector.register(descriptor, selectors.EVENT_READ, read)

    def _match(self, line: str) -> None:
        if not self._session.ending and (metrics := self._patterns.match(line)):
            with contextlib.suppress(TrialEnded):
                self._session.report(metrics, None, False)

    def _lend(self, listener: socket.socket) -> None:
        asker = Channel(listener.accept()[0])
        with contextlib.suppress(EOFError, OSError):
            _, rank = asker.receive(_LEAVING_S) or (None, None)
            if self._borrower and not self._session.ending:
                self._take_back()
            busy = self._borrower or self._session.ending or self._job.patterns
            lent = rank == self._job.rank and not busy
            if self._job.patterns:
                self._session.warn("With `metrics` set, output is read and hpod.report is ignored.")
            job = dataclasses.replace(self._job, progress=self._session.progress)
            files = [self._channel.socket.fileno()] if lent else []
            asker.send("job", job, lent, self._session.state.uses_folder, files=files)
            if lent:
                self._borrower = asker
                self._selector.register(asker.socket, selectors.EVENT_READ, self._take_back)
                return
        asker.close()

    def _take_back(self) -> None:
        if self._borrower is None:
            return
        with contextlib.suppress(EOFError):
            if (message := self._borrower.receive(0)) is None:
                return
            progress, ending, failure, self._peak_gpu_bytes = message[1:]
            self._session.progress = codec.structure(Progress, progress)
            self._session.ending = ending and codec.structure(End, ending)
            self._failure = failure and codec.structure(End, failure)
        self._selector.unregister(self._borrower.socket)
        self._borrower.close()
        self._borrower = None

    def _hurry(self, process: subprocess.Popen[bytes]) -> None:
        """End a program that goes on after its trial has ended."""
        session = self._session
        if self._job.patterns and isinstance(session, Leader) and not session.ending:
            session.listen()
            if session.halt and session.halt.outcome is Outcome.CANCELLED:
                session.ending = session.halt
        if not session.ending:
            return
        now = time.monotonic()
        if self._told_at is None:
            # One that completed may be writing its last files. One that was read from knows of no end.
            polite = session.ending.outcome is Outcome.COMPLETED or not self._job.patterns
            self._told_at = now if polite else now - _LEAVING_S
        if now - self._told_at >= 2 * _LEAVING_S:
            process.kill()
        elif now - self._told_at >= _LEAVING_S and not self._terminated:
            self._terminated = True
            process.send_signal(signal.SIGTERM)

    def _judge(self, code: int) -> End:
        session = self._session
        if session.ending:
            return session.ending
        if self._signals and not session.over:
            time.sleep(0.02)  # where every process is signalled in turn, the program may have been first
            if self._signals.terminated() or code == -signal.SIGTERM:
                return TERMINATED
        if code == 0:
            if isinstance(session, Leader):
                session.expected.note(session.progress.last)
            return session.conclude()
        if self._failure:
            return self._failure
        errors = self._errors.decode(errors="replace")
        last = next((line.strip() for line in reversed(errors.splitlines()) if line.strip()), "")
        outcome = (
            Outcome.OUT_OF_MEMORY
            if says_out_of_memory(errors)
            else Outcome.ERROR
            if code > 0
            else Outcome.CRASHED
        )
        return End(outcome, f"the command {describe_exit(code)}" + (f": {last[:300]}" if last else ""))
