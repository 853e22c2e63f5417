"""The plug-in threads of one engine, as the loop deals with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpod.driver.plugin_threads import DEAF, OVERDUE_S, PluginThread
from hpod.engine.inputs import Inputs
from hpod.model.experiment import Round, Standing
from hpod.model.units import format_duration

#: How long a driver stays after the end, for a plug-in that the end did not wait for.
STRAGGLING_S = 600.0


class ThreadGroup:
    def __init__(self, threads: Sequence[PluginThread[Any]] = ()) -> None:
        self.threads = threads
        #: No plug-in will need the events of the rounds up to this one again.
        self.heard = -1
        self._stragglers: set[str] = set()

    def tell(self, round: Round) -> None:
        for thread in self.threads:
            thread.tell(round)

    def stop(self) -> None:
        for thread in self.threads:
            thread.stop()

    def notes(self) -> list[str]:
        return [each.stopwatch.note() for each in self.threads]

    def collect(self, inputs: Inputs, standing: Standing) -> None:
        """Add to `inputs` what the threads have delivered."""
        heard = []
        followed = []
        waits = False
        for thread in self.threads:
            thread.awaited = standing.closing is not None or not standing.needs_driver
            outbox = thread.take()
            inputs.proposals += outbox.proposals
            inputs.warnings += outbox.warnings
            inputs.memories |= outbox.memories
            waits |= outbox.waits
            heard.append(-1 if outbox.heard == DEAF else outbox.heard)
            overdue = thread.stopwatch.overdue() if standing.closing is not None else None
            followed.append(DEAF if overdue else outbox.heard)
            if overdue and overdue not in self._stragglers:
                self._stragglers.add(overdue)
                inputs.warnings.append(_gave_up_on(overdue))
        self.heard = min(heard, default=-1)
        inputs.followed = min(followed, default=DEAF)
        inputs.searcher_waits = waits

    def is_straggling(self, round: int) -> bool:
        return bool(self._stragglers) and self.heard < round


def _gave_up_on(plugin: str) -> str:
    return (
        f"The experiment ended without the {plugin}, which had been in one call for "
        f"{format_duration(OVERDUE_S)}. It has {format_duration(STRAGGLING_S)} more to hear the rest, if the "
        "broker runs that long. Give whatever it waits for a timeout."
    )
