"""The fork server: it imports heavy libraries once, runs no user code, and forks a keeper on request."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import select
import signal
import sys
import weakref

from hpod.runtime import descendants, keeper, process, protocol
from hpod.runtime.channel import Channel
from hpod.runtime.signals import Signals

# What each library would otherwise import lazily, in every trial again. None of it starts CUDA or OpenMP.
_PRELOADS = {
    "numpy": ("numpy", "numpy.random"),
    "scipy": ("scipy", "scipy.sparse", "scipy.stats"),
    "pickles": (
        "cloudpickle",
        "hpod.runtime.script",
        "hpod.runtime.script_directory",
        "hpod.runtime.script_steps",
    ),
    "pandas": ("pandas",),
    "sklearn": ("sklearn", "sklearn.datasets", "sklearn.metrics", "sklearn.model_selection"),
    # The first optimiser imports torch._dynamo, which is slow. No public module does just that.
    "torch": ("torch", "numpy.random", "torch._dynamo"),
}


def serve(channel: Channel[protocol.Ready, protocol.NewKeeper], libraries: list[str]) -> None:
    signals = Signals(signal.SIGTERM, signal.SIGCHLD)
    descendants.adopt_orphans()
    # Elsewhere, system libraries that these load do not survive a fork.
    for library in libraries if sys.platform == "linux" else ():
        for module in _PRELOADS.get(library, ()):
            with contextlib.suppress(Exception):  # a trial that needs it will meet the same error
                importlib.import_module(module)
    # These are the server's to clean up. Each trial would spend longer on torch's than on its own start.
    # weakref has no public list of them.
    for finalizer in list(getattr(weakref.finalize, "_registry", ())):
        finalizer.atexit = False
    process.warm_up()
    gc.freeze()
    keepers: set[int] = set()
    with contextlib.suppress(EOFError, ConnectionError):
        channel.send(protocol.Ready())
        while True:
            select.select([channel.socket.fileno(), signals.pipe], [], [])
            signals.forget()
            _bury(keepers)
            while channel.receive(0):
                (descriptor,) = channel.take_files(1)
                if (pid := os.fork()) == 0:
                    signals.close()
                    channel.close()
                    keeper.keep(Channel.of(descriptor, protocol.KEEPER))
                keepers.add(pid)
                os.close(descriptor)
    while keepers:  # they end when the supervisor does
        keepers.discard(os.wait()[0])
    descendants.end_children()


def _bury(keepers: set[int]) -> None:
    """What a killed keeper was watching over has become this process's own."""
    keepers -= {pid for pid in keepers if os.waitpid(pid, os.WNOHANG)[0]}
    descendants.end_children(spare=keepers)


if __name__ == "__main__":
    control = Channel.of(int(sys.argv[1]), protocol.SERVER)
    control.socket.set_inheritable(False)
    serve(control, sys.argv[2:])
    os._exit(0)
