"""What a long-lived reader, such as the dashboard, needs of a client. No part of the public interface."""

from __future__ import annotations

from hpod.client.client import Client
from hpod.client.experiment import Experiment
from hpod.store import admin


def client_of(experiment: Experiment) -> Client:
    """On the experiment's own connection."""
    return Client(experiment._store, experiment._tend)


def keep_broker(client: Client) -> None:
    """Counts as use of a broker that was started on demand, and revives one that has retired."""
    client._tend()


def may_control(client: Client) -> bool:
    """Whether the credentials allow pause, resume, cancel and retry."""
    return admin.may_insert(client._store.connection, "request")
