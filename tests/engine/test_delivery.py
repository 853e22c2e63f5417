"""The engine under duplicated, delayed and re-batched messages, and under restarts."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hpod.engine.engine import Engine, Setup
from hpod.engine.inputs import Inputs, Suggestion
from hpod.model import codec
from hpod.model.experiment import Round
from hpod.model.messages import Blob, Checkpoint, Ended, Message, Queue, Reported, Saved, Started
from hpod.model.plugins import Scheduler, Searcher
from hpod.model.states import Outcome
from hpod.model.trial import Trial
from hpod.spec.loading import load_mapping

TRIALS, STEPS = 4, 4
SETTINGS = load_mapping(
    {"minimize": "loss", "space": {"x": "uniform(0, 1)"}, "trials": TRIALS, "checkpoint": {"keep": 2}},
    needs_code=False,
)
SETUP = Setup(SETTINGS, 1, Searcher, Scheduler)


def messages_of(work, fates):
    """What the attempt posts. `fates` has, by trial, where and how each ticket breaks off."""
    breaks = fates[work.trial]
    last, outcome = breaks[work.ticket - 1] if work.ticket <= len(breaks) else (STEPS, Outcome.COMPLETED)
    progress, bodies = work.progress.copy(), [Started(0, "worker", "host")]
    for step in range(progress.step + 1, last + 1):
        metrics = {"loss": (work.trial * 7 + step * 3) % 5}
        best = progress.add(step, metrics, SETTINGS.scoring)
        bodies.append(Reported(0, step, progress.reports, metrics))
        if best or step == 2:
            bodies.append(
                Saved(Checkpoint(Blob(f"{work.trial}:{work.ticket}:{step}", 1, ""), progress.copy()), best)
            )
    place = (work.trial, work.ticket)
    return [
        Message(Queue.RESULT, f"{place}{sequence}", body, "supervisor", *place, sequence)
        for sequence, body in enumerate([*bodies, Ended(0, outcome, "why")])
    ]


def run(fates, rng=None):
    engine, stored, memories = Engine(SETUP), {}, {}
    pending, seen, uploaded, deleted = [], [], set(), []
    inputs = Inputs(0, proposals=[Suggestion(point, {"x": point / 10}) for point in range(TRIALS)])
    while pending or inputs.proposals:
        if not inputs.proposals:
            inputs.messages = list(pending)
            if rng:
                inputs.messages = rng.sample(pending, rng.randint(1, len(pending)))
                inputs.messages += rng.sample(seen + pending, rng.randint(0, min(3, len(seen))))
                rng.shuffle(inputs.messages)
                if rng.random() < 0.5:  # what is oldest comes in the end
                    inputs.messages.append(pending[0])
        round = codec.decode(Round, codec.pack(engine.decide(inputs)))
        actioned = set(round.observed.get("result", ()))
        seen += [each for each in pending if each.id in actioned]
        pending = [each for each in pending if each.id not in actioned]
        pending += [each for work in round.work for each in messages_of(work, fates)]
        uploaded |= {each.body.checkpoint.blob for each in pending if isinstance(each.body, Saved)}
        assert not any(work.checkpoint in deleted for work in round.work)
        deleted += round.deletions
        stored |= {each.number: codec.pack(each) for each in round.trials}
        memories |= round.memories
        trials = [codec.decode(Trial, stored[number]) for number in sorted(stored)]
        if rng and rng.random() < 0.3:
            engine = Engine(SETUP, round, trials, memories)
        inputs = Inputs(0)
    assert len(deleted) == len(set(deleted))
    assert uploaded - set(deleted) == {blob for each in trials for blob in each.blobs()}
    standing = round.standing
    return (
        [(each.state, each.progress, each.best, [one.outcome for one in each.attempts]) for each in trials],
        (standing.state, standing.steps, standing.counts, standing.best),
    )


BREAK = st.tuples(st.integers(0, STEPS), st.sampled_from([Outcome.ERROR, Outcome.PREEMPTED, Outcome.LOST]))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(st.lists(BREAK, max_size=3), min_size=TRIALS, max_size=TRIALS), st.randoms(use_true_random=True)
)
def test_the_outcome_does_not_depend_on_how_messages_are_delivered(fates, rng):
    expected = run(fates)
    assert expected[1][0].ended
    assert run(fates, rng) == expected
