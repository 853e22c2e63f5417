"""One configuration run on several seeds: `repeats` and `confirm`."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from hpod.engine.phases import ExperimentEvent
from hpod.engine.state import State
from hpod.model.progress import Objective
from hpod.model.spreads import differ, doubts, student_quantile
from hpod.model.states import TrialState
from hpod.model.trial import Spread, Trial


def summarise(state: State, point: int, confirming: bool) -> bool:
    """Give the runs of a configuration their spread. False while one of them has not ended."""
    numbers = state.runs[point, confirming]
    runs = [state.trials[each] for each in numbers]
    done = all(each.state.ended for each in runs)
    if len(runs) > 1 or confirming:
        spread = spread_of(runs, state.settings.objectives) if done else None
        for run in runs:
            if run.spread != spread:
                state.touch(run.number).spread = spread
    return done


def spread_of(runs: Sequence[Trial], objectives: Sequence[Objective]) -> Spread | None:
    scores = []
    failed = 0
    for run in (each for each in runs if not each.discarded):
        if run.state is not TrialState.FAILED and math.inf not in run.losses(objectives):
            scores.append(run.progress.scores)
        elif run.state is not TrialState.CANCELLED:
            failed += 1
    if not scores:
        return None
    means = {each.name: statistics.mean(run[each.name] for run in scores) for each in objectives}
    if len(scores) == 1:
        return Spread(1, means, None, None, failed)
    first = objectives[0].name
    deviation = statistics.stdev(run[first] for run in scores)
    margin = student_quantile(len(scores) - 1) * deviation / math.sqrt(len(scores))
    return Spread(len(scores), means, deviation, (means[first] - margin, means[first] + margin), failed)


def runs_reaching(state: State, goal: float) -> list[Trial]:
    """Those of a configuration whose mean loss is at most `goal`. One lucky seed does not count."""
    objectives = state.settings.objectives
    for rank in sorted(rank for rank in state.ranks.values() if rank[1] <= goal):
        leader = state.trials[rank[-1]]
        runs = [state.trials[each] for each in state.runs[leader.point, leader.confirming]]
        is_scored = all(
            each.state.ended or (each.number in state.ranks and not each.handicap) for each in runs
        )
        spread = spread_of(runs, objectives) if is_scored and not leader.handicap else None
        if spread and objectives[0].loss(spread.means[objectives[0].name]) <= goal:
            return runs
    return []


def start_confirming(state: State) -> bool:
    """Queue fresh runs of the leaders. False if there is nothing to confirm."""
    confirm = state.settings.confirm
    if confirm is None or not state.machine.move_stage(ExperimentEvent.CONFIRM):
        return False
    leaders: dict[int, Trial] = {}
    for rank in sorted(rank for rank in state.ranks.values() if not state.trials[rank[-1]].confirming):
        if len(leaders) < confirm.top:
            leaders.setdefault(state.trials[rank[-1]].point, state.trials[rank[-1]])
    for baseline in state.baselines():
        if baseline.number in state.ranks and not baseline.confirming:
            leaders.setdefault(baseline.point, baseline)
    before = len(state.trials)
    for leader in leaders.values():
        for _ in range(confirm.seeds - len(state.runs[leader.point, True])):
            trial = state.add_trial(leader.point, dict(leader.params), confirming=True)
            trial.asked = leader.asked
            trial.baseline = leader.baseline
    state.reindex()
    return len(state.trials) > before


def confirmation(state: State) -> str:
    """What the fresh seeds showed, in a sentence or two."""
    objective = state.settings.objectives[0]
    found = [
        (state.runs[point, False][0], spread)
        for (point, confirming), numbers in list(state.runs.items())
        if confirming and numbers and (spread := state.trials[numbers[0]].spread)
    ]
    if not found:
        return ""
    found.sort(key=lambda each: objective.loss(each[1].means[objective.name]))
    winner, best = found[0]
    text = f"On {best.runs} fresh seeds the configuration of trial {winner} has a mean of "
    text += f"{best.means[objective.name]:.4g}"
    if best.interval:
        text += f" (95% interval {best.interval[0]:.4g} to {best.interval[1]:.4g})"
    ties = [str(number) for number, other in found[1:] if not differ(best, other, objective.name)]
    if ties:
        text += f". It is a tie with that of trial {', '.join(ties)}: the seeds cannot tell them apart"
    elif found[1:] and not doubts(best):
        text += ", clearly ahead of the other leaders"
    reruns = ", ".join(map(str, state.runs[state.trials[winner].point, True]))
    return " ".join([f"{text}.", *doubts(best), f"Its fresh runs are the trials {reruns}."])
