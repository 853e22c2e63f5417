"""`--debug`: trials run one by one in the calling thread, and the supervisor in another."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import os
import queue
import socket
import sys
from collections.abc import Callable, Hashable, Iterator

from hpod.model.states import Outcome
from hpod.runtime import entry, protocol, running, workspace
from hpod.runtime.attempt_end import AttemptEnd
from hpod.runtime.channel import Channel, TrialChannel
from hpod.store.home import locator
from hpod.store.store import Store
from hpod.worker import variables
from hpod.worker.launcher import Processes, Recipe
from hpod.worker.options import WorkerOptions
from hpod.worker.scratch import Scratch
from hpod.worker.supervisor import Supervisor

_INTERRUPTED = AttemptEnd(Outcome.PREEMPTED, "it was interrupted")


class _InlineLauncher:
    isolates = False

    def __init__(self) -> None:
        self.calls: queue.SimpleQueue[tuple[Recipe, TrialChannel]] = queue.SimpleQueue()

    def warm(self, recipe: Recipe) -> None:
        pass

    def fork_ahead(self, recipe: Recipe, within_s: float) -> None:
        pass

    async def start(self, recipe: Recipe, ranks: int, reuse: Hashable | None) -> Processes:
        ours, theirs = socket.socketpair()
        processes = Processes(pids=[os.getpid()])
        processes.connect(0, ours)
        self.calls.put((recipe, Channel(theirs, protocol.TRIAL)))
        return processes

    def release(self, processes: Processes, reuse: Hashable | None) -> None:
        processes.links[0].close()

    def trim(self, wanted: bool) -> None:
        pass

    async def close(self) -> None:
        pass


def serve_inline(options: WorkerOptions, done: Callable[[], bool]) -> None:
    """Until `done()`. A KeyboardInterrupt hands the running trial back, and is raised again."""
    options = dataclasses.replace(options, workers=1)
    launcher = _InlineLauncher()
    loop = asyncio.new_event_loop()
    with (
        Store.at(locator(options.broker)) as store,
        Scratch(os.environ) as scratch,
        contextlib.closing(loop),
        concurrent.futures.ThreadPoolExecutor(1) as thread,
    ):
        supervisor = Supervisor(store, options, options.layout(), scratch, launcher)
        serving = thread.submit(loop.run_until_complete, supervisor.run())

        def drain() -> None:
            loop.call_soon_threadsafe(supervisor.drain)

        try:
            while not serving.done() and not done():
                with contextlib.suppress(queue.Empty):
                    _run(*launcher.calls.get(timeout=0.1), drain)
        finally:
            drain()
            while not serving.done():  # an attempt may have been handed over in the meantime
                with contextlib.suppress(queue.Empty, OSError):
                    launcher.calls.get(timeout=0.05)[1].send(protocol.Finished(_INTERRUPTED, (0, 0)))
        serving.result()


def _run(recipe: Recipe, channel: TrialChannel, drain: Callable[[], None]) -> None:
    with contextlib.closing(channel), contextlib.suppress(EOFError, ConnectionError):
        end = _INTERRUPTED
        try:
            order = channel.receive()
            assert isinstance(order, protocol.Run)
            job = order.job
            for descriptor in channel.take_files(2):  # the output stays on the terminal
                os.close(descriptor)
            if job.ranks is None:
                workspace.lay_out(job.code, job.links, job.work)
            with _put_back_afterwards(job.folder):
                for name in list(filter(variables.misleads, os.environ)):
                    del os.environ[name]
                os.environ.update(recipe.env)
                end = running.attempt(job, channel, None)
        except KeyboardInterrupt:
            drain()
            raise
        finally:
            with contextlib.suppress(ConnectionError):
                channel.send(protocol.Finished(end, (0, 0)))


@contextlib.contextmanager
def _put_back_afterwards(folder: str) -> Iterator[None]:
    directory = os.getcwd()
    environ = dict(os.environ)
    path = list(sys.path)
    arguments = sys.argv
    main = sys.modules["__main__"]
    entry.in_script = True
    try:
        yield
    finally:
        entry.in_script = False
        sys.modules["__main__"] = main
        os.chdir(directory)
        os.environ.clear()
        os.environ.update(environ)
        sys.path[:] = path
        sys.argv = arguments
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__spec__", None)
            places = [
                getattr(spec, "origin", None),
                *(getattr(spec, "submodule_search_locations", None) or ()),
            ]
            if any(str(each).startswith(folder) for each in places):
                del sys.modules[name]
