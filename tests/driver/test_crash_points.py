"""Each write of a driver and of a supervisor meets each fault, and the outcome is an undisturbed run's."""

import itertools
import json
import subprocess
import sys

import pytest

from hpod.client.client import Client
from hpod.model.messages import KINDS, Halt
from hpod.model.states import Outcome
from hpod.store.home import locator
from tests.driver.stage import Actor, Crash, Faulty
from tests.harness import ROOT
from tests.job import Job

pytestmark = pytest.mark.slow
FAULTS = ["before", "after", "lost"]


def play(stage, connection):
    """A worker dies, a user pauses and resumes, and a trial is stopped. A crashed driver is replaced."""

    def settle():
        try:
            if not stage.drivers:
                stage.driver(connection)
            stage.settle()
        except Crash:
            stage.settle(stage.driver(connection))

    def start(actor):
        settle()
        return actor.claim().start()

    doomed = Actor(stage)
    start(doomed).report(0.5).save().report(0.4)
    settle()
    doomed.die()
    actor = Actor(stage)
    ticket = start(actor).report(0.4)
    stage.ask("pause")
    settle()
    assert ticket.halt() is Halt.PAUSE
    ticket.save().end(Outcome.PAUSED)
    settle()
    assert not stage.store.experiments.needing_driver()
    stage.ask("resume")
    start(actor).report(0.3).save().end()
    while stage.standing().state == "running":
        settle()
        if ticket := actor.claim():
            ticket.start().report(ticket.work.trial).save()
            settle()
            ticket.end(Outcome.STOPPED if ticket.halt() else Outcome.COMPLETED)
    actor.leave()
    settle()

    store, standing = stage.store, stage.standing()
    return {
        "trials": [
            (each.state, each.params, each.progress, each.rungs, [one.outcome for one in each.attempts])
            for each in stage.trials()
        ],
        "standing": (standing.state, standing.steps, standing.counts, standing.best),
        "published": store.experiments.by_id(stage.id).state,
        "blobs": sorted(each.partition(":")[2] for each in store.blobs.ids(stage.id)),
        "pending": [store.queues.depth(queue, stage.id).pending for queue in KINDS],
    }


@pytest.mark.parametrize("fault", FAULTS)
def test_a_driver_at_each_of_its_writes(staged, driverless, fault):
    keys = {"trials": 3, "max_steps": 3, "scheduler": "asha", "max_concurrent": 1, "checkpoint": {"keep": 1}}
    connection = Faulty(locator(None, driverless.env))
    stage = staged(**keys)
    undisturbed = play(stage, connection)
    assert {each[0] for each in undisturbed["trials"]} >= {"completed", "stopped"}
    assert len(undisturbed["blobs"]) == 1
    for at in itertools.count(1):
        stage.close()
        connection.at, connection.fault, connection.writes, connection.struck = at, fault, 0, False
        stage = staged(**keys)
        assert play(stage, connection) == undisturbed, f"write {at}"
        if not connection.struck:
            break
    assert at > 40


# A supervisor is forked for each line on standard input, which spares the imports.
SUPERVISORS = """
import json, os, sys
from hpod.store import store
from hpod.store.home import locator
from hpod.store.leases import Leases
from hpod.worker.options import WorkerOptions
from hpod.worker.supervisor_process import serve
from hpod.worker.supervisor import Supervisor
from tests.driver.stage import Faulty

def renew(leases, *arguments, renew=Leases.renew_supervisor):
    # How many renewals there are depends on the clock, so they are not counted.
    return renew(plain, *arguments)

def drain_when_done(supervisor, dispatch=Supervisor._dispatch):
    async def run():
        await dispatch(supervisor)
        if supervisor._store.experiments.by_name(name).state.ended:
            supervisor.drain()
    return run()

def crash(connection):
    os._exit(9)

for line in sys.stdin:
    name, pool, at, fault = json.loads(line)
    if (pid := os.fork()) == 0:
        plain = store.Store.at(locator(None)).leases
        Faulty.at, Faulty.fault, Faulty.crash = at, fault, crash
        made = []
        store.Connection = lambda *arguments: made.append(Faulty(*arguments)) or made[-1]
        Leases.renew_supervisor, Supervisor._dispatch = renew, drain_when_done
        options = WorkerOptions(workers=1, cpu=True, pool=pool, experiment=name)
        serve(options, options.layout())
        os._exit(8 if made[0].struck else 0)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""

TRAINING = """
import random
def train(config, trial):
    state = {"sum": 0}
    trial.track(state=state)
    print("from", trial.step)
    for step in trial.steps():
        state["sum"] += random.random()
        trial.report(loss=-state["sum"], checkpoint=step == 1)
        time.sleep(0.03)
"""


@pytest.mark.parametrize("fault", FAULTS)
def test_a_supervisor_at_each_of_its_writes(brisk, fault):
    job = Job(brisk, TRAINING, max_steps=2, seed=1, retries=0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": brisk.env, "cwd": ROOT}
    with subprocess.Popen([sys.executable, "-c", SUPERVISORS], **pipes) as forker, brisk.store() as store:

        def supervise(name, at):
            print(json.dumps([name, job.pool, at, fault]), file=forker.stdin, flush=True)
            return int(forker.stdout.readline())

        def run(at):
            experiment = Client(store).submit(brisk.project / job.file, name=f"{job.name}.{at}")
            code = supervise(experiment.name, at)
            assert code in (0, 8) or (code == 9 and supervise(experiment.name, None) == 0)
            (trial,) = experiment.wait(timeout=60).trials
            history = [(each["step"], each["metrics"]) for each in trial.history()]
            state = (trial.checkpoint(brisk.folder / f"best-{at}") / "state.msgpack").read_bytes()
            return code, (trial.state, trial.params, trial.score, history, state, experiment.status().steps)

        _, undisturbed = run(None)
        for at in itertools.count(1):
            code, outcome = run(at)
            assert outcome == undisturbed, f"write {at}"
            if code == 0:
                break
    assert at > 10
