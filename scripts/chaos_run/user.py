"""A user who updates, pauses and resumes an experiment while the faults fall."""

from __future__ import annotations

import copy
import random
import threading
import time
from collections.abc import Callable

from hpod.client.experiment import Experiment
from hpod.model.errors import BrokerAwayError, HpodError
from scripts.chaos_run.evidence import Orders
from scripts.chaos_run.plans import Plan


class User(threading.Thread):
    def __init__(self, experiment: Experiment, plan: Plan) -> None:
        super().__init__(daemon=True)
        self.orders = Orders(copy.deepcopy(plan.settings), first_trials=plan.settings["trials"])
        self.leaves = threading.Event()
        self._experiment = experiment
        self._features = plan.features
        self._random = random.Random(plan.settings["seed"])

    def run(self) -> None:
        actions = 2 * [self._update] if "updates" in self._features else []
        actions += 2 * [self._pause] if "pauses" in self._features else []
        for action in self._random.sample(actions, len(actions)):
            if self.leaves.wait(self._random.uniform(0.5, 5)):
                return
            self.orders.unanswered = action.__name__.strip("_")
            try:
                action()
            except Exception as error:
                self.orders.unanswered += f" ({error!r})"
                return
            self.orders.unanswered = None

    def _update(self) -> None:
        settings = self.orders.settings
        settings["config"]["edition"] += 1
        sets = [f"config.edition={settings['config']['edition']}"]
        if "pbt" not in self._features:
            settings["trials"] += 1
            sets.append(f"trials={settings['trials']}")
        if "asha" in self._features:
            settings["min_steps"] = self._random.choice((2, 3, 4))
            sets.append(f"min_steps={settings['min_steps']}")
        self._insist(lambda: self._experiment.update(sets=sets))

    def _pause(self) -> None:
        self._insist(self._experiment.pause)
        # Otherwise the resume meets trials that are still on their way out.
        if self._random.random() < 0.7 and self._await_standstill():
            began = time.time()
            time.sleep(1)
            self.orders.standstills.append((began, time.time()))
        self._insist(self._experiment.resume)

    def _await_standstill(self) -> bool:
        """False if the experiment was already ending, or has no driver to pause it yet."""
        while not self.leaves.wait(0.2):
            status = self._insist(lambda: self._experiment.status(queues=False))
            if status.state != "paused":
                return False
            if not status.trials["running"]:
                return True
        raise TimeoutError("its trials never stopped")

    def _insist(self, request: Callable[[], object]) -> object:
        while True:
            try:
                return request()
            except BrokerAwayError:
                if self.leaves.wait(0.5):
                    raise
            except HpodError as error:
                if "so it cannot be" not in str(error):  # it has ended meanwhile
                    raise
                return None
