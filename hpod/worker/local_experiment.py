"""An experiment as one supervisor knows it."""

from __future__ import annotations

from dataclasses import dataclass

from hpod.model.experiment import Experiment
from hpod.model.messages import Joined
from hpod.worker.claims import Claims
from hpod.worker.eligibility import Eligibility
from hpod.worker.local_revision import LocalRevision
from hpod.worker.workload import Workload


@dataclass
class LocalExperiment:
    record: Experiment
    revisions: dict[int, LocalRevision]  # those that its work has named
    claims: Claims
    workload: Workload
    eligibility: Eligibility
    joined: Joined | None = None  # the join that is in force
    driver_is_silent: bool = False
    starts_over: bool = False  # one of its trials has ignored its checkpoint

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def revision(self) -> LocalRevision:
        """The newest."""
        return self.revisions[max(self.revisions)]
