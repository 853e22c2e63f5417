"""The workers of `--ssh`. A thread of the launcher keeps the links, while the caller goes on."""

from __future__ import annotations

import asyncio
import dataclasses
import re
import shutil
import signal
import threading
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from hpod.model.errors import HpodError, InputError
from hpod.ssh import parcels
from hpod.ssh.access import Access
from hpod.ssh.host import Host, Shared
from hpod.ssh.notes import Orders, Station, Wish

if TYPE_CHECKING:
    from hpod.model.fleet import SupervisorStatus
    from hpod.worker.options import WorkerOptions

_TICK_S = 0.02
_ABORT_S = 10.0


def parse_hosts(text: str) -> list[str]:
    names = [each.strip() for each in text.split(",")]
    for name in names:
        if not re.fullmatch(r"[\w\[][\w.@:/%+\[\]-]*", name):
            raise InputError(
                f"--ssh takes what you would give to ssh, with commas between, such as gpu1,me@gpu2. Got "
                f"{name!r}. Put options, such as a port or a jump host, in ~/.ssh/config."
            )
        if names.count(name) > 1:
            raise InputError(f"--ssh names {name} twice. One worker uses all of a machine.")
    return names


class SshWorkers:
    def __init__(self, hosts: str, broker: str | None, say: Callable[[str], None]) -> None:
        """Nothing starts before `serve`. `say` gets lines for the user, from any thread."""
        self._names = parse_hosts(hosts)
        if shutil.which("ssh") is None:
            raise HpodError("--ssh needs OpenSSH's `ssh` on the PATH.")
        self._access = Access(broker)
        self._say = say
        self._hosts: list[Host] = []
        self._shared: Shared | None = None
        self._wish = Wish.SERVE
        self._abandoned = False
        self._reported: set[str] = set()
        self._over = threading.Event()

    @property
    def stations(self) -> dict[str, Station]:
        """By host, for those that have had a worker."""
        return {each.name: each.station for each in self._hosts if each.station}

    @property
    def have_all_answered(self) -> bool:
        return all(each.station or each.done for each in self._hosts)

    @property
    def failed(self) -> list[str]:
        return [each.name for each in self._hosts if each.done and each.error]

    def serve(self, options: WorkerOptions, dry_run: bool = False) -> None:
        """Returns when ssh has no more to ask, and one host is set up. A dry run starts no worker."""
        fields = dataclasses.asdict(dataclasses.replace(options, broker=None))
        orders = Orders(Wish.SERVE, fields)
        if not dry_run:
            orphans = self._access.revoke_orphans()
            orders = dataclasses.replace(orders, invite=self._access.grant(), orphans=orphans)
        shared = Shared(orders, self._access.dial, self._say, parcels.code(), self._requirements(options))
        threading.Thread(target=self._run, args=[shared], name="ssh", daemon=True).start()
        self._shared = shared
        self._await(lambda: bool(self._hosts) and all(each.greeted for each in self._hosts))
        self._await(lambda: bool(self.stations))

    def is_serving(self) -> bool:
        """Raises if every host has failed. While ssh may be asking the user, it leaves them the terminal."""
        shared = self._shared
        assert shared
        if asking := shared.asking:
            self._await(lambda: shared.asking is not asking)
        is_over = self._over.is_set()
        if len(self.failed) == len(self._names):
            unsaid = [f"{each.name}: {each.error}" for each in self._hosts if each.name not in self._reported]
            self._reported.update(self._names)
            raise HpodError("\n".join(unsaid))
        self._report_failures()
        return not is_over

    def keep_going(self) -> None:
        if not self.is_serving():
            raise HpodError(
                "The workers on the other machines were stopped. The same command starts them again."
            )

    def ran(self, host: str, pid: int) -> bool:
        return any((each.host, each.pid) == (host, pid) for each in self.stations.values())

    def speak_for_all(self, fleet: Collection[SupervisorStatus]) -> bool:
        heard = {(each.host, each.pid) for each in fleet}
        stations = [each.station for each in self._hosts if not each.done]
        return all(each and (each.host, each.pid) in heard for each in stations)

    def release(self) -> None:
        """Tell them to go, without waiting."""
        self._wish = max(self._wish, Wish.DRAIN)

    def dismiss(self) -> None:
        """Running trials save and are handed back, unless a Ctrl-C cuts that short."""
        try:
            self.release()
            self._await()
        except KeyboardInterrupt:
            self._wish = Wish.ABORT
            deadline = time.monotonic() + _ABORT_S
            self._await(lambda: time.monotonic() > deadline)
            raise
        finally:
            self._abandoned = True
            self._await()
            self._report_failures()
            try:
                self._access.revoke()
            except HpodError as error:
                self._say(f"warning: The invite is not revoked until --ssh is next used. {error}")

    def _requirements(self, options: WorkerOptions) -> tuple[str, ...]:
        settings = self._access.settings(options.experiment) if options.experiment else None
        if settings and not (settings.get("python") or settings.get("requirements")):
            return parcels.WORKER
        return parcels.WORKER + parcels.ENVIRONMENTS

    def _report_failures(self) -> None:
        for host in self._hosts:
            if host.done and host.error and host.name not in self._reported:
                self._reported.add(host.name)
                self._say(f"warning: {host.name}: {host.error}")

    def _await(self, condition: Callable[[], bool] = lambda: False) -> None:
        """Or the end of the thread."""
        while self._shared and not condition() and not self._over.wait(_TICK_S):
            pass

    def _run(self, shared: Shared) -> None:
        # ssh inherits this. It shares the terminal, for its questions, but has to outlast a Ctrl-C.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
        try:
            asyncio.run(self._keep(shared))
        finally:
            self._over.set()

    async def _keep(self, shared: Shared) -> None:
        token = self._access.token
        self._hosts = [Host(name, f"{token}-{index}", shared) for index, name in enumerate(self._names)]
        while not (self._abandoned or all(each.done for each in self._hosts)):
            await asyncio.sleep(_TICK_S)
            if shared.orders.wish != self._wish:
                shared.orders = dataclasses.replace(shared.orders, wish=self._wish)
                for host in self._hosts:
                    host.pass_on_orders()
        await asyncio.gather(*(each.abandon() for each in self._hosts))
