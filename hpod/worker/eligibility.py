"""Whether a supervisor takes an experiment's trials, and if not, why."""

from __future__ import annotations

from dataclasses import dataclass

from hpod.worker.disk_fault import DiskFault

_FIRST_RETRY_S = 30.0
_LONGEST_RETRY_S = 3600.0


@dataclass
class Eligibility:
    wanted: bool = True  # False once it no longer runs; it is left when its last attempt has ended
    unfit: str | None = None  # why this supervisor can take none of its trials
    refusal: str | None = None  # why not now
    preemption: str | None = None  # whom its trials wait for, or have stepped aside for
    building: bool = False  # its environment is not ready yet
    fault: DiskFault | None = None  # the last one, which makes it unfit until it has passed
    retry_s: float = 0.0  # it doubles with each fault in a row

    @property
    def takes_trials(self) -> bool:
        return self.wanted and not self.unfit and not self.building

    def note_fault(self, fault: DiskFault) -> None:
        if self.fault is None:
            self.retry_s = min(2 * self.retry_s or _FIRST_RETRY_S, _LONGEST_RETRY_S)
        self.fault = fault
        self.unfit = fault.reason

    def note_success(self) -> None:
        if self.fault is None:
            self.retry_s = 0.0

    def lasting_fault(self) -> DiskFault | None:
        """One that has passed is forgotten."""
        if self.fault and self.fault.has_passed(self.retry_s):
            self.fault = None
        return self.fault
