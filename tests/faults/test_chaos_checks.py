"""Each check of the chaos test passes a real experiment, and fails it once its evidence is spoilt."""

import contextlib
import copy
import pickle

import pytest

from scripts.chaos_run.checker import judge
from scripts.chaos_run.checks import search, steps, weights
from scripts.chaos_run.checks.case import Case
from scripts.chaos_run.project import toy_model
from tests.faults.test_chaos import chaos
from tests.harness import Sandbox

pytestmark = pytest.mark.slow

SPOILERS = []


def spoils(check, kind, words):
    def register(spoil):
        SPOILERS.append(pytest.param(check, spoil, kind, words, id=spoil.__name__))

    return register


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    features = ("repeats", "confirm", "callbacks", "updates")
    with contextlib.closing(Sandbox(tmp_path_factory.mktemp("chaos"))) as own:
        chaos(own, "--faults", 0, "--trials", 2, "--keep", "--only", "kill trial", "--features", *features)
        return pickle.loads(next(own.folder.glob("*/chaos1/evidence.pickle")).read_bytes())


def diary_of(evidence, number, key="step"):
    seed = evidence.trials[number]["seed"]
    return [each for each in evidence.diary if each.get("seed") == seed and key in each]


def tally(evidence):
    return [each["tally"] for each in evidence.diary if "tally" in each][-1]


def hand_over_first_step(evidence):
    evidence.winner["model"] = toy_model.undisturbed(
        evidence.winner["model"]["lineage"][:1], evidence.orders.settings["config"]["model_bytes"]
    )


@spoils(steps.states, "lost", "is failed")
def a_failed_trial(evidence):
    evidence.trials[0]["state"] = "failed"


@spoils(steps.states, "lost", "does not list")
def a_forgotten_trial(evidence):
    del evidence.trials[0]


@spoils(steps.histories, "counted twice", "reports")
def a_repeated_step(evidence):
    evidence.trials[0]["history"].append(evidence.trials[0]["history"][-1])


@spoils(steps.histories, "lost", "with the steps")
def a_missing_step(evidence):
    del evidence.trials[0]["history"][3]


@spoils(steps.histories, "wrong", "did not make")
def an_invented_value(evidence):
    evidence.trials[0]["history"][3]["metrics"]["loss"] += 1


@spoils(steps.histories, "wrong", "scores")
def another_score(evidence):
    evidence.trials[0]["score"] += 1


@spoils(steps.values, "wrong", "made step 4 from step 3 of trial 1")
def a_resume_from_another_trial(evidence):
    diary_of(evidence, 0)[3]["lineage"][:3] = diary_of(evidence, 1)[2]["lineage"]


@spoils(steps.values, "lost", "random state")
def another_random_state(evidence):
    diary_of(evidence, 0)[3]["loss"] = evidence.trials[0]["history"][3]["metrics"]["loss"] = 7


@spoils(steps.last_attempts, "lost", "made 9 steps")
def a_last_step_that_never_arrived(evidence):
    evidence.trials[0]["step"] -= 1


@spoils(steps.ends, "lost", "shows as lost")
def an_ignored_end(evidence):
    evidence.trials[0]["ends"] = [("completed", "lost")]


@spoils(steps.ends, "counted twice", "completed 2 times")
def a_second_completion(evidence):
    evidence.trials[0]["attempts"].append(evidence.trials[0]["attempts"][-1])


@spoils(steps.total, "counted twice", "it counts")
def a_step_too_many_in_the_total(evidence):
    evidence.status["steps"] += 1


@spoils(steps.queues, "stuck", "pending in result")
def a_pending_message(evidence):
    evidence.pending["result"] = 1


@spoils(search.trial_count, "counted twice", "trials, not")
def a_trial_too_many(evidence):
    evidence.orders.settings["trials"] -= 1


@spoils(search.trial_count, "lost", "trials, not")
def a_trial_too_few(evidence):
    evidence.orders.settings["trials"] += 1


@spoils(search.repeats, "wrong", "ran 1 times")
def a_missing_repeat(evidence):
    del evidence.trials[1]


@spoils(search.repeats, "wrong", "shows a mean")
def another_mean(evidence):
    evidence.trials[0]["spread"]["means"]["loss"] += 0.01


@spoils(search.confirmation, "wrong", "were confirmed")
def an_unconfirmed_leader(evidence):
    evidence.trials = [each for each in evidence.trials if not each["confirming"]]


@spoils(search.target, "wrong", "did not end")
def an_ignored_target(evidence):
    evidence.orders.settings["target"] = 9


@spoils(search.target, "wrong", "the best value that was made")
def a_target_that_nobody_reached(evidence):
    evidence.orders.settings["target"] = 0
    evidence.status["reason"] = "trial 0 reached the target of 0"


@spoils(search.step_budget, "wrong", "on a budget")
def an_overrun_step_budget(evidence):
    evidence.orders.settings |= {"step_budget": 9, "max_concurrent": 1}


@spoils(search.step_budget, "lost", "ended it after")
def a_step_budget_that_ends_early(evidence):
    evidence.orders.settings |= {"step_budget": 999, "max_concurrent": 1}
    evidence.status["reason"] = "the budget of 999 steps is spent"


@spoils(search.time_budget, "wrong", "after the last fault")
def an_overrun_time_budget(evidence):
    evidence.orders.settings["time_budget"] = 1
    evidence.orders.calm_since = 0
    for second, entry in enumerate(evidence.diary):
        entry["time"] = second


@spoils(search.time_budget, "lost", "ended it after")
def a_time_budget_that_ends_early(evidence):
    evidence.orders.settings["time_budget"] = 3600
    evidence.status["reason"] = "the time budget of 1h is spent"


@spoils(search.updates, "wrong", "constants from before")
def outdated_constants(evidence):
    last = max(each["number"] for each in evidence.trials if not each["confirming"])
    diary_of(evidence, last, "child")[0]["edition"] = 0


@spoils(search.updates, "lost", "revision 1")
def a_lost_update(evidence):
    evidence.status["revision"] = 1


@spoils(search.pauses, "wrong", "nothing ran")
def a_step_in_a_pause(evidence):
    made_at = diary_of(evidence, 0)[3]["time"]
    evidence.orders.standstills.append((made_at - 0.01, made_at + 0.01))


@spoils(search.callbacks, "lost", "never heard")
def an_unheard_result(evidence):
    tally(evidence)["results"].pop()


@spoils(search.callbacks, "counted twice", "heard twice")
def an_end_heard_twice(evidence):
    tally(evidence)["ends"].append(0)


@spoils(weights.storage, "orphans", "no trial holds")
def a_leaked_checkpoint(evidence):
    evidence.stored.add("leaked")


@spoils(weights.storage, "lost", "are gone")
def a_deleted_checkpoint(evidence):
    evidence.stored.pop()


@spoils(weights.winner, "wrong", "is the best, not")
def another_winner(evidence):
    evidence.winner["number"] += 1


@spoils(weights.winner, "lost", "says: no")
def a_winner_without_weights(evidence):
    evidence.winner = {"error": "no"}


@spoils(weights.winner, "wrong", "are none that")
def a_changed_byte(evidence):
    evidence.winner["model"]["weights"] += b"0"


@spoils(weights.winner, "wrong", "are of step 1 and")
def another_steps_weights(evidence):
    hand_over_first_step(evidence)


@spoils(weights.winner, "lost", "nothing kept it from saving")
def a_caveat_without_a_fault(evidence):
    hand_over_first_step(evidence)
    evidence.winner["caveats"] = ["The weights were saved at step 1"]


@spoils(weights.winner, "wrong", "were trained with")
def another_config(evidence):
    evidence.winner["params"]["x"] += 1


@spoils(weights.kept, "wrong", "are none that")
def swapped_checkpoints(evidence):
    first, second, *_ = (each for each in evidence.trials if each["model"])
    first["model"] = second["model"]


def test_every_check_has_a_spoiler():
    assert {each.values[0] for each in SPOILERS} == {*steps.CHECKS, *search.CHECKS, *weights.CHECKS}


@pytest.mark.parametrize(("check", "spoil", "kind", "words"), SPOILERS)
def test_a_check_fails_on_spoilt_evidence(evidence, check, spoil, kind, words):
    assert not list(check(Case(evidence)))
    spoilt = copy.deepcopy(evidence)
    spoil(spoilt)
    assert any(each.kind == kind and words in each.text for each in check(Case(spoilt)))
    assert judge(spoilt)
