"""Hearing what a `command` experiment's program logs, through `startup.hpod_listen` in its Pythons."""

from __future__ import annotations

import collections
import contextlib
import functools
import json
import os
import select
import selectors
import socket
from collections.abc import Iterator, Mapping
from typing import Any

from hpod.model.names import flatten
from hpod.runtime import handover, listening, wandb_setup
from hpod.runtime.attempt_end import TrialEnded
from hpod.runtime.listening_rank import ListeningRank
from hpod.runtime.session import Session
from hpod.runtime.startup.hpod_listen import BRIEF_VARIABLE, GO, LEAVE
from hpod.spec.command import placeholders
from hpod.spec.places import is_within


class ProgramListener:
    def __init__(self, session: Session, selector: selectors.BaseSelector) -> None:
        self.values_read: dict[str, Any] = {}  # from wandb.config
        self._session = session
        self._job = job = session.job
        self._selector = selector
        self._address = os.path.join(job.folder, f"listen-{job.rank}")
        self._values = flatten(wandb_setup.sweep_config(job.config), ".")
        self._has_own_values = False
        self._partial: dict[socket.socket, bytes] = {}
        self._messages: collections.deque[tuple[socket.socket, dict[str, Any]]] = collections.deque()
        self._told_to_leave: set[socket.socket] = set()

    @property
    def has_step_waiting(self) -> bool:
        return any(message["waits"] for _, message in self._messages)

    @property
    def is_leaving(self) -> bool:
        """Whether a process that was told to leave is still there, perhaps to upload its run."""
        return not self._told_to_leave.isdisjoint(self._partial)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables to add to `env`, which is the program's."""
        path = f"{self._address}.json"
        with open(path, "w", encoding="utf-8") as file:
            json.dump(listening.brief(self._job, env) | {"address": self._address}, file)
        return listening.environment(self._job, env) | {BRIEF_VARIABLE: path}

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        with handover.offer(self._address) as server:
            self._selector.register(server, selectors.EVENT_READ, lambda: self._accept(server))
            try:
                yield
            finally:
                for connection in self._partial:
                    connection.close()
                listening.keep_models(self._job)

    def report(self, is_lent: bool) -> None:
        """`is_lent`: a process of the program speaks for the trial, so the others are not heard."""
        session = self._session
        while self._messages:
            connection, message = self._messages.popleft()
            if isinstance(session, ListeningRank) and not is_lent:
                with contextlib.suppress(TrialEnded):
                    session.hear(message)
            if not message["waits"]:
                continue
            # A program whose output is read is ended by a signal, once its files are whole.
            leaves = session.ending and not self._job.patterns
            if leaves:
                self._told_to_leave.add(connection)
            with contextlib.suppress(OSError):
                connection.sendall(LEAVE if leaves else GO)

    def drain(self) -> None:
        """Report all that has been sent so far."""
        for connection in list(self._partial):
            while connection in self._partial and select.select([connection], [], [], 0)[0]:
                self._read(connection)
        self.report(is_lent=False)

    def check_values_read(self, has_parsed: bool) -> None:
        """The program has ended. `has_parsed`: argparse has read some of the trial's values."""
        job = self._job
        if job.listen != "wandb" or job.rank or not job.config or self.values_read or has_parsed:
            return
        if self._has_own_values:
            self._session.warn(
                "The program gives W&B values of its own, and has read none of the trial's from "
                "wandb.config, so it may run the same in every trial. Read them from there, and never assign "
                "to that name."
            )
        elif all(each.startswith("trial.") for each in placeholders(job.command or ())):
            self._session.warn(
                "The command passes no parameters, and the program has read none from wandb.config, so it "
                "runs the same in every trial. Add {args} to the command, or read them from there."
            )

    def _accept(self, server: socket.socket) -> None:
        connection = server.accept()[0]
        self._partial[connection] = b""
        self._selector.register(connection, selectors.EVENT_READ, functools.partial(self._read, connection))

    def _read(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(1 << 16)
        except ConnectionError:
            data = b""
        *lines, self._partial[connection] = (self._partial[connection] + data).split(b"\n")
        for message in map(json.loads, lines):
            if "metrics" in message:
                self._messages.append((connection, message))
            elif "overruled" in message:
                self._has_own_values = True
            else:
                key = message["read"]
                self.values_read |= {
                    name: each for name, each in self._values.items() if is_within(name, key)
                }
        if not data:
            self._selector.unregister(connection)
            del self._partial[connection]
            connection.close()
