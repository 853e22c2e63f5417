"""`hpod worker` with trials that sleep in a timer instead of a process. It is started by benchmarks/scale.py.

Claims, results, leases and fair sharing are the supervisor's own. Only the forks are left out, which a real
fleet spreads over its machines.
"""

import asyncio
import time

from hpod.cli.main import main
from hpod.model import codec
from hpod.model.messages import Reported
from hpod.model.states import Outcome
from hpod.runtime import protocol
from hpod.runtime.attempt_end import AttemptEnd
from hpod.worker import supervisor_process
from hpod.worker.launcher import ForkLauncher, Processes


class Sleeper:
    """Stands in for the link to a trial's process."""

    def __init__(self):
        self.processes = Processes([self], [0], signal=lambda number: self._end(Outcome.PREEMPTED))

    def send(self, message, files=()):
        if isinstance(message, protocol.Run):
            config = message.job.config
            asyncio.get_running_loop().call_later(config["seconds"], self._wake, config["x"])

    def offer(self, message):
        pass

    def _wake(self, loss):
        report = Reported(time.time(), 1, 1, {"loss": loss}, True, True)
        self.processes.heard(0, protocol.Report(codec.pack(report), None))
        self._end(Outcome.COMPLETED)

    def _end(self, outcome):
        self.processes.alive = False
        self.processes.heard(0, protocol.Finished(AttemptEnd(outcome), None))
        self.processes.heard(0, protocol.Exited(0, 0, 0.0, 0, False))


class SleepLauncher(ForkLauncher):
    def warm(self, recipe):
        pass

    async def start(self, recipe, ranks, reuse):
        return Sleeper().processes

    def release(self, processes, reuse):
        processes.heard = lambda rank, message: None


if __name__ == "__main__":
    supervisor_process.ForkLauncher = SleepLauncher
    main()
