"""What a long-lived reader, such as the dashboard, needs of a client. No part of the public interface."""

from __future__ import annotations

from hpod.client.client import Client
from hpod.store import admin


def keep_broker(client: Client) -> None:
    """Counts as use of a broker that was started on demand, and revives one that has retired."""
    client._tend()


def may_control(client: Client) -> bool:
    """Whether the credentials allow pause, resume, cancel and retry."""
    return admin.may_insert(client._store.connection, "request")
