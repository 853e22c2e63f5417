"""Waits on an experiment from inside a sandbox, whose broker the test itself may be unable to reach."""

import dataclasses
import json
import sys
from pathlib import Path

from hpod.client.client import Client
from hpod.store.home import locator
from hpod.store.store import Store
from scripts.chaos_run import checker
from tests.harness import ROOT, wait_for


def ask(sandbox, question, name="job", **options):
    arguments = ("-m", __spec__.name, question.__name__, name, json.dumps(options))
    return json.loads(sandbox.python(*arguments, cwd=ROOT).stdout)


def trials_in(store, experiment, state, count=1, attempts=1, past=0):
    """The trials in that state, once `count` of them have had that many attempts and are past that step."""

    def enough():
        found = [
            each for each in experiment.trials(state) if len(each.attempts) >= attempts and each.step > past
        ]
        return len(found) >= count and found

    return [each.to_dict() for each in wait_for(enough, f"{count} {state} trials")]


def driver(store, experiment, other_than=None):
    def found():
        current = store.leases.driver(experiment.id)
        return current and current.live and current.pid != other_than and current.pid

    return wait_for(found, "a driver")


def outcome(store, experiment):
    experiment.wait(120)
    return [each.to_dict() | {"history": each.history()} for each in experiment.trials()]


def chaos_findings(store, experiment, diary):
    def rests():
        return not store.queues.experiments_with_mail() and not store.leases.driver(experiment.id).live

    experiment.wait(120)
    wait_for(rests, "the driver to leave")
    return [
        dataclasses.asdict(each)
        for each in checker.check(store, experiment.name, checker.read_diary(Path(diary)))
    ]


if __name__ == "__main__":
    with Store.at(locator(None), patience_s=60) as store:
        answer = globals()[sys.argv[1]](
            store, Client(store).experiment(sys.argv[2]), **json.loads(sys.argv[3])
        )
    print(json.dumps(answer))
