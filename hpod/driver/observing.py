"""Reading the queues in an order that lets no leave overtake its supervisor's results."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from hpod.model.messages import Message, Queue
from hpod.store.store import Store

BATCH = 2000

Ticket = tuple[int, int]


@dataclass
class Observed:
    messages: list[Message] = field(default_factory=list)
    abandoned: list[Ticket] = field(default_factory=list)
    unfinished: set[Queue] = field(default_factory=set)  # more is waiting in these


def observe(
    store: Store,
    experiment: str,
    queues: Collection[Queue],
    orphans: dict[Ticket, str],
    known: Collection[str],
) -> Observed:
    """`orphans` are open tickets by their dead holder, and `known` the supervisors that have joined."""
    found = Observed()

    def read(queue: Queue, wanted: bool) -> list[Message]:
        if not wanted and queue not in queues:
            return []
        messages, complete = store.queues.unactioned(queue, experiment, BATCH)
        if not complete:
            found.unfinished.add(queue)
        return messages

    # Leaves are read first: whatever a supervisor posted before leaving is then sure to be pending or done.
    leaves = read(Queue.WORKER_LEAVE, False)
    going = {each.supervisor for each in leaves} | set(orphans.values())
    results = read(Queue.RESULT, bool(going))
    joins = read(Queue.WORKER_JOIN, bool(going) or any(each.supervisor not in known for each in results))
    requests = read(Queue.REQUEST, False)

    held: set[str] = set()
    if Queue.WORKER_JOIN in found.unfinished:
        held = going
    elif going and Queue.RESULT in found.unfinished:
        held = store.queues.with_pending_results(experiment, going)
    if held:
        found.unfinished.add(Queue.WORKER_LEAVE)
    found.messages = [*joins, *results, *(each for each in leaves if each.supervisor not in held), *requests]
    found.abandoned = [ticket for ticket, holder in orphans.items() if holder not in held]
    return found
