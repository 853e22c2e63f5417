"""Compares what hpod shows with what was ordered, with the trials' diary, and with an undisturbed run."""

from __future__ import annotations

import os

from hpod.client.client import Client
from hpod.store.store import Store
from scripts.chaos_run.checks import search, steps, weights
from scripts.chaos_run.checks.case import Case, Finding
from scripts.chaos_run.evidence import Evidence, Orders, collect, read_diary

__all__ = ["FINDINGS", "Finding", "check", "judge", "read_diary"]

FINDINGS = ("lost", "counted twice", "stuck", "wrong", "orphans")


def judge(evidence: Evidence) -> list[Finding]:
    status = evidence.status
    if request := evidence.orders.unanswered:
        return [Finding("stuck", f"the request to {request} came to no end: {status['waiting']}")]
    if status["state"] != "completed":
        why = status["waiting"] or status["reason"]
        return [Finding("stuck", f"it is {status['state']}: {why} {status['trials']}")]
    case = Case(evidence)
    # Each group relies on what those before it have established.
    for checks in (steps.CHECKS, (*search.CHECKS, *weights.CHECKS)):
        if found := [finding for each in checks for finding in each(case)]:
            return found
    return []


def check(store: Store, name: str, diary: list[dict]) -> list[Finding]:
    """For an experiment of the chaos project that nobody has steered, once its driver has left."""
    settings = Client(store).experiment(name).results().settings
    return judge(collect(store, name, diary, Orders(settings, settings["trials"]), os.environ))
