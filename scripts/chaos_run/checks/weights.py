"""The winner is the right one, and every checkpoint that is handed over holds what hpod says it does."""

from __future__ import annotations

from collections.abc import Iterator

from scripts.chaos_run.checks.case import Case, Finding, Trial
from scripts.chaos_run.checks.search import expected_winner
from scripts.chaos_run.project import toy_model


def storage(case: Case) -> Iterator[Finding]:
    held, stored = case.evidence.held, case.evidence.stored
    if stored - held:
        yield Finding("orphans", f"checkpoints that no trial holds: {sorted(stored - held)}")
    if held - stored:
        yield Finding("lost", f"checkpoints that are gone: {sorted(held - stored)}")


def winner(case: Case) -> Iterator[Finding]:
    shown = case.evidence.winner
    if (trial := expected_winner(case)) is None:
        return
    if "error" in shown:
        is_flagged = f"Trial {trial.number} has no checkpoint" in shown["error"]
        if not (is_flagged and _may_have_lost_a_save(case, trial)):
            yield Finding("lost", f"{trial} is the best, and `best --checkpoint` says: {shown['error']}")
    elif shown["number"] != trial.number:
        yield Finding("wrong", f"{trial} is the best, not trial {shown['number']}")
    else:
        yield from _check_model(case, trial, shown, "the winner's")


def kept(case: Case) -> Iterator[Finding]:
    for trial in case.trials:
        if trial.shown["model"] and trial.steps:
            yield from _check_model(case, trial, trial.shown, f"{trial}'s")


def _check_model(case: Case, trial: Trial, shown: dict, whose: str) -> Iterator[Finding]:
    model = shown["model"]
    lineage = model["lineage"]
    step = len(lineage)
    was_made = any(each["lineage"] == lineage for each in trial.made)
    if not was_made or model != toy_model.undisturbed(lineage, case.settings["config"]["model_bytes"]):
        yield Finding("wrong", f"{whose} weights (of step {step}) are none that {trial} made")
    elif lineage != trial.lineage(trial.best_step):
        text = f"{whose} weights are of step {step} and its score of step {trial.best_step}"
        if not any(f"saved at step {step}" in each for each in shown["caveats"]):
            yield Finding("wrong", f"{text}, and it says {shown['caveats']}")
        elif not _may_have_lost_a_save(case, trial):
            yield Finding("lost", f"{text}, though nothing kept it from saving")
    elif (scheduled := _scheduled(shown, step)) != [x for _, x in lineage] and not _names(shown, lineage):
        yield Finding("wrong", f"{whose} weights were trained with {lineage}, and it shows x = {scheduled}")


def _names(shown: dict, lineage: list) -> bool:
    """Whether a caveat gives the `x` that made the score."""
    x = lineage[-1][1]
    then = "the same config" if x == shown["params"]["x"] else f"x={x}"
    return any(f"It then had {then}." in each for each in shown["caveats"])


def _scheduled(shown: dict, steps: int) -> list[float]:
    """The `x` of each step, by the schedule that hpod shows."""
    changes = shown["schedule"] or [{"step": 0, "params": shown["params"]}]
    return [[each for each in changes if each["step"] <= done][-1]["params"]["x"] for done in range(steps)]


def _may_have_lost_a_save(case: Case, trial: Trial) -> bool:
    """A program's saves can be missed while its reader is frozen. A function's only with its attempt."""
    regular = ("completed", "stopped", "paused", "cancelled")
    attempts = [each for each in trial.shown["attempts"] if each["from_step"] < trial.best_step]
    return case.is_command or attempts[-1]["outcome"] not in regular


CHECKS = (storage, winner, kept)
