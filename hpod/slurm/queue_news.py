"""A launcher's jobs in one line, such as `Slurm jobs: 3 running, 13 pending (Priority, Resources)`."""

from __future__ import annotations

from collections.abc import Collection

from hpod.slurm.commands import Job


class QueueNews:
    def __init__(self) -> None:
        self.summary = "Slurm jobs: none"
        self._counts = (0, 0)
        self._reasons: set[str] = set()

    def hear(self, jobs: Collection[Job]) -> str | None:
        """The summary, if it is news. Reasons that come and go among waiting jobs are news only once."""
        pending = [each for each in jobs if each.is_pending]
        running = sum(not each.is_pending and each.state != "COMPLETING" for each in jobs)
        reasons = {each.reason for each in pending} - {"None"}
        parts = [f"{running} running"] if running else []
        if pending:
            parts.append(f"{len(pending)} pending" + (f" ({', '.join(sorted(reasons))})" if reasons else ""))
        self.summary = f"Slurm jobs: {', '.join(parts) or 'none'}"
        if (running, len(pending)) != self._counts:
            self._counts = (running, len(pending))
            self._reasons = set()
        elif reasons <= self._reasons:
            return None
        self._reasons |= reasons
        return self.summary
