"""The search did what was ordered: its trials, budgets, repeats, updates, pauses and callbacks."""

from __future__ import annotations

import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from scripts.chaos_run.checks.case import Case, Finding, Trial

_REACTION_S = 3.0  # for a driver on a busy machine to end the trials


def _groups(trials: Iterable[Trial]) -> dict[int, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.shown["configuration"]].append(trial)
    return groups


def _mean(runs: list[Trial]) -> float:
    scores = [min(each.losses) for each in runs if each.losses]
    return statistics.mean(scores) if scores else math.inf


def expected_winner(case: Case) -> Trial | None:
    """The best run of the configuration with the best mean, on fresh seeds if there are any."""
    best = min(_groups(case.confirming or case.searching).values(), key=_mean, default=[])
    return min((each for each in best if each.losses), key=lambda each: min(each.losses), default=None)


def trial_count(case: Case) -> Iterator[Finding]:
    ordered = case.settings["trials"] * case.settings.get("repeats", 1)
    if (made := len(case.searching)) > ordered:
        yield Finding("counted twice", f"it has {made} trials, not {ordered}")
    elif made < ordered and not case.was_cut_off:
        yield Finding("lost", f"it has {made} trials, not {ordered}: {case.status['reason']}")


def repeats(case: Case) -> Iterator[Finding]:
    for configuration, runs in _groups(case.searching).items():
        given = {each.lineage(1)[0][1] for each in runs if each.steps}
        if len({each.seed for each in runs}) != case.settings.get("repeats", 1) or len(given) > 1:
            yield Finding("wrong", f"configuration {configuration} ran {len(runs)} times, with x in {given}")
    for runs in (*_groups(case.searching).values(), *_groups(case.confirming).values()):
        shown = runs[0].shown["spread"]["means"]["loss"] if runs[0].shown["spread"] else math.inf
        if len(runs) > 1 and not math.isclose(shown, _mean(runs)):
            yield Finding("wrong", f"{runs[0]} shows a mean of {shown}, not {_mean(runs)}")


def confirmation(case: Case) -> Iterator[Finding]:
    confirm = case.settings.get("confirm") or {"top": 0, "seeds": 0}
    scored = {key: runs for key, runs in _groups(case.searching).items() if _mean(runs) < math.inf}
    leaders = sorted(scored, key=lambda key: _mean(scored[key]))[: confirm["top"]]
    runs = Counter(each.shown["configuration"] for each in case.confirming if each.state == "completed")
    # Those that led before an update let the search go on may have been confirmed too.
    has_others = runs.keys() - leaders and not case.settings["config"]["edition"]
    if has_others or any(runs[each] != confirm["seeds"] for each in leaders):
        yield Finding("wrong", f"the configurations {leaders} lead, and {dict(runs)} were confirmed")


def target(case: Case) -> Iterator[Finding]:
    if (wanted := case.settings.get("target")) is None:
        return
    made = min((step["loss"] for each in case.searching for step in each.made), default=math.inf)
    best = min(map(_mean, _groups(case.searching).values()), default=math.inf)
    if case.was_ended_by("target") and made > wanted:
        yield Finding("wrong", f"{case.status['reason']}, but the best value that was made is {made}")
    if case.was_ended_by("target") and made <= wanted < best:
        yield Finding("lost", f"{case.status['reason']}, but the best score is {best}")
    if best <= wanted and not case.was_cut_off:
        yield Finding("wrong", f"a score of {best} did not end the search: {case.status['reason']}")


def step_budget(case: Case) -> Iterator[Finding]:
    if (budget := case.settings.get("step_budget")) is None:
        return
    made = sum(max((step["step"] for step in each.made), default=0) for each in case.searching)
    counted = sum(len(each.steps) for each in case.searching)
    if case.was_ended_by("step_budget") and made < budget:
        yield Finding("lost", f"a budget of {budget} steps ended it after {made}")
    # Without a driver, the trials that were given out run to their end.
    if counted > budget + case.settings["max_concurrent"] * case.settings["max_steps"]:
        yield Finding("wrong", f"it made {counted} steps on a budget of {budget}")


def time_budget(case: Case) -> Iterator[Finding]:
    """Faults blur what time counts, so it is bounded: by the whole span, and by the work after the last."""
    times = sorted(entry["time"] for each in case.searching for entry in (*each.starts, *each.made))
    if (budget_s := case.settings.get("time_budget")) is None or not times:
        return
    if case.was_ended_by("time_budget") and (span_s := max(times[-1], case.orders.calm_since) - times[0]) < (
        budget_s - _REACTION_S
    ):
        yield Finding("lost", f"a budget of {budget_s} s ended it after {span_s:.1f} s")
    calm = [each for each in times if each > case.orders.calm_since]
    step_s = case.settings["config"]["step_seconds"]
    worked_s = sum(min(later - earlier, step_s) for earlier, later in itertools.pairwise(calm))
    if worked_s > budget_s + _REACTION_S:
        yield Finding("wrong", f"trials ran for {worked_s:.1f} s after the last fault, on {budget_s} s")


def updates(case: Case) -> Iterator[Finding]:
    """Each update orders one more configuration, which runs with its constants or later ones."""
    for trial in case.searching:
        needed = trial.shown["configuration"] - case.orders.first_trials + 1
        if any(each["edition"] < needed for each in trial.starts):
            yield Finding("wrong", f"{trial} ran with the constants from before the update that ordered it")
    if (revision := case.status["revision"]) != case.settings["config"]["edition"]:
        yield Finding(
            "lost", f"it is at revision {revision} after {case.settings['config']['edition']} updates"
        )


def pauses(case: Case) -> Iterator[Finding]:
    for began, ended in case.orders.standstills:
        for trial in case.trials:
            if steps := [each["step"] for each in trial.counted if began < each["time"] < ended]:
                yield Finding("wrong", f"{trial} made the steps {steps} while hpod said that nothing ran")


def callbacks(case: Case) -> Iterator[Finding]:
    if not case.settings.get("callbacks"):
        return
    tallies = [each["tally"] for each in case.evidence.diary if "tally" in each]
    tally = tallies[-1] if tallies else {"results": [], "ends": []}
    heard = Counter([*map(tuple, tally["results"]), *((number, "end") for number in tally["ends"])])
    due = {(each.number, event) for each in case.trials if each.steps for event in (*each.steps, "end")}
    if missed := due - heard.keys():
        yield Finding("lost", f"the callback never heard of (trial, step) {sorted(missed, key=str)[:9]}")
    if twice := [event for event, times in heard.items() if times > 1]:
        yield Finding("counted twice", f"the callback heard twice of (trial, step) {twice[:9]}")


CHECKS = (trial_count, repeats, confirmation, target, step_budget, time_budget, updates, pauses, callbacks)
