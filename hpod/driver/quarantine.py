"""An experiment that kills its drivers is run without its plug-ins, so that it can still hear its user."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from hpod.engine.inputs import Inputs, PluginFault
from hpod.engine.state import State
from hpod.model.experiment import Memory
from hpod.model.messages import Message, Unreadable

_MEMORY = "quarantine"


class Quarantine:
    """It is in the journal, so it holds for every later driver, until a user resumes, updates or retries."""

    def __init__(self, crash: PluginFault | None) -> None:
        """`crash` is the host's verdict on this driver's predecessors."""
        self.holds = crash is not None
        self._crash = crash
        self._stored = False
        self._unbearable: dict[str, str] = {}

    def load(self, memories: Mapping[str, Memory], lift: bool) -> None:
        self._stored = _MEMORY in memories and bool(memories[_MEMORY].state)
        # The request that would lift it may be the very one that the predecessors died of.
        self.holds = self._crash is not None or (self._stored and not lift)

    def set_aside(self, message: Message, error: Exception) -> None:
        """A result that the engine cannot take. Its attempt counts as lost."""
        self._unbearable[message.id] = f"the driver raised {type(error).__name__}: {error}"

    def amend(self, inputs: Inputs, state: State) -> None:
        if self._crash:
            inputs.proposals.append(self._crash)
        if self._crash and state.machine.phase.is_over:  # too late for a pause
            inputs.warnings.append(f"The {self._crash.text}, so no plug-in has heard of the end.")
        if self.holds != self._stored:
            inputs.memories[_MEMORY] = Memory(state.round.number + 1, b"1" if self.holds else b"")
        for index, message in enumerate(inputs.messages if self._unbearable else ()):
            if why := self._unbearable.get(message.id):
                inputs.messages[index] = dataclasses.replace(message, body=Unreadable(why))
                inputs.abandoned.append((message.trial, message.ticket))

    def committed(self, with_requests: bool) -> None:
        """`with_requests`: the round held all the requests that were waiting."""
        self._stored = self.holds
        if with_requests:
            self._crash = None
