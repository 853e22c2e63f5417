"""Any order of steps, saves, losses, restarts, plug-in errors and requests keeps the engine's invariants.

For a long run: HPOD_TEST_EXAMPLES=5000 scripts/test tests/engine/test_model.py --timeout 0
"""

import os

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from hpod.model.states import Outcome
from hpod.results import caveats
from tests.engine.world import World

TRIALS, STEPS = 4, 6
SCHEDULERS = [
    "none",
    "auto",
    "asha",
    "hyperband",
    {"name": "median", "min_trials": 2},
    {"name": "pbt", "interval": 2},
]
EXTRAS = [{}, {"score": "last"}, {"step_budget": 10}, {"target": 0.5}, {"confirm": {"top": 2, "seeds": 2}}]
SOME = st.integers(0, 9)


class Search(RuleBasedStateMachine):
    @initialize(
        scheduler=st.sampled_from(SCHEDULERS), extra=st.sampled_from(EXTRAS), workers=st.integers(1, 4)
    )
    def submit(self, scheduler, extra, workers):
        self.world = World(workers, trials=TRIALS, max_steps=STEPS, scheduler=scheduler, **extra)
        self.retried_steps = 0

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
    def restart_driver(self):
        world = self.world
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
                assert trial.latest and trial.latest.progress.step == trial.heard

    @invariant()
    def the_budget_holds(self):
        assert sum(not each.confirming for each in self.world.trials) <= TRIALS

    @invariant()
    def the_winners_weights_are_there_and_are_its_scoring_steps_or_flagged(self):
        world = self.world
        assert not any(each.blobs() & world.deleted for each in world.trials)
        if world.standing.best is not None and (winner := world.trials[world.standing.best]).best:
            is_scoring = winner.best.progress.scores == winner.progress.scores
            assert is_scoring or caveats.of_weights(winner)

    def teardown(self):
        """Nothing waits without a reason: once the mishaps are over, the search ends."""
        if hasattr(self, "world"):
            self.world.ask("resume")
            self.world.run()
            assert self.world.standing.state.ended, self.world.standing


examples = int(os.environ.get("HPOD_TEST_EXAMPLES", 0))
TestSearch = Search.TestCase
TestSearch.settings = settings(
    derandomize=not examples,
    max_examples=examples or 150,
    stateful_step_count=40,
    deadline=None,
    database=None,
)
