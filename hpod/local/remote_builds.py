"""Noticing that the other machines of `hpod run` cannot prepare the experiment's environment."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection

from hpod.model.errors import BrokerAwayError, HpodError
from hpod.model.fleet import SupervisorStatus

Fleet = Collection[SupervisorStatus]


class RemoteBuildError(HpodError):
    pass


class RemoteBuilds:
    """Only a failure at the start ends the command, as on one machine. Later ones are retried."""

    def __init__(
        self, experiment: str, fleet: Callable[[], Fleet], speak_for_all: Callable[[Fleet], bool]
    ) -> None:
        """`experiment` is its id, and `fleet` reads the supervisors that serve it."""
        self._experiment = experiment
        self._fleet = fleet
        self._speak_for_all = speak_for_all
        self._has_started = False
        self._had_failed = False

    def check(self) -> None:
        """To be called after each status that is shown."""
        if not self._has_started:
            with contextlib.suppress(BrokerAwayError):
                self._judge(self._fleet())

    def _judge(self, fleet: Fleet) -> None:
        self._has_started = any(each.workers.get(self._experiment) for each in fleet)
        all_failed = all(self._experiment in each.failed_builds for each in fleet)
        has_failed = bool(fleet) and all_failed and self._speak_for_all(fleet)
        # The status between two looks has shown uv's output.
        if has_failed and self._had_failed:
            reasons = {each.host: each.refusals[self._experiment].partition("\n")[0] for each in fleet}
            lines = [f"  on {host}, {reason}" for host, reason in sorted(reasons.items())]
            raise RemoteBuildError("\n".join(["No machine can run the experiment's code:", *lines]))
        self._had_failed = has_failed
