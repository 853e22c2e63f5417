"""Any order of steps, saves, losses, late messages, restarts, plug-in errors and requests is handled rightly.

For a long run: HPOD_TEST_EXAMPLES=5000 scripts/test tests/engine/test_model.py --timeout 0
"""

import math
import os

import hypothesis
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from hpod.engine import lifecycle, phases
from hpod.engine.phases import STAGE_MOVES, ExperimentEvent, Phase, phase_of, stage_of
from hpod.model.messages import Queue
from hpod.model.states import Outcome
from hpod.results import caveats
from tests.engine.world import HOOKS, World

TRIALS, STEPS = 4, 6
SCHEDULERS = [
    "none",
    "auto",
    "asha",
    "hyperband",
    {"name": "median", "min_trials": 2},
    {"name": "pbt", "interval": 2},
]
EXTRAS = [
    {},
    {"score": "last"},
    {"step_budget": 10},
    {"time_budget": 10},
    {"target": 0.5},
    {"max_concurrent": 2},
    {"repeats": 2, "trials": TRIALS // 2},
    {"confirm": {"top": 2, "seeds": 2}},
]
UPDATES = [
    {"trials": TRIALS + 1},
    {"priority": 1},
    {"step_budget": 20},
    *({"scheduler": each} for each in SCHEDULERS),
]
GOING_WELL = ("queued", "running", "completed")
CANCELLED = (Phase.CANCELLING, Phase.CANCELLED)
SOME = st.integers(0, 9)


class Search(RuleBasedStateMachine):
    @initialize(
        scheduler=st.sampled_from(SCHEDULERS), extra=st.sampled_from(EXTRAS), workers=st.integers(1, 4)
    )
    def submit(self, scheduler, extra, workers):
        self.world = World(workers, **{"trials": TRIALS, "max_steps": STEPS, "scheduler": scheduler, **extra})
        self.retried_steps = 0
        self.was_cancelled = False

    def some_run(self, index):
        runs = list(self.world.runs.values())
        return runs[index % len(runs)]

    @rule(rounds=st.integers(1, 4))
    def train(self, rounds):
        left = iter(range(rounds))
        self.world.run(until=lambda: next(left, None) is None)

    @rule()
    def start_unheard(self):
        self.world.start_all()

    @precondition(lambda self: self.world.runs)
    @rule(index=SOME)
    def step_unheard(self, index):
        if not (run := self.some_run(index)).is_waiting:
            self.world.advance(run)

    @precondition(lambda self: self.world.runs)
    @rule(index=SOME)
    def save(self, index):
        if (run := self.some_run(index)).steps:
            self.world.save(run)

    @precondition(lambda self: self.world.runs)
    @rule(index=SOME, outcome=st.sampled_from([None, None, Outcome.ERROR, Outcome.PREEMPTED]))
    def break_off(self, index, outcome):
        run = self.some_run(index)
        self.world.end(run, outcome) if outcome else self.world.kill(run)

    @rule()
    def kill_between_a_verdict_and_its_effect(self):
        def halted():
            return [each for each in self.world.runs.values() if each.halt]

        self.world.run(until=halted)
        for run in halted():
            self.world.kill(run)

    @precondition(lambda self: self.world.runs)
    @rule(index=SOME)
    def freeze(self, index):
        self.world.freeze(self.some_run(index))

    @precondition(lambda self: self.world.zombies)
    @rule(saves=st.booleans())
    def wake_a_zombie(self, saves):
        run = self.world.zombies[0]
        if saves and run.steps:
            self.world.save(run)
        self.world.advance(run)

    @precondition(lambda self: any(each.queue is Queue.RESULT for each in self.world.mail))
    @rule(index=SOME)
    def delay_a_result(self, index):
        results = [each for each in self.world.mail if each.queue is Queue.RESULT]
        self.world.mail.remove(late := results[index % len(results)])
        self.world.delayed.append(late)

    @precondition(lambda self: self.world.observed)
    @rule(index=SOME)
    def repeat_a_result(self, index):
        self.world.mail.append(self.world.observed[-1 - index % len(self.world.observed)])

    @rule()
    def pass_time(self):
        self.world.now += 4
        self.world.decide()

    @rule(keys=st.sampled_from(UPDATES))
    def update(self, keys):
        self.world.update(**keys)
        self.was_cancelled &= phase_of(self.world.standing) in CANCELLED

    @rule(hook=st.sampled_from(HOOKS))
    def fail_scheduler(self, hook):
        self.world.failing_hook = hook

    @rule()
    def restart_driver(self):
        world = self.world
        world.failing_hook = None
        world.decide()
        before = (world.trials, world.standing)
        world.restart()
        assert (world.trials, world.standing) == before

    @rule()
    def fail_searcher(self):
        self.world.fail_searcher()

    @rule(action=st.sampled_from(["pause", "resume", "resume", "resume", "cancel"]))
    def request(self, action):
        self.world.ask(action)
        self.was_cancelled |= phase_of(self.world.standing) in CANCELLED

    @precondition(lambda self: self.world.stored)
    @rule(index=SOME, action=st.sampled_from(["retry", "discard", "restore"]))
    def request_for_a_trial(self, index, action):
        self.world.decide()
        trial = self.world.trials[index % len(self.world.stored)]
        self.retried_steps += trial.heard * (action == "retry" and trial.state.ended)
        self.world.ask(action, trial.number)

    @invariant()
    def each_step_counts_once(self):
        trials = self.world.trials
        assert self.world.standing.steps == sum(each.heard for each in trials) + self.retried_steps
        assert all(each.progress.reports == each.progress.step <= STEPS for each in trials)

    @invariant()
    def a_trial_that_waits_for_the_scheduler_has_the_weights_that_were_judged(self):
        for trial in self.world.trials:
            if trial.parked and trial.state == "paused":
                assert trial.latest and trial.latest.progress.step == trial.heard, (
                    "judged on weights that are lost"
                )

    @invariant()
    def the_budgets_hold(self):
        standing = self.world.standing
        settings = self.world.settings
        assert sum(not each.confirming for each in self.world.trials) <= settings.trials * settings.repeats
        assert standing.open_tickets <= (settings.max_concurrent or math.inf)
        if phase_of(standing) is Phase.RUNNING and stage_of(standing).heeds_budgets:
            assert standing.steps < (settings.step_budget or math.inf)
            assert standing.seconds < (settings.time_budget_s or math.inf)

    @invariant()
    def the_stored_standing_holds_phase_and_stage(self):
        machine = self.world.engine.state.machine
        assert (phase_of(self.world.standing), stage_of(self.world.standing)) == (
            machine.phase,
            machine.stage,
        )

    @invariant()
    def whatever_is_paused_or_cut_short_says_why(self):
        assert self.world.standing.state == "running" or self.world.standing.reason
        assert all(each.reason for each in self.world.trials if each.state not in GOING_WELL)

    @invariant()
    def the_winners_weights_are_there_and_are_its_scoring_steps_or_flagged(self):
        world = self.world
        assert not any(each.blobs() & world.deleted for each in world.trials)
        if world.standing.best is not None and (winner := world.trials[world.standing.best]).best:
            is_scoring = winner.best.progress.scores == winner.progress.scores
            assert is_scoring or caveats.of_weights(winner), "weights of another step"

    def teardown(self):
        """Nothing waits without a reason: once the mishaps are over, the search ends."""
        if hasattr(self, "world"):
            self.world.failing_hook = None
            self.world.deliver()
            self.world.ask("resume")
            self.world.run()
            assert self.world.standing.state.ended, self.world.standing
            assert not (self.was_cancelled and self.world.standing.state == "completed"), "relabelled"


examples = int(os.environ.get("HPOD_TEST_EXAMPLES", 0))
TestSearch = pytest.mark.slow(Search.TestCase)
TestSearch.settings = settings(
    derandomize=not examples,
    max_examples=examples or 150,
    stateful_step_count=40,
    deadline=None,
    database=None,
)


def forget_a_lost_pause(patch):
    patch.setattr(lifecycle, "_has_saved", lambda _: True)


def hand_over_any_weights(patch):
    patch.setattr(caveats, "of_weights", lambda _: "")


def forget_a_cancel(patch):
    moves = {move: stage for move, stage in STAGE_MOVES.items() if ExperimentEvent.UNCANCEL not in move}
    patch.setattr(phases, "STAGE_MOVES", moves)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("break_it", "finding"),
    [
        (forget_a_lost_pause, "judged on weights that are lost"),
        (hand_over_any_weights, "weights of another step"),
        (forget_a_cancel, "relabelled"),
    ],
)
def test_the_model_finds_a_fault_that_is_put_in(monkeypatch, break_it, finding):
    break_it(monkeypatch)
    until_found = settings(
        TestSearch.settings, max_examples=400, phases=[hypothesis.Phase.generate], report_multiple_bugs=False
    )
    with pytest.raises(AssertionError, match=finding):
        run_state_machine_as_test(Search, settings=until_found)
