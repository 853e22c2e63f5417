"""The evidence on one experiment, with each trial's history matched to its diary."""

from __future__ import annotations

from dataclasses import dataclass

from scripts.chaos_run.evidence import Evidence


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str


class Trial:
    def __init__(self, shown: dict, diary: list[dict]) -> None:
        self.shown = shown
        self.number: int = shown["number"]
        self.seed: int = shown["seed"]
        self.state: str = shown["state"]
        own = [each for each in diary if each.get("seed") == self.seed]
        self.starts = [each for each in own if "child" in each]
        self.made = [each for each in own if "step" in each]
        self.steps: list[int] = [each["step"] for each in shown["history"]]
        self.losses: list[float] = [each["metrics"]["loss"] for each in shown["history"]]
        written = {(each["step"], each["loss"]): each for each in self.made}
        #: The diary's entry for each step that counts, or None if it has none.
        self.counted = [written.get(each) for each in zip(self.steps, self.losses, strict=True)]

    def __str__(self) -> str:
        return f"trial {self.number}"

    def lineage(self, step: int) -> list | None:
        return next((each["lineage"] for each in self.counted if each and each["step"] == step), None)

    @property
    def best_step(self) -> int:
        return self.steps[self.losses.index(min(self.losses))]


class Case:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.orders = evidence.orders
        self.settings = evidence.orders.settings
        self.status = evidence.status
        self.trials = [Trial(each, evidence.diary) for each in evidence.trials]
        self.by_seed = {each.seed: each for each in self.trials}
        self.searching = [each for each in self.trials if not each.shown["confirming"]]
        self.confirming = [each for each in self.trials if each.shown["confirming"]]
        self.is_command = bool(self.settings.get("command"))
        scheduler = self.settings["scheduler"]
        self.scheduler: dict = {"name": scheduler} if isinstance(scheduler, str) else scheduler

    def was_ended_by(self, key: str) -> bool:
        """Whether hpod names that setting as the reason for the end."""
        words = {
            "target": "reached the target",
            "step_budget": "steps is spent",
            "time_budget": "time budget",
        }
        return self.settings.get(key) is not None and words[key] in self.status["reason"]

    @property
    def was_cut_off(self) -> bool:
        return any(map(self.was_ended_by, ("target", "step_budget", "time_budget")))
