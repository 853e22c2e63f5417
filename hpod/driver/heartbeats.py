"""Finding the supervisors that have died, which post no leave of their own."""

from __future__ import annotations

import math

from hpod.driver.observing import Ticket
from hpod.engine.state import State
from hpod.model.messages import Left
from hpod.store.store import Store
from hpod.store.work import work_id

_GAP_SHARE = 0.4
_SWEPT_PER_S = 100  # a long queue is searched less often for the claims of the dead


class HeartbeatMonitor:
    def __init__(self, store: Store, experiment: str, lease_s: float) -> None:
        self._store = store
        self._experiment = experiment
        self._lease_s = lease_s
        self._contact = self._contact_since = self._swept = -math.inf  # on the database's clock
        self._failure = -math.inf

    def look(self, state: State) -> dict[Ticket, str]:
        """Post a leave for each dead member. Returns the open tickets of the dead, with their holders."""
        now = self._store.leases.now()
        failure = self._store.connection.last_failure
        if failure != self._failure or not 0 <= now - self._contact <= _GAP_SHARE * self._lease_s:
            self._contact_since = now
        self._contact = now
        self._failure = failure
        holders = self._holders(state, now)
        supervisors = {*state.members, *holders.values()}
        if not supervisors:
            return {}
        # After an outage everyone looks dead, until they have had a lease in which to renew.
        if now - self._contact_since >= self._lease_s:
            self._store.leases.declare_dead(supervisors, expired_by=now)
        dead = self._store.leases.dead_among(supervisors)
        for supervisor in sorted(dead & state.members.keys()):
            left = Left(state.members[supervisor].number, lost=True)
            self._store.queues.post_leave(self._experiment, supervisor, left)
        return {ticket: holder for ticket, holder in holders.items() if holder in dead}

    def _holders(self, state: State, now: float) -> dict[Ticket, str]:
        holders = {}
        unstarted = {}
        for trial in (state.trials[number] for number in state.open):
            assert trial.work is not None
            ticket = (trial.number, trial.work.ticket)
            if attempt := state.running_attempt(trial):
                holders[ticket] = attempt.supervisor
            else:
                unstarted[work_id(self._experiment, trial.work)] = ticket
        if 0 <= now - self._swept < len(unstarted) // _SWEPT_PER_S:
            return holders
        self._swept = now
        return holders | {
            unstarted[each]: owner for each, owner in self._store.work.owners(unstarted).items()
        }
