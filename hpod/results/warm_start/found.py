"""What one source of a warm start holds, and how to say so."""

from __future__ import annotations

from dataclasses import dataclass, field

from hpod.model.experiment import EarlierTrial
from hpod.model.states import TrialState
from hpod.model.units import count
from hpod.search.history import fitting
from hpod.spec.settings import Settings


@dataclass
class Found:
    trials: list[EarlierTrial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how it was read, and what was left out
    warnings: list[str] = field(default_factory=list)

    def usable(self, settings: Settings) -> list[EarlierTrial]:
        """Those that a searcher can place in the space."""
        if not settings.space.names:
            return self.trials
        return [each for each in self.trials if fitting(settings.space, each.params)]

    def describe(self, settings: Settings) -> list[str]:
        usable = self.usable(settings)
        states = [each.state for each in usable]
        parts = [f"{states.count(each)} {each}" for each in TrialState if each in states]
        head = count(len(usable), "trial") + (f" ({', '.join(parts)})" if parts else "")
        objective = settings.objectives[0]
        if scores := [each.scores[objective.name] for each in usable if objective.name in each.scores]:
            head += f", with {objective.name} {min(scores, key=objective.loss):.6g} at best"
        lines = [head, *self.notes]
        if outside := len(self.trials) - len(usable):
            lines.append(f"left out: {count(outside, 'trial')} outside the space")
        given = {name for each in self.trials for name in each.params}
        if self.trials and (missing := [name for name in settings.space.names if name not in given]):
            lines.append(f"it has no values of {', '.join(missing)}")
        for parameter in settings.space.parameters:
            lacking = sum(parameter.name not in each.params for each in usable)
            if lacking and parameter.name in given and parameter.when is None:
                lines.append(f"it has no value of {parameter.name} for {count(lacking, 'trial')}")
        return lines
