"""The kinds of figure. Each gives its panels, or raises NothingToDrawError."""

from __future__ import annotations

import functools
import itertools
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator, PercentFormatter

from hpod.model.errors import InputError
from hpod.model.progress import Objective, finite
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results import ranking
from hpod.results.explaining.explanation import explain
from hpod.results.explaining.margins import leaders
from hpod.results.plotting.paper import BLUE, GREEN, GREY, RED, Panel, label
from hpod.results.plotting.scores import Scale, draw_trials, role_of, scatter, score_of
from hpod.results.plotting.values import place_values
from hpod.results.source import Overview, Source
from hpod.search.discovery import space_of
from hpod.spec.priors import Prior

_FEWEST_FOR_SCALE = 8  # completed trials. With these, the early scores of stopped ones have no say in it
_MOST_CURVES = 100
_LEADING_CURVES = 10
_MOST_PARAMETERS = 18
_MOST_BARS = 12
_MOST_PAIRS = 6
_LINES = {
    "not run to the end": {"color": GREY, "linewidth": 0.5, "alpha": 0.7},
    "breaks a constraint": {"color": GREY, "linewidth": 0.5, "linestyle": ":"},
    "completed": {"color": BLUE, "linewidth": 0.6, "alpha": 0.5, "zorder": 3},
    "baseline": {"color": GREEN, "linewidth": 1.3, "linestyle": "--", "zorder": 5},
    "best": {"color": RED, "linewidth": 1.6, "zorder": 4},
}


class NothingToDrawError(InputError):
    pass


class Panels:
    def __init__(
        self, trials: Sequence[Trial], overview: Overview, source: Source, objective: Objective
    ) -> None:
        self._trials = [each for each in trials if each.attempts and not each.discarded]
        self._overview = overview
        self._source = source
        self._objective = objective
        self._ranked = leaders(trials, overview.objectives)
        self._best = self._ranked[0] if self._ranked and len(overview.objectives) == 1 else None
        self._baseline = next((each for each in self._ranked if each.baseline), None)

    def _scale(self, objective: Objective, also: Sequence[Trial | None] = ()) -> Scale:
        completed = [each for each in self._trials if each.state is TrialState.COMPLETED]
        typical = completed if len(completed) >= _FEWEST_FOR_SCALE else self._trials
        scores = (score_of(each, objective) for each in typical)
        needed = (score_of(each, objective) for each in (self._best, self._baseline, *also) if each)
        return Scale(objective, *([each for each in some if each is not None] for some in (scores, needed)))

    @functools.cached_property
    def _shares(self) -> Mapping[str, float]:
        return explain(self._trials, self._overview).importance_by_objective[self._objective.name]

    def progress(self) -> list[Panel]:
        return [self._draw_progress]

    def _draw_progress(self, axes: Any) -> None:
        objective = self._objective
        trials = sorted(self._trials, key=lambda each: (each.attempts[-1].ended or each.updated, each.number))
        has_steps = any(each.progress.step > 1 for each in trials)
        spent = itertools.accumulate(each.progress.step if has_steps else 1 for each in trials)
        places = {trial.number: steps for trial, steps in zip(trials, spent, strict=True)}
        scale = self._scale(objective)
        draw_trials(axes, trials, places, scale, self._best)
        ranks = [(rank, places[each.number]) for each in trials if (rank := each.rank([objective]))]
        so_far = itertools.accumulate((rank for rank, _ in ranks), min)
        line = [(place, objective.value(rank[1])) for rank, (_, place) in zip(so_far, ranks, strict=True)]
        if line := [each for each in line if scale.holds(each[1])]:
            line.append((max(places.values()), line[-1][1]))
            axes.step(*zip(*line, strict=True), where="post", color="black", linewidth=1, label="best so far")
        if self._baseline:
            axes.axhline(score_of(self._baseline, objective), color=GREEN, linestyle="--", linewidth=0.8)
        axes.set_xlabel("steps of all trials" if has_steps else "trials")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

    def curves(self) -> list[Panel]:
        trials = [each for each in self._trials if each.progress.step > 1]
        if not trials:
            raise NothingToDrawError("no trial has reported more than one step, so there are no curves.")
        others = random.Random(0).sample(trials, min(len(trials), _MOST_CURVES))
        wanted = (*filter(None, [self._baseline]), *self._ranked[:_LEADING_CURVES], *others)
        chosen = list({each.number: each for each in wanted}.values())[:_MOST_CURVES]
        return [functools.partial(self._draw_curves, chosen, len(trials))]

    def _draw_curves(self, trials: Sequence[Trial], total: int, axes: Any) -> None:
        name = self._objective.name
        curves = [
            [
                (each.step, finite(each.metrics[name]))
                for each in self._source.reports(trial)
                if name in each.metrics
            ]
            for trial in trials
        ]
        values = [value for curve in curves for _, value in curve if value is not None]
        scale = Scale(self._objective, values)
        for trial, curve in zip(trials, curves, strict=True):
            steps = [step for step, _ in curve]
            shown = [value if value is not None and scale.holds(value) else None for _, value in curve]
            role = "best" if trial is self._best else role_of(trial)
            if role == "baseline" and self._baseline and trial is not self._baseline:
                role = "completed"  # its other seeds
            is_dot = len(shown) - shown.count(None) == 1
            axes.plot(steps, shown, label=role, marker="." * is_dot, ms=2, **_LINES[role])
            if role == "best" and trial.baseline:
                axes.plot(steps, shown, label="baseline", **_LINES["baseline"])
        scale.apply(axes)
        axes.set_xlabel("step" + f" ({len(trials)} of {total} trials)" * (len(trials) < total))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

    def parameters(self) -> list[Panel]:
        space = space_of(self._overview.settings.space, self._trials)
        given = dict.fromkeys(name for each in self._trials if not each.baseline for name in each.params)
        names = [name for name in dict.fromkeys([*self._shares, *given]) if name in given]
        if not names:
            raise NothingToDrawError("its trials have no parameters.")
        return [
            functools.partial(self._draw_parameter, name, space[name].prior if name in space else None)
            for name in names[:_MOST_PARAMETERS]
        ]

    def _draw_parameter(self, name: str, prior: Prior | None, axes: Any) -> None:
        values = {each.number: each.params[name] for each in self._trials if name in each.params}
        places = place_values(axes, values, prior)
        draw_trials(axes, self._trials, places, self._scale(self._objective), self._best)
        axes.set_xlabel(label(name))

    def importance(self) -> list[Panel]:
        if not self._shares:
            raise NothingToDrawError(
                "its trials cannot tell which parameters matter. `hpod explain` says why."
            )
        return [self._draw_importance]

    def _draw_importance(self, axes: Any) -> None:
        names = list(self._shares)[:_MOST_BARS]
        shares = [self._shares[each] for each in names]
        bars = axes.barh(range(len(names)), shares, color=BLUE, height=0.6)
        axes.bar_label(bars, [f"{each:.0%}" for each in shares], padding=2, fontsize="small")
        axes.set_yticks(range(len(names)), [label(each, 20) for each in names])
        axes.set(xlabel=label(f"importance for {self._objective.name}"), xlim=(0, 1.2 * shares[0]))
        axes.set_xticks([each for each in axes.get_xticks() if each <= min(1.0, 1.2 * shares[0])])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.invert_yaxis()

    def front(self) -> list[Panel]:
        objectives = self._overview.objectives
        if len(objectives) == 1:
            raise NothingToDrawError("it has one objective, and a front takes several.")
        front = ranking.front(self._ranked, objectives)
        pairs = itertools.islice(itertools.combinations(objectives, 2), _MOST_PAIRS)
        return [functools.partial(self._draw_front, front, *each) for each in pairs]

    def _draw_front(self, front: Sequence[Trial], across: Objective, up: Objective, axes: Any) -> None:
        scales = [self._scale(each, front) for each in (across, up)]
        on_front = {each.number for each in front}
        points = defaultdict(list)
        for trial in self._trials:
            x, y = score_of(trial, across), score_of(trial, up)
            if x is not None and y is not None and scales[0].holds(x) and scales[1].holds(y):
                points[role_of(trial)].append((x, y))
                points["on the front"] += [(x, y)] * (trial.number in on_front)
        for scale, which in zip(scales, "xy", strict=True):
            scale.apply(axes, which)
        for role, some in points.items():
            scatter(axes, role, some)
        if len(self._overview.objectives) == 2 and front:
            edge = sorted(points["on the front"], key=lambda each: across.loss(each[0]))
            axes.step(*zip(*edge, strict=True), where="post", color=RED, linewidth=0.8)
