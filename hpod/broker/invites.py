"""Invites: one string that holds the broker's address, its authority, and a user of its own."""

from __future__ import annotations

import dataclasses
import ipaddress
import itertools
import re
import secrets
from collections.abc import Callable

from hpod.broker import records
from hpod.model.errors import InputError, did_you_mean
from hpod.store import admin
from hpod.store.address import Address
from hpod.store.home import Home, named_broker
from hpod.store.store import Store


def inviting_home(broker: str | None) -> Home | None:
    """The folder of the user's own broker, to which they can invite. None if another broker is named."""
    return None if named_broker(broker) else Home.from_environment()


def invite(home: Home, role: str, name: str | None, host: str | None) -> tuple[str, Address]:
    """The invite's name, and the address that it stands for. `host` may have a port."""
    if name is not None and not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
        raise InputError(f"{name!r} cannot name an invite. Use up to 64 letters, digits and . _ - @")
    address = _managed(home)
    password = secrets.token_urlsafe(18)
    address = dataclasses.replace(address.reached_at(host or home.advertised()), password=password)
    if host:
        _check_certified(home, address, host)
    with Store.at(home.address) as store:
        taken = {each.name for each in admin.invites(store.connection)}
        for candidate in [name] if name else (f"{role}-{number}" for number in itertools.count(1)):
            if candidate not in taken and (
                user := admin.add_invite(store.connection, candidate, role, password)
            ):
                return candidate, dataclasses.replace(address, user=user)
    raise InputError(f"There is an invite named {name} already. Revoke it, or choose another name.")


def revoke(home: Home, name: str) -> None:
    _managed(home)
    with Store.at(home.address) as store:
        if not admin.remove_invite(store.connection, name):
            known = [each.name for each in admin.invites(store.connection)]
            # The name is not repeated: it may be the invite itself.
            raise InputError(
                f"No invite has that name.{did_you_mean(name, known)} `hpod broker status` lists the names."
            )


def revoke_prefixed(store: Store, prefix: str, is_spent: Callable[[str], bool] = bool) -> list[str]:
    """Of the invites whose names begin with `prefix`. `is_spent` and the result have the rest of a name."""
    names = [each.name for each in admin.invites(store.connection) if each.name.startswith(prefix)]
    spent = [rest for name in names if is_spent(rest := name.removeprefix(prefix))]
    for rest in spent:
        admin.remove_invite(store.connection, prefix + rest)
    return spent


def _managed(home: Home) -> Address:
    address = home.address()
    if address.uri:
        raise InputError(
            "This broker uses your own MongoDB, whose users hpod does not manage. Create a user there, and "
            "hand out its URI in place of an invite."
        )
    return address


def _check_certified(home: Home, address: Address, place: str) -> None:
    """Plain text may only go to loopback, where a tunnel begins."""
    if not address.authority and _is_loopback(address.host):
        return
    from hpod.broker import certificates

    if not address.authority or not certificates.covers(home, address.host):
        listening = records.settings(home).host or "0.0.0.0"
        raise InputError(
            f"The broker has no certificate for {address.host}. Stop it, and start it with "
            f"`--host {listening} --advertise {place}`."
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
