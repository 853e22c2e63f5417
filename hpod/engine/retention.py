"""Which ended trials keep their checkpoint and outputs."""

from __future__ import annotations

from hpod.engine.state import State
from hpod.model.trial import dominates


def prune(state: State) -> None:
    objectives = state.settings.objectives
    keep = state.settings.checkpoint.keep
    candidates = [
        trial
        for trial in (state.trials[each] for each in sorted(state.keepers))
        # A discarded trial may be restored, and a run cannot be ranked before its repeats have ended.
        if not trial.discarded
        and not state.unfinished.intersection(state.runs[trial.point, trial.confirming])
    ]
    ranked = sorted(
        (each for each in candidates if each.number in state.ranks), key=lambda t: state.ranks[t.number]
    )
    if len(objectives) > 1 and len(ranked) > keep:
        losses = [each.mean_losses(objectives) for each in ranked]
        ranked.sort(
            key=lambda trial: any(dominates(other, trial.mean_losses(objectives)) for other in losses)
        )
    kept = {each.number for each in ranked[:keep]}
    for trial in candidates:
        if trial.number not in kept:
            state.touch(trial.number)
            trial.best = trial.outputs = None
    state.reindex()
