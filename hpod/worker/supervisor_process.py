"""A supervisor as a whole process, with the signals that end it."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import logging
import os
import resource
import signal

from hpod.devices.layout import Layout
from hpod.model.units import format_duration
from hpod.store.home import locator
from hpod.store.store import Store
from hpod.worker.launcher import ForkLauncher
from hpod.worker.notice import slurm_notice, training_time
from hpod.worker.options import WorkerOptions
from hpod.worker.scratch import Scratch
from hpod.worker.supervisor import Supervisor

log = logging.getLogger(__name__)


def serve(options: WorkerOptions, layout: Layout, lifeline: int | None = None) -> int:
    """Until a signal, the idle limit or the end of `lifeline`. Returns the exit code."""
    with contextlib.suppress(ValueError, OSError):  # each running trial takes a few descriptors
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16384)), hard))
    gc.set_threshold(20_000)  # attempts are freed by counting, and a collection holds up every worker
    with Store.at(locator(options.broker)) as store, Scratch(os.environ) as scratch:
        supervisor = Supervisor(store, options, layout, scratch, ForkLauncher(scratch))
        slurm_job = os.environ.get("SLURM_JOB_ID") if options.notice_s is None else None
        return asyncio.run(_serve(supervisor, lifeline, slurm_job))


async def _serve(supervisor: Supervisor, lifeline: int | None, slurm_job: str | None) -> int:
    loop = asyncio.get_running_loop()
    interrupts = 0

    def interrupt() -> None:
        nonlocal interrupts
        interrupts += 1
        if interrupts == 1:
            log.info("Saving and handing back the trials. Press Ctrl-C again to stop at once.")
            supervisor.drain()
        else:
            supervisor.abort()

    def terminate() -> None:
        supervisor.drain()
        if slurm_job:
            loop.run_in_executor(None, slurm_notice, slurm_job).add_done_callback(heed_slurm)

    def heed_slurm(answer: asyncio.Future[float | None]) -> None:
        if (notice_s := answer.result()) is not None:
            log.info("Slurm's notice leaves trials %s to save.", format_duration(training_time(notice_s)))
            supervisor.set_notice(notice_s)

    def cut_off(descriptor: int) -> None:
        loop.remove_reader(descriptor)
        supervisor.drain()

    # Slurm sends SIGTERM twice, so a second one asks for nothing more than the first.
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(number, terminate)
    loop.add_signal_handler(signal.SIGINT, interrupt)
    loop.add_signal_handler(signal.SIGQUIT, supervisor.abort)
    if lifeline is not None:
        loop.add_reader(lifeline, cut_off, lifeline)
    await supervisor.run()
    return 130 if interrupts else 0
