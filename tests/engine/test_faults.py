"""Faults that meet features, on the engine alone."""

import pytest

from hpod.engine.inputs import Inputs
from hpod.model.messages import Halt, Joined, Message, Queue
from hpod.model.states import Outcome
from hpod.results import caveats
from tests.engine.world import World


def population():
    return World(
        trials=4, max_steps=9, scheduler={"name": "pbt", "interval": 3}, loss=lambda work, step: work.trial
    )


def at_meeting(world, step):
    return [each for each in world.runs.values() if each.halt is Halt.PAUSE and each.progress.step == step]


def test_a_population_that_is_killed_at_its_first_meeting_trains_back_to_it():
    world = population()
    world.run(until=lambda: len(at_meeting(world, 3)) == 4)
    for run in at_meeting(world, 3):
        world.kill(run)
    world.run()
    assert (world.standing.state, world.standing.steps) == ("completed", 36)
    assert all([each.from_step for each in trial.attempts] == [0, 0, 3, 6] for trial in world.trials)


def test_a_leader_that_is_killed_at_a_meeting_hands_on_that_meetings_weights():
    world = population()
    world.run(until=lambda: len(at_meeting(world, 6)) == 4)
    world.kill(next(each for each in at_meeting(world, 6) if each.work.trial == 0))
    world.run()
    assert world.standing.steps == 36
    assert [(each.step, each.parent) for each in world.trials[3].schedule] == [(0, None), (6, 0)]
    assert [each.progress.reports for each in world.trials] == [9] * 4


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("runner", [0, 3], ids=["the leader", "the worst"])
def test_a_trial_that_trained_past_a_meeting_takes_no_part_in_it(runner, restarts):
    world = population()
    world.decide()
    world.start_all()
    for _ in range(5):
        world.advance(world.runs[runner, 1])
    world.decide()
    if restarts:
        world.restart()
    world.run()
    assert [(each.step, each.parent) for each in world.trials[3].schedule] == [(0, None), (6, 0)]
    assert [each.progress.reports for each in world.trials] == [9] * 4


@pytest.mark.parametrize(
    ("lagger", "parents"), [(0, [None]), (3, [None, 0])], ids=["the leader", "the worst"]
)
def test_a_program_that_pauses_without_its_last_save_repeats_and_skips_no_step(lagger, parents):
    world = population()
    world.run(until=lambda: len(at_meeting(world, 6)) == 4)
    run = next(each for each in at_meeting(world, 6) if each.work.trial == lagger)
    world.end(run, Outcome.PAUSED)
    world.run()
    assert [each.progress.reports for each in world.trials] == [9] * 4
    assert [each.parent for each in world.trials[3].schedule if each.step in (0, 6)] == parents


def test_a_score_from_before_a_takeover_names_the_parameters_that_made_it():
    world = population()
    world.loss = lambda work, step: -1 if (work.trial, step) == (3, 2) else work.trial + 1 / step
    world.decide()
    first = world.trials[3].params["x"]
    world.run()
    assert world.standing.best == 3 and len(world.trials[3].schedule) == 2
    (caveat,) = caveats.of_trial(world.trials[3], world.settings)
    assert "from step 2" in caveat and caveat.endswith(f"It then had x={first}.")


def test_a_score_from_after_a_takeover_needs_no_caveat():
    world = population()
    world.loss = lambda work, step: work.trial + 1 / step
    world.run()
    assert world.trials[3].schedule and caveats.of_trial(world.trials[3], world.settings) == []


def test_a_retried_trial_has_no_schedule_from_its_first_run():
    world = population()
    world.run()
    world.ask("retry", 3)
    world.run()
    assert (world.trials[3].schedule, world.trials[3].progress.reports) == ([], 9)


def test_a_time_budget_ends_a_search_of_trials_that_no_round_sees_running():
    world = World(time_budget=3, max_steps=1, workers=1)
    while not world.standing.state.ended:
        assert world.now < 4
        world.decide()
        world.start_all()
        world.now += 0.125
        for run in list(world.runs.values()):
            world.advance(run)
            world.advance(run)
    assert world.standing.seconds == 3


def test_a_machines_sleep_spends_no_time_budget():
    world = World(time_budget=60, max_steps=9)
    world.run(until=lambda: world.runs)
    assert world.engine.decide(Inputs(now=8 * 3600, clock=5)).standing.seconds == 5


@pytest.mark.parametrize(("gap_s", "counted_s"), [(7, 7), (8 * 3600, 40)])
def test_a_takeover_spends_the_time_that_trials_trained_on_but_not_an_outage(gap_s, counted_s):
    world = World(time_budget=60, max_steps=9)
    world.run(until=lambda: world.runs)
    world.now += gap_s
    world.restart()
    assert world.standing.seconds == counted_s


def test_a_searcher_that_raises_during_a_users_pause_is_heard_of():
    world = World(trials=9, max_steps=2)
    world.ask("pause")
    world.fail_searcher()
    assert "OSError: away" in world.standing.reason and world.standing.detail
    world.ask("resume")
    world.run()
    assert world.standing.counts["completed"] == 9


def fail_first_five(world, others_report):
    world.decide()
    world.start_all()
    for run in list(world.runs.values()):
        if run.work.trial < 5:
            world.end(run, Outcome.ERROR)
        elif others_report:
            world.advance(run)
    world.run()


def test_five_early_failures_spare_trials_that_are_reporting():
    world = World(workers=8, trials=8, max_steps=3, retries=0, scheduler="none")
    fail_first_five(world, others_report=True)
    assert (world.standing.state, world.standing.counts["completed"]) == ("completed", 3)


def test_trials_that_five_early_failures_cancelled_can_be_retried():
    world = World(workers=8, trials=8, max_steps=3, retries=0, scheduler="none")
    fail_first_five(world, others_report=False)
    assert world.standing.state == "failed"
    world.ask("retry", 5, 6, 7)
    world.run()
    assert (world.standing.state, world.standing.counts["completed"]) == ("completed", 3)


@pytest.mark.parametrize("huge", [1e200, 1.7e308, -1.7e308])
def test_a_fresh_seed_that_diverges_does_not_break_the_comparison(huge):
    confirm = {"top": 2, "seeds": 3}
    world = World(
        trials=4, max_steps=1, confirm=confirm, loss=lambda work, _: huge if work.trial == 5 else work.trial
    )
    world.run()
    assert world.standing.state == "completed" and "fresh seeds" in world.standing.reason


def test_a_cancelled_search_stays_cancelled_after_a_retry():
    world = World(trials=9, max_steps=3, confirm=True)
    world.run(until=lambda: world.runs)
    world.ask("cancel")
    world.run()
    before = len(world.trials)
    world.ask("retry", 0)
    world.run()
    assert (world.standing.state, world.trials[0].state, len(world.trials)) == (
        "cancelled",
        "completed",
        before,
    )


def test_a_full_disk_costs_no_trial_while_another_machine_has_room():
    world = World(workers=1, trials=20, max_steps=2, retries=0, scheduler="none")
    world.mail.append(Message(Queue.WORKER_JOIN, "small", Joined(1, "small", ("w",)), "small"))
    world.decide()
    while "small" not in world.standing.benched:
        run = world.start("small", next(ticket for ticket, work in world.queued.items() if not work.avoid))
        world.advance(run)
        world.end(run, Outcome.ERROR, disk_was_full=True)
        world.decide()
    assert [each.avoid for each in world.queued.values() if each.attempt > 1] == [("small",)] * 3
    world.run()
    assert world.standing.counts["completed"] == 20 and "disk full" in world.standing.warnings[0]


def test_a_full_disk_on_the_only_machine_fails_the_trial():
    world = World(trials=1, max_steps=2, retries=0)
    world.decide()
    world.end(world.start(), Outcome.ERROR, disk_was_full=True)
    world.decide()
    assert world.standing.state == "failed"


def test_a_trial_is_let_past_a_rung_that_an_update_has_removed():
    world = World(trials=1, max_steps=9, scheduler="asha")
    world.decide()
    run = world.start()
    world.decide()
    world.update(scheduler="none")
    world.run()
    assert run.steps == list(range(1, 10))


@pytest.mark.parametrize(("seconds", "saves", "warnings"), [(900, False, 1), (900, True, 0), (5, False, 0)])
def test_a_trial_that_outlasts_its_workers_and_never_saves_is_warned_of(seconds, saves, warnings):
    world = World(1, trials=1, max_steps=9, scheduler="none")
    for _ in range(3):
        world.decide()
        assert not world.standing.warnings
        world.start_all()
        (run,) = world.runs.values()
        world.advance(run)
        run.best = None
        if saves:
            world.save(run)
        world.now += seconds
        world.end(run, Outcome.PREEMPTED)
    world.decide()
    assert sum("lost all its work" in each for each in world.standing.warnings) == warnings
