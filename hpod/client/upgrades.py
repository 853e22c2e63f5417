"""Which workers are older than an experiment's work, and cannot say so themselves."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from hpod.model.experiment import Experiment
from hpod.model.fleet import SupervisorStatus
from hpod.store.revisions import spoken, upgrade_advice
from hpod.store.store import Store


def with_reasons(
    store: Store, record: Experiment, fleet: Mapping[str, SupervisorStatus]
) -> dict[str, SupervisorStatus]:
    """The first release's workers refuse a newer revision without knowing why, so it is said for them."""
    silent = [name for name, each in fleet.items() if not each.abilities]
    wanted = store.revisions.needs(record.id, record.revision) if silent else set()
    explained = dict(fleet)
    for name in silent if wanted else ():
        refusals = fleet[name].refusals | {record.id: upgrade_advice(f"its hpod lacks {spoken(wanted)}")}
        explained[name] = dataclasses.replace(fleet[name], refusals=refusals)
    return explained


def passed_over(wanted: set[str], fleet: Mapping[str, SupervisorStatus]) -> dict[str, str]:
    """For each supervisor that cannot take some queued trials, which have these needs, a sentence."""
    lacking = {name: wanted.difference(each.abilities) for name, each in fleet.items()}
    return {
        name: f"the worker on {fleet[name].host} passes over some trials: "
        + upgrade_advice(f"its hpod lacks {spoken(needs)}")
        for name, needs in lacking.items()
        if needs
    }


def outdated(record: Experiment, fleet: Mapping[str, SupervisorStatus]) -> list[str]:
    """A sentence for each of the first release's workers that takes its trials."""
    why = "runs the first release, which keeps no files from a trial's working directory"
    serving = (each for each in fleet.values() if each.workers.get(record.id) and not each.abilities)
    return [upgrade_advice(f"the worker on {each.host} {why}") for each in serving]
