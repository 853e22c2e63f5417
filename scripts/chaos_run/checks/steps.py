"""Every trial ended for a good reason, and each of its steps counts once, with the right value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from scripts.chaos_run.checks.case import Case, Finding
from scripts.chaos_run.project import toy_model


def states(case: Case) -> Iterator[Finding]:
    allowed = {"completed"}
    allowed |= {"stopped"} if case.scheduler["name"] == "asha" else set()
    allowed |= {"cancelled"} if case.was_cut_off else set()
    for trial in case.trials:
        reason = trial.shown["reason"]
        is_early = trial.state == "completed" and trial.shown["step"] != case.settings["max_steps"]
        if trial.state not in allowed or (is_early and "reached the target" not in reason):
            yield Finding("lost", f"{trial} is {trial.state} at step {trial.shown['step']}: {reason}")
    if unknown := {each["seed"] for each in case.evidence.diary if "seed" in each} - case.by_seed.keys():
        yield Finding("lost", f"trials with the seeds {sorted(unknown)} ran, and hpod does not list them")


def histories(case: Case) -> Iterator[Finding]:
    for trial in case.trials:
        if len(set(trial.steps)) < len(trial.steps) or trial.shown["reports"] > trial.shown["step"]:
            text = f"{trial} counts {trial.shown['reports']} reports, of the steps {trial.steps}"
            yield Finding("counted twice", text)
        elif trial.steps != list(range(1, trial.shown["step"] + 1)):
            yield Finding("lost", f"{trial} is at step {trial.shown['step']}, with the steps {trial.steps}")
        elif unknown := [step for step, each in zip(trial.steps, trial.counted, strict=True) if not each]:
            yield Finding("wrong", f"{trial} has values at the steps {unknown} that it did not make there")
        elif trial.losses and trial.shown["score"] != min(trial.losses):
            yield Finding("wrong", f"{trial} scores {trial.shown['score']}, not {min(trial.losses)}")


def values(case: Case) -> Iterator[Finding]:
    """Each step went on from the model of the one before, with the random state of an undisturbed run."""
    interval = case.scheduler.get("interval")
    for trial in case.trials:
        for entry in filter(None, trial.counted):
            step = entry["step"]
            before = entry["lineage"][:-1]
            source = case.by_seed.get(before[-1][0]) if before else trial
            may_take_over = interval and (step - 1) % interval == 0
            follows = before == (source and source.lineage(step - 1) if step > 1 else [])
            if not follows or not (source is trial or may_take_over):
                yield Finding("wrong", f"{trial} made step {step} from step {len(before)} of {source}")
                break
            if entry["loss"] != toy_model.loss(toy_model.undisturbed(entry["lineage"])):
                yield Finding("lost", f"{trial} lost its random state before step {step}")
                break


def last_attempts(case: Case) -> Iterator[Finding]:
    """A function waits at `report`, so all that it made before a regular end counts. A program runs on."""
    for trial in () if case.is_command else case.trials:
        for attempt in trial.shown["attempts"]:
            made = [each["step"] for each in trial.made if each["pid"] == attempt["pid"]]
            if attempt["outcome"] in ("completed", "stopped") and made and made[-1] != trial.shown["step"]:
                yield Finding("lost", f"{trial} made {made[-1]} steps, but hpod has {trial.shown['step']}")


def ends(case: Case) -> Iterator[Finding]:
    """Every end that the broker holds is either its attempt's outcome or shown as superseded."""
    for trial in case.trials:
        for posted, shown in trial.shown["ends"]:
            if shown not in (posted, "superseded"):
                yield Finding("lost", f"{trial}'s end ({posted}) shows as {shown}")
        if (times := Counter(each["outcome"] for each in trial.shown["attempts"])["completed"]) > 1:
            yield Finding("counted twice", f"{trial} completed {times} times")


def total(case: Case) -> Iterator[Finding]:
    # A trial that was ended after a resume may have been further before.
    least = sum(each.shown["step"] for each in case.trials)
    most = sum(
        max((step["step"] for step in each.made), default=0)
        if each.state in ("cancelled", "failed")
        else each.shown["step"]
        for each in case.trials
    )
    if not least <= (counted := case.status["steps"]) <= most:
        kind = "lost" if counted < least else "counted twice"
        yield Finding(kind, f"it counts {counted} steps, but its trials made from {least} to {most}")


def queues(case: Case) -> Iterator[Finding]:
    for queue, pending in case.evidence.pending.items():
        if pending:
            yield Finding("stuck", f"{pending} messages are pending in {queue}")


CHECKS = (states, histories, values, last_attempts, ends, total, queues)
