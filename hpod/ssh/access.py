"""The invite that other machines get for as long as a launcher runs."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import secrets
import socket
import zlib
from typing import Any

from hpod.broker import invites
from hpod.broker.process import Process
from hpod.model.errors import HpodError, InputError
from hpod.ssh.link import Streams
from hpod.store import admin
from hpod.store.address import Address
from hpod.store.home import locator
from hpod.store.revisions import TooNewError
from hpod.store.store import Store

_DIAL_S = 10.0


class Access:
    def __init__(self, broker: str | None) -> None:
        """Raises if the broker is not one to which a worker's invite can be had."""
        self.token = secrets.token_hex(8)
        self._locate = locator(broker)
        self._home = invites.inviting_home(broker)
        # An invite's name holds its launcher's pid, which means nothing on another machine.
        is_guest = self._home is not None and self._home.other_owner() is not None
        self._prefix = f"ssh-{zlib.crc32(socket.gethostname().encode()):08x}-" if is_guest else "ssh-"
        self._name: str | None = None
        if self._home is None:
            self._check_named()

    def grant(self) -> Address:
        address = self._managed()
        if self._home is None:
            return address
        self._name = f"{self._prefix}{_signature(os.getpid())}-{self.token}"
        return invites.invite(self._home, "worker", self._name, None)[1]

    def revoke(self) -> None:
        name = self._name
        self._name = None
        if self._home and name:
            with contextlib.suppress(InputError):  # the user has revoked it
                invites.revoke(self._home, name)

    def revoke_orphans(self) -> tuple[str, ...]:
        """The invites of this machine's launchers that were killed. Returns their tokens."""
        if self._home is None:
            return ()
        self._managed()
        with Store.at(self._locate) as store:
            orphans = invites.revoke_prefixed(store, self._prefix, _is_orphan)
        return tuple(each.rpartition("-")[2] for each in orphans)

    def settings(self, name: str) -> dict[str, Any] | None:
        """Those of the experiment, as they are stored. None if there are none that this machine could run."""
        with Store.at(self._locate) as store, contextlib.suppress(TooNewError):
            if record := store.experiments.by_name(name):
                return store.revisions.to_run(record.id, record.revision).settings
        return None

    async def dial(self) -> Streams:
        try:
            address = self._locate()  # afresh, since a restarted broker may have another port
            return await asyncio.wait_for(asyncio.open_connection(address.host, address.port), _DIAL_S)
        except (HpodError, asyncio.TimeoutError) as error:
            raise ConnectionError from error

    def _managed(self) -> Address:
        address = self._locate()
        if address.uri:
            raise InputError(
                "--ssh needs a broker whose MongoDB hpod runs, to make an invite and a tunnel for it. With "
                "your own MongoDB, start `hpod worker --broker FILE` on each machine."
            )
        return address

    def _check_named(self) -> None:
        self._managed()
        with Store.at(self._locate) as store:
            if admin.may_insert(store.connection, "experiments") or not admin.may_insert(
                store.connection, "result"
            ):
                raise InputError(
                    "--ssh gives other machines only a worker's invite, and only the broker's owner can make "
                    "one. Use `hpod submit` with your invite, and `hpod worker --ssh HOSTS --broker FILE` "
                    "with a worker's."
                )


def _signature(pid: int) -> str:
    """It changes when the process ends, even if it has not been reaped or another gets its id."""
    return f"{pid}.{zlib.crc32(repr(Process.of(pid).started).encode()):08x}"


def _is_orphan(name: str) -> bool:
    found = re.fullmatch(r"((\d{1,9})\.[0-9a-f]{8})-[0-9a-f]{16}", name)
    return found is not None and found[1] != _signature(int(found[2]))
