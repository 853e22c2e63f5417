"""One experiment under faults, from its submission until nothing moves any more."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from hpod.client.client import Client
from hpod.model.errors import HpodError
from scripts.chaos_run.arena import Arena
from scripts.chaos_run.evidence import Evidence, collect, read_diary
from scripts.chaos_run.faults import Faults
from scripts.chaos_run.plans import Plan
from scripts.chaos_run.user import User

#: Then it must finish in peace: a further fault could free an experiment that is stuck, and so hide it.
_MOST_FAULTS = 60


class Ordeal:
    def __init__(self, arena: Arena, faults: Faults, plan: Plan, name: str) -> None:
        self._arena = arena
        self._faults = faults
        arena.await_broker()
        arena.diary.unlink(missing_ok=True)
        if arena.hpod("submit", plan.write(arena.folder / name), "--name", name).wait():
            raise SystemExit(f"The experiment could not be submitted; see {arena.folder / 'commands.log'}")
        self._experiment = Client(arena.store).experiment(name)
        self._user = User(self._experiment, plan)

    def run(self, most_faults: int, patience_s: float) -> Evidence:
        arena, faults, user = self._arena, self._faults, self._user
        until(lambda: self._has_ended() or arena.diary.exists(), 60)
        user.start()
        last_fault = faults.dealt.total() + min(most_faults, _MOST_FAULTS)
        while faults.dealt.total() < last_fault and not until(self._has_ended, faults.pause_s()):
            faults.deal()
        # By then the last fault has healed, and whatever it silenced has been replaced.
        user.orders.calm_since = time.time() + 5 * arena.lease_s
        if until(self._has_ended, patience_s):
            # A supervisor that is still frozen has its last word only now.
            faults.heal(everything=True)
            until(lambda: not self.processes_left(), 20)
            time.sleep(arena.lease_s / 2)
            until(self._has_come_to_rest, patience_s)
        user.leaves.set()
        faults.heal(everything=True)
        return collect(arena.store, self._experiment.name, read_diary(arena.diary), user.orders, arena.env)

    def processes_left(self) -> list[int]:
        starts = (each for each in read_diary(self._arena.diary) if "child" in each)
        return [pid for each in starts for pid in (each["pid"], each["child"]) if self._arena.own(pid)]

    def clear_away(self) -> None:
        """So that it does not disturb the next one."""
        self._experiment.cancel()
        until(lambda: not self.processes_left(), 20)

    def _has_ended(self) -> bool:
        self._arena.replenish()
        self._faults.heal()
        if self._user.is_alive():
            return False
        with contextlib.suppress(HpodError):
            return self._arena.glance.journal.standing(self._experiment.id)[1].state.ended
        return False

    def _has_come_to_rest(self) -> bool:
        glance = self._arena.glance
        with contextlib.suppress(HpodError):
            if self._has_ended() and self._experiment.id not in glance.queues.experiments_with_mail():
                return not glance.leases.driver(self._experiment.id).live
        return False


def until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
    return True
