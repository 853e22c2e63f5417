"""The workers of `--slurm`, from the launcher's start to the end of its last job."""

from __future__ import annotations

import contextlib
import fcntl
import math
import time
from collections.abc import Callable, Collection

from hpod.model.errors import BrokerAwayError, HpodError
from hpod.model.fleet import LauncherStatus, SupervisorStatus
from hpod.model.units import count
from hpod.slurm import commands, job_spec
from hpod.slurm.access import Access
from hpod.slurm.commands import SlurmError
from hpod.slurm.job_spec import JobSpec
from hpod.slurm.launcher import Launcher
from hpod.slurm.queue_news import QueueNews
from hpod.store.home import Home
from hpod.store.store import Store
from hpod.worker.options import WorkerOptions

_PERIOD_S = 1.0
_PATIENCE_S = 5.0
_NOTE_LASTS_S = 20.0


class SlurmWorkers:
    def __init__(self, options: str, max_jobs: int, broker: str | None, say: Callable[[str], None]) -> None:
        """It opens the broker to the compute nodes. No job is submitted before `serve`."""
        self._options = job_spec.parse_options(options)
        commands.require()
        self._max_jobs = max_jobs
        self._say = say
        self._access = Access(broker)
        self._access.open(say)
        self._stack = contextlib.ExitStack()
        self._store = self._stack.enter_context(Store.at(self._access.locate, _PATIENCE_S))
        self._serving: tuple[JobSpec, Launcher] | None = None
        self._cancelled: set[str] | None = None
        self._leaving: list[SupervisorStatus] = []
        self._ran_at = -math.inf
        self._news = QueueNews()

    def serve(self, options: WorkerOptions) -> None:
        self._store.settings()
        spec = JobSpec(self._options, options, self._access.broker_identity())
        self._exclude_twins(spec.name)
        logs = job_spec.make_log_folder()

        def script() -> str:
            return spec.script(self._access.variables(spec.name))

        launcher = Launcher(self._store, spec, self._max_jobs, script, self._say)
        self._serving = (spec, launcher)
        self._say(
            f"Up to {count(self._max_jobs, 'Slurm job')} named {spec.name} will run, with logs in {logs}"
        )
        if launcher.jobs:
            self._say(f"Took over {count(len(launcher.jobs), 'job')} of that name.")

    def keep_going(self) -> None:
        """To be called every second, or more often."""
        now = time.monotonic()
        if self._serving is None or now - self._ran_at < _PERIOD_S:
            return
        self._ran_at = now
        spec, launcher = self._serving
        # Without the broker the demand is unknown, so the jobs are left as they are.
        with contextlib.suppress(BrokerAwayError):
            launcher.run_once(now)
            if line := self._news.hear(launcher.jobs.values()):
                self._say(line)
            self._publish(spec, _NOTE_LASTS_S)

    def ran(self, host: str, pid: int) -> bool:
        return any((each.host, each.pid) == (host, pid) for each in self._leaving)

    def speak_for_all(self, fleet: Collection[SupervisorStatus]) -> bool:
        """Jobs that are still pending would get the same kind of node."""
        jobs = self._serving[1].jobs if self._serving else {}
        return any(each.slurm_job in jobs for each in fleet)

    def release(self) -> None:
        """Cancel the jobs, without waiting."""
        if self._serving and self._cancelled is None:
            self._cancelled = set()
            spec, launcher = self._serving
            try:
                self._cancelled = launcher.cancel_all()
            except SlurmError as error:
                self._say(f"warning: The jobs named {spec.name} could not be cancelled: {error}")

    def dismiss(self) -> None:
        """Running trials save and are handed back, unless a Ctrl-C cuts that short."""
        if self._serving is None:
            return self._stack.close()
        spec, _ = self._serving
        with self._stack, contextlib.suppress(BrokerAwayError):
            try:
                self.release()
                self._await_workers()
            finally:
                self._serving = None
                self._forget(spec)

    def _await_workers(self) -> None:
        """Slurm kills those that take too long, and then their leases run out."""
        while True:
            fleet = self._store.leases.supervisors().values()
            self._leaving = [each for each in fleet if each.slurm_job in (self._cancelled or ())]
            if not self._leaving:
                return
            time.sleep(0.2)

    def _forget(self, spec: JobSpec) -> None:
        try:
            self._access.revoke(self._store, spec.name)
            self._publish(spec, -1)
        except HpodError as error:
            self._say(f"warning: The jobs' invite may still be valid: see `hpod broker status`. {error}")

    def _publish(self, spec: JobSpec, seconds: float) -> None:
        note = f"it has no worker yet; {self._news.summary}"
        status = LauncherStatus(spec.worker.pool, spec.worker.experiment, note)
        self._store.leases.renew_launcher(spec.name, status, seconds)

    def _exclude_twins(self, name: str) -> None:
        """Two launchers with the same jobs would each cancel the other's."""
        folder = Home.from_environment().path
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (folder / "slurm").mkdir(exist_ok=True)
        lock = self._stack.enter_context((folder / "slurm" / name).open("ab"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HpodError(
                f"Another hpod with these options already looks after the Slurm jobs named {name}. End that "
                "one first, with `kill -HUP` if its jobs are to stay."
            ) from None
        except OSError:  # some network file systems have no locks
            pass
