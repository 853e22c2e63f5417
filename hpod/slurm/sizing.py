"""How many jobs the experiments can use."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from hpod.model.fleet import SupervisorStatus
from hpod.model.states import ExperimentState
from hpod.store.store import Store
from hpod.worker.options import WorkerOptions

_MOST_REFUSALS = 3
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Demand:
    experiment: str  # its id
    name: str
    revision: int
    trials: int


def read_demand(store: Store, options: WorkerOptions) -> list[Demand]:
    """Of the experiments that such a worker serves. One without a driver could not use a worker."""
    found = []
    for record in store.experiments.needing_driver():
        is_served = record.pool == options.pool and options.experiment in (None, record.name)
        driver = store.leases.driver(record.id) if is_served else None
        if driver and driver.live and record.state is ExperimentState.RUNNING:
            found.append(Demand(record.id, record.name, record.revision, driver.demand))
    return found


class Sizing:
    """It learns from the jobs' workers how many trials of each experiment a job holds."""

    def __init__(self, first_guess: int) -> None:
        self._first_guess = first_guess
        self._capacity: dict[str, float] = {}
        # Why jobs that came and went took no trial, by experiment and revision.
        self._refusals: dict[tuple[str, int], list[str]] = defaultdict(list)

    def jobs_wanted(
        self,
        demands: Collection[Demand],
        own: Collection[SupervisorStatus],
        others: Collection[SupervisorStatus],
    ) -> int:
        jobs = 0.0
        for demand in demands:
            experiment = demand.experiment
            if offers := [len(each.workers[experiment]) for each in own if each.workers.get(experiment)]:
                self._capacity[experiment] = sum(offers) / len(offers)
                self._refusals.pop((experiment, demand.revision), None)
            if self.why_given_up(demand) is None:
                elsewhere = sum(each.running.get(experiment, 0) for each in others)
                jobs += max(0, demand.trials - elsewhere) / self._capacity.get(experiment, self._first_guess)
        return math.ceil(jobs - _ROUNDING)

    def note_departure(self, demands: Collection[Demand], last: SupervisorStatus) -> None:
        """A job has ended, and this is what its worker said last."""
        for demand in demands:
            if reason := _why_unfit(last, demand.experiment):
                self._refusals[demand.experiment, demand.revision].append(reason)

    def why_given_up(self, demand: Demand) -> str | None:
        reasons = self._refusals.get((demand.experiment, demand.revision), [])
        return reasons[-1] if len(reasons) >= _MOST_REFUSALS else None


def _why_unfit(status: SupervisorStatus, experiment: str) -> str | None:
    """One that is merely full refuses too, but has workers."""
    return None if status.workers.get(experiment) else status.refusals.get(experiment)


def idle_among(workers: Mapping[str, SupervisorStatus]) -> list[str]:
    return [job for job, each in workers.items() if not any(each.running.values()) and not each.transfers]
