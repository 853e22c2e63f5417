"""One test for each known race. Its name or its docstring gives the rule that settles it."""

import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from hpod.driver import observing
from hpod.driver.driver import DeposedError, Driver
from hpod.engine.inputs import PluginFault
from hpod.engine.lifecycle import MOST_LOSSES
from hpod.model.errors import BrokerAwayError
from hpod.model.messages import Ended, Halt, Queue, Work
from hpod.model.progress import Progress
from hpod.model.states import Outcome
from hpod.store.home import locator
from hpod.store.store import Store
from tests.driver.stage import Actor, Crash, Faulty, Stage, Ticket
from tests.harness import wait_for
from tests.job import Job


def outcomes(trial):
    return [each.outcome for each in trial.attempts]


def faulty(sandbox):
    return Faulty(locator(None, sandbox.env))


def strike(connection, fault, writes_ahead):
    connection.fault, connection.at = fault, connection.writes + writes_ahead


def watch_for_a_lease(stage, condition):
    def looked():
        stage.settle()
        return condition()

    wait_for(looked)


@pytest.mark.slow
def test_a_claim_that_times_out_and_lands_later_is_released(brisk):
    """Claims carry a token, and doubtful tokens are released at each renewal."""
    brisk.write(
        "late/sitecustomize.py",
        """
        import threading
        from hpod.model.errors import BrokerAwayError
        from hpod.store.work import WorkQueue
        claim = WorkQueue.claim

        def late(queue, experiment, supervisor, token, limit):
            if not queue.peek(experiment, supervisor):
                return []
            def held_up(*arguments):
                landed.wait()
                return claim(*arguments)
            def land():
                print("landed", len(claim(queue, experiment, supervisor, token)), flush=True)
                landed.set()
            WorkQueue.claim, landed = held_up, threading.Event()
            threading.Timer(1.5, land).start()  # after a renewal, which finds nothing to release
            raise BrokerAwayError("timed out")

        WorkQueue.claim = late
        """,
    )
    job = Job(brisk, "def train(config): return 1").submit()
    worker = job.worker(env={"PYTHONPATH": str(brisk.project / "late")})
    assert [each["outcome"] for each in job.wait()[0]["attempts"]] == ["completed"]
    assert "landed 1" in worker.output


def test_a_commit_whose_reply_is_lost_is_not_taken_for_a_rivals(staged, driverless):
    """Rounds carry their writer's token."""
    stage, connection = staged(), faulty(driverless)
    driver = stage.driver(connection)
    ticket = Actor(stage).start()
    strike(connection, "lost", 1)
    assert driver.run_once() and connection.struck
    ticket.report(1).end()
    stage.settle()
    assert stage.standing().state == "completed"


def test_a_woken_driver_that_commits_first_is_fenced_by_the_takeover(staged, driverless):
    """The successor repeats its takeover until it wins."""
    stage = staged()
    old = stage.driver()
    ticket = Actor(stage).start()
    new = stage.driver(take_over=False)
    build, woken = new._build, []

    def build_while_the_old_one_wakes(*arguments, **options):
        build(*arguments, **options)
        if not woken:
            woken.append(old.run_once())

    new._build = build_while_the_old_one_wakes
    new.take_over()
    ticket.report(1).end()
    with pytest.raises(DeposedError):
        old.run_once()
    assert woken == [True] and stage.trials()[0].state == "running"
    stage.settle(new)
    assert (outcomes(stage.trials()[0]), stage.standing().steps) == (["completed"], 1)


def test_an_old_round_published_late_overwrites_nothing(staged):
    """Documents are guarded by their round, and halts only get stronger."""
    stage = staged()
    old = stage.driver()
    ticket = Actor(stage).start()
    stage.settle()
    stale = stage.store.journal.prepare(stage.id, stage.store.journal.last_round(stage.id), "old")
    stage.driver()
    ticket.report(1).end()
    stage.settle()
    old._publisher._announced = None
    old._publisher.publish(stale, stage.settings)
    assert stage.trials()[0].state == stage.store.experiments.by_id(stage.id).state == "completed"


@pytest.mark.slow
def test_mongod_dies_between_commit_and_publish(own):
    """Also: pymongo's own retry would fail against a standalone that was frozen and restarted."""
    own.hpod("broker", "start", "--no-drivers", timeout=900)
    mongod = psutil.Process(own.json("broker", "status")["mongod_pid"])
    with own.store(patience_s=90) as store:
        stage = Stage(store)
        driver = stage.driver()
        Actor(stage).start().report(1).report(2).end()
        commit = store.journal.commit

        def commit_and_kill(*arguments):
            store.journal.commit = commit
            committed = commit(*arguments)
            mongod.send_signal(signal.SIGSTOP)
            mongod.kill()
            return committed

        store.journal.commit = commit_and_kill
        assert driver.run_once()
        assert own.json("broker", "status")["mongod_pid"] != mongod.pid
        assert (stage.trials()[0].progress.reports, store.queues.depth(Queue.RESULT, stage.id).pending) == (
            2,
            0,
        )
        stage.close()


def test_a_message_seen_again_counts_once(staged):
    """Publishing is repeated after a crash, so the engine drops a sequence number that it has seen."""
    stage = staged()
    stage.driver()
    Actor(stage).start().report(1).report(2)
    stage.settle()
    unmark = {"$set": {"actioned": False}}
    stage.store.connection.write(lambda db: db.result.update_many({"experiment": stage.id}, unmark))
    stage.settle()
    assert (stage.trials()[0].progress.reports, stage.standing().steps) == (2, 2)


def test_values_that_bson_refuses_and_rounds_past_its_size_are_published(staged, driverless):
    """Users' values stay inside msgpack bodies, and large ones spill into chunks before the commit."""
    stage = staged()
    stage.driver()
    awkward = {"huge": 2**70, "nul\0key": 1, "$set": "\udc80", "a.b": {1: 2}}
    ticket = Actor(stage).start().report(1, **awkward)
    for number in range(20):
        ticket.report(1, **{f"text{number}": "x" * 900_000})
    stage.settle()
    stage.driver()
    ticket.end()
    stage.settle()
    assert awkward.items() <= stage.trials()[0].progress.last.items()
    assert stage.standing().state == "completed"


def test_a_malformed_message_is_set_aside_and_blocks_nothing(staged):
    stage = staged()
    stage.driver()
    ticket = Actor(stage).start()
    place = {"experiment": stage.id, "actioned": False, "posted": 0}
    addressed = place | {"supervisor": "s", "trial": 99, "ticket": 1, "sequence": 0}
    junk = [place, addressed | {"kind": "new"}, addressed | {"kind": "reported", "body": b"\xc1"}]
    stage.store.connection.insert("result", junk)
    ticket.report(1).end()
    stage.settle()
    assert (stage.standing().state, len(stage.standing().warnings)) == ("completed", 3)
    assert stage.store.queues.depth(Queue.RESULT, stage.id).pending == 0


def test_a_leave_waits_for_its_supervisors_results(staged, monkeypatch):
    """Leaves are read first, and wait until those results are drained."""
    monkeypatch.setattr(observing, "BATCH", 2)
    stage = staged()
    stage.driver()
    actor = Actor(stage)
    ticket = actor.start()
    for _ in range(9):
        ticket.report(1)
    ticket.end()
    actor.leave()
    stage.settle()
    assert (outcomes(stage.trials()[0]), stage.standing().steps) == (["completed"], 9)


def test_an_end_for_a_closed_attempt_is_kept_as_superseded(staged):
    stage = staged()
    stage.driver()
    slow = Actor(stage)
    first = slow.start()
    slow.die()
    second = Actor(stage).start()
    first.report(0).save().end()
    second.report(5).end()
    stage.settle()
    (trial,) = stage.trials()
    assert (outcomes(trial), trial.progress.scores) == (["superseded", "completed"], {"loss": 5})
    assert isinstance(list(stage.store.queues.results(stage.id, 0, 1))[-1].body, Ended)
    assert not stage.store.blobs.ids(stage.id)


def test_a_renewal_comes_wholly_before_a_death_or_fails_after_it(staged):
    """Death is a compare-and-set. The supervisor then ends its attempts and takes a new identity."""
    stage = staged()
    leases, saved, late = stage.store.leases, Actor(stage, lease_s=-1), Actor(stage, lease_s=-1)
    checked = leases.now()
    assert saved.renew()
    leases.declare_dead([saved.id, late.id], expired_by=checked)
    assert leases.dead_among([saved.id, late.id]) == {late.id}
    assert not late.renew()


def test_a_rejoin_is_not_dropped_or_ended_by_the_earlier_leave(staged):
    """Joins and leaves are numbered."""
    stage = staged()
    driver = stage.driver()
    actor = Actor(stage)
    actor.leave()
    actor.join()
    stage.settle()
    assert actor.id in driver.engine.state.members
    actor.leave()
    stage.settle()
    assert not driver.engine.state.members


@pytest.mark.parametrize("action", ["cancel", "pause", "update"])
@pytest.mark.parametrize("claimed", [True, False])
def test_a_request_that_meets_a_claim(staged, action, claimed):
    """One write withdraws the message and halts its holder."""
    stage = staged()
    stage.driver()
    actor = Actor(stage)
    stage.settle()
    ticket = actor.claim() if claimed else None
    stage.update(step_limit=3) if action == "update" else stage.ask(action)
    stage.settle()
    if ticket:
        assert ticket.halt() is Halt.DROP
        ticket.start().report(1).end()
        stage.settle()
        assert (outcomes(stage.trials()[0]), stage.standing().steps) == (["superseded"], 0)
    after = actor.claim()
    assert after.work.revision == 1 if action == "update" else after is None


def test_a_deleted_name_can_be_reused_while_stale_processes_write(staged):
    """Ids are random, and a tombstone is swept again."""
    old = staged(name="reused")
    old.driver()
    ticket = Actor(old).start()
    old.settle()
    old.store.experiments.delete(old.id)
    new = staged(name="reused")
    new.driver()
    assert ticket.halt() is Halt.DROP
    ticket.report(0).save().end()
    new.settle()
    assert new.trials()[0].state == "queued"
    assert old.id in old.store.experiments.tombstones(60)
    old.store.experiments.sweep(old.id)
    assert old.store.queues.depth(Queue.RESULT, old.id).pending == 0 and not old.store.blobs.ids(old.id)


def test_a_driver_posts_a_dead_workers_leave_and_frees_what_it_claims_later(staged):
    stage = staged()
    driver = stage.driver()
    dead = Actor(stage, lease_s=-1)
    watch_for_a_lease(stage, lambda: stage.store.queues.depth(Queue.WORKER_LEAVE, stage.id).actioned)
    assert not driver.engine.state.members
    assert dead.claim()
    Actor(stage).start().report(1).end()
    stage.settle()
    assert outcomes(stage.trials()[0]) == ["completed"]


def test_after_a_start_or_a_gap_in_contact_nobody_is_dead_for_a_lease(staged):
    stage = staged()
    driver = stage.driver()
    actor = Actor(stage, lease_s=-1)
    actor.start()
    clock = stage.store.leases.now()
    stage.store.leases.now = lambda: clock
    for passed in (0, 0.7, 0.7, 5, 0.7, 0.7):
        clock += passed
        stage.settle()
    stage.store.connection.last_failure = time.monotonic()
    for _ in range(3):
        clock += 0.7
        stage.settle()
    assert actor.id in driver.engine.state.members
    clock += 0.7
    stage.settle()
    assert outcomes(stage.trials()[0]) == ["lost"]


def test_a_checkpoint_is_deleted_only_once_nothing_refers_to_it(staged, driverless):
    """Only the driver deletes, and only after the round is committed."""
    stage, connection = staged(checkpoint={"keep": 0}), faulty(driverless)
    driver = stage.driver(connection)
    first = Actor(stage)
    unnamed = first.start().report(2).save().report(1).upload()
    driver._publisher.sweep_orphans(driver.engine.state)
    assert unnamed.id in stage.store.blobs.ids(stage.id)
    first.die()
    second = Actor(stage).start().report(1).save()
    stage.settle()
    driver._publisher.sweep_orphans(driver.engine.state)
    assert second.work.checkpoint.id in (both := stage.store.blobs.ids(stage.id)) and len(both) == 2
    second.end()
    strike(connection, "before", 1)
    with pytest.raises(Crash):
        driver.run_once()
    assert stage.store.blobs.ids(stage.id) == both
    stage.settle(stage.driver())
    assert not stage.store.blobs.ids(stage.id)


@pytest.mark.parametrize("action", ["finish", "pause", "cancel"])
def test_an_unnamed_upload_is_gone_before_the_last_driver_may_die(staged, action):
    """Nobody replaces the driver of a resting experiment."""
    stage = staged()
    stage.driver()
    first = Actor(stage)
    unnamed = first.start().report(1).upload()
    first.die()
    stage.settle()
    assert unnamed.id in stage.store.blobs.ids(stage.id)
    if action == "finish":
        Actor(stage).start().report(1).end()
    else:
        stage.ask(action)
    stage.settle()
    assert stage.id not in [each.id for each in stage.store.experiments.needing_driver()]
    assert unnamed.id not in stage.store.blobs.ids(stage.id)


def test_free_retries_are_capped_unless_the_trial_makes_progress(staged):
    stage = staged(trials=1)
    stage.driver()
    for loss in range(2 * MOST_LOSSES - 2):
        actor = Actor(stage)
        ticket = actor.start()
        if loss == MOST_LOSSES - 2:
            ticket.report(1).save()
        actor.die()
        stage.settle()
    (trial,) = stage.trials()
    assert (trial.state, outcomes(trial)) == ("failed", [Outcome.LOST] * (2 * MOST_LOSSES - 2))


def test_a_claim_is_never_retried_blindly(staged, driverless):
    stage, connection = staged(trials=2), faulty(driverless)
    stage.driver()
    stage.settle()
    strike(connection, "lost", 1)
    with pytest.raises(BrokerAwayError):
        Store(connection).work.claim(stage.id, "someone", "token")
    assert stage.store.queues.depth(Queue.WORK, stage.id).pending == 1


@pytest.fixture
def yielding(driverless):
    """The server interrupts each query after every step, as a busy one does now and then."""
    with driverless.store() as store:
        admin = store.connection.read(lambda db: db.client.admin)
        before = admin.command("setParameter", internalQueryExecYieldIterations=1)["was"]
        yield
        admin.command("setParameter", internalQueryExecYieldIterations=before)


@pytest.mark.usefixtures("yielding")
@pytest.mark.parametrize("limit", [1, 3])
def test_claims_at_the_same_moment_never_get_the_same_work(staged, limit):
    """The claim has a condition that its index does not imply, so the server checks the document itself."""
    stage = staged()
    queue = stage.store.work
    queue.enqueue(stage.id, "default", [Work(number, 1, 1, 0, {}, 0, Progress()) for number in range(200)])

    def drain(supervisor):
        numbers = []
        while claimed := queue.claim(stage.id, supervisor, secrets.token_hex(8), limit):
            numbers += [each.trial for each in claimed]
        return numbers

    with ThreadPoolExecutor(8) as pool:
        numbers = [number for each in pool.map(drain, "abcdefgh") for number in each]
    assert sorted(numbers) == list(range(200))


def test_the_reports_of_two_holders_of_one_ticket_never_mix(staged):
    """An older supervisor can claim work that is held. The first message of its own closes the ticket."""
    stage = staged()
    stage.driver()
    first = Actor(stage).start().report(5)
    Ticket(Actor(stage), first.work).start().report(2).report(1).save().end()
    stage.settle()
    (trial,) = stage.trials()
    assert (trial.state, trial.best, trial.progress.last) == ("queued", None, {"loss": 5})
    assert first.halt() is Halt.DROP
    assert "Upgrade hpod" in stage.standing().warnings[0]

    Actor(stage).start().report(3).end()
    stage.settle()
    (trial,) = stage.trials()
    assert (trial.state, trial.progress.last) == ("completed", {"loss": 3})


def test_a_result_that_crashes_every_driver_costs_one_attempt(staged, monkeypatch):
    stage = staged()
    stage.driver()
    ticket = Actor(stage).start()
    stage.settle()
    ticket.report(1)
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "add", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            stage.settle()
        crash = PluginFault("experiment", "3 drivers in a row", "log", "ended")
        stage.drivers.append(Driver(stage.store, stage.id, "next", crash=crash))
        stage.drivers[-1].take_over()
        stage.settle()
    assert "set aside: the driver raised ZeroDivisionError" in stage.standing().warnings[0]
    stage.ask("resume")
    Actor(stage).start().report(1).end()
    wait_for(lambda: stage.settle() or stage.standing().state == "completed")
    assert outcomes(stage.trials()[0]) == [Outcome.LOST, Outcome.COMPLETED]
