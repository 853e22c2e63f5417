"""Plug-ins that kill or block their driver."""

import pytest

from tests.harness import wait_for

pytestmark = pytest.mark.slow

CODE = """
import os, signal, time, hpod

def train(config, trial):
    for step in trial.steps():
        trial.report({"loss": config["x"] / step})

class Exits(hpod.Callback):
    def on_trial_complete(self, **info): os._exit(9)

class EatsMemory(hpod.Searcher):
    def suggest(self, number, history): os.kill(os.getpid(), signal.SIGKILL)

class CrashesWhenBuilt(hpod.Scheduler):
    def __init__(self): os._exit(11)

class Blocks(hpod.Scheduler):
    def on_result(self, trial, result): time.sleep(3600)

class Hangs(hpod.Callback):
    def on_trial_complete(self, **info): time.sleep(3600)
"""


def submit(box, name, setting):
    box.write("code_.py", CODE)
    keys = "minimize: loss\ntrials: 3\nmax_steps: 2\nspace: {x: 'uniform(0, 1)'}"
    box.write("e.yaml", f"run: code_.py:train\n{keys}\n{setting}")
    box.hpod("submit", "e.yaml", "--name", name)


def reach(box, name, state):
    return wait_for(lambda: (now := box.json("status", name))["state"] == state and now, f"{name} {state}")


def test_an_experiment_that_kills_its_drivers_is_paused_and_hears_its_user(own):
    own.hpod("broker", "start")
    own.start("worker", "--workers", "2")
    submit(own, "callback", "callbacks: ['code_.py:Exits']")
    submit(own, "searcher", "searcher: code_.py:EatsMemory")
    submit(own, "scheduler", "scheduler: code_.py:CrashesWhenBuilt")

    reason = reach(own, "searcher", "paused")["reason"]
    assert "the searcher code_.py:EatsMemory ended 5 drivers in a row" in reason and "SIGKILL" in reason
    own.hpod("update", "searcher", "--set", "searcher=random", "--yes")
    assert reach(own, "searcher", "completed")["trials"]["completed"]

    assert "CrashesWhenBuilt ended 3 drivers" in reach(own, "scheduler", "paused")["reason"]
    own.hpod("resume", "scheduler")  # which crashes again, before it is recorded
    own.hpod("cancel", "scheduler")
    reach(own, "scheduler", "cancelled")

    # Its trials may all have ended before the third crash, and then there is nothing left to pause.
    def said():
        status = own.json("status", "callback")
        return status["state"] != "running" and [status["reason"], *status["warnings"]]

    assert any("callback Exits ended 3 drivers" in each for each in wait_for(said))


def test_a_plugin_that_never_returns_holds_up_neither_the_end_nor_a_cancel(own):
    own.hpod("broker", "start")
    own.start("worker", "--workers", "2")
    submit(own, "callback", "callbacks: ['code_.py:Hangs']")
    submit(own, "scheduler", "scheduler: code_.py:Blocks")
    wait_for(lambda: "Blocks has been busy" in (own.json("status", "scheduler")["waiting"] or ""))
    own.hpod("cancel", "scheduler")
    reach(own, "scheduler", "cancelled")
    assert "ended without the callback Hangs" in reach(own, "callback", "completed")["warnings"][0]
