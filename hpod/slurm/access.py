"""How jobs on compute nodes reach the broker."""

from __future__ import annotations

import secrets
from collections.abc import Callable

from hpod.broker import control, invites
from hpod.model.errors import InputError
from hpod.store.home import locator
from hpod.store.store import Store


class Access:
    def __init__(self, broker: str | None) -> None:
        self.locate = locator(broker)
        self._home = invites.inviting_home(broker)
        self._invite: tuple[tuple[str, int], str] | None = None  # with the host and port that it names

    def open(self, say: Callable[[str], None]) -> None:
        """Have this machine's broker run and listen for other machines, unless that would disturb it."""
        home = self._home
        if home is None or home.other_owner():
            return
        control.start(home, on_demand=True)
        if home.advertised() or home.address().uri:
            return
        status = control.status(home)
        if not status.on_demand or status.invites:
            raise InputError(
                "Compute nodes cannot reach the broker, which listens only on this machine. Run "
                "`hpod broker stop` and `hpod broker start --host 0.0.0.0`, and then this command again. "
                "Experiments carry on, and invites must be made anew."
            )
        control.stop(home)
        control.start(home, host="0.0.0.0", on_demand=True)
        say(
            f"For the compute nodes, the broker listens at {home.advertised()}:{home.address().port} from "
            "now on, with TLS and passwords."
        )

    def broker_identity(self) -> str:
        """A broker's certificate authority outlasts a change of its port or machine."""
        address = self.locate()
        return address.authority or address.uri or str(address)

    def variables(self, name: str) -> dict[str, str]:
        """The environment of a job. An invite that has to be made gets a name that begins with `name`."""
        address = self.locate()
        home = self._home
        if home is None or address.uri:
            return {"HPOD_BROKER": address.uri or address.invite()}
        if home.other_owner():  # it may be a job itself, and move from node to node
            return {"HPOD_BROKER": "", "HPOD_HOME": str(home.path)}
        place = (home.advertised() or address.host, address.port)
        if self._invite is None or self._invite[0] != place:
            _, made = invites.invite(home, "worker", f"{name}-{secrets.token_hex(3)}", None)
            self._invite = (place, made.invite())
        return {"HPOD_BROKER": self._invite[1]}

    def revoke(self, store: Store, name: str) -> None:
        """Also the invites of earlier launchers, whose jobs this one has taken over."""
        if self._home and not self.locate().uri:
            invites.revoke_prefixed(store, f"{name}-")
