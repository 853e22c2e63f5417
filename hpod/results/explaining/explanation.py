"""`hpod explain`: the findings, as data and in a few lines."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from hpod.model.trial import Trial
from hpod.results import ranking
from hpod.results.explaining import early_steps, hazards, margins, parameters, sample
from hpod.results.explaining.moving import moved
from hpod.results.explaining.next_experiment import next_experiment
from hpod.results.explaining.outlook import NEGLIGIBLE, outlook
from hpod.results.explaining.parameters import Findings
from hpod.results.source import Overview, Source
from hpod.search.discovery import space_of
from hpod.spec.priors import parse_prior

_STILL_LEARNING = "The best trial was still improving at its last step, so more steps may help."


@dataclass(frozen=True, repr=False)
class Explanation:
    """What a search has shown. Printing it gives the lines of `hpod explain`.

    Attributes:
        name: The experiment's name.
        trials: How many configurations had ended.
        lines: The findings, in words.
        winner: The best `trial`, with its `score`, `runs` and `is_baseline`, or None with several
            objectives. Its `baseline` and `runners_up` also have `behind_by`, and `beyond_noise`, which is
            None without several seeds.
        bounds: The ranges that look too narrow. Each has its `parameter`, the `side` (`lower` or `upper`),
            the bound's `value`, the `objective`, and a prior as `suggestion`, or None.
        importance: Each parameter's share in the first objective, largest first. It is empty if the trials
            cannot tell.
        importance_by_objective: The same for each objective.
        interactions: The parameters that matter together.
        idle: The parameters that made no difference.
        more_trials: Whether more trials would help: `unlikely`, `possible`, or None if it is too early.
        still_learning: Whether the best trial was still improving at its last step.
        early_steps: How well early steps foretold the final order. It has `agreement` by step,
            `foretold_from`, `stopped_in_doubt`, `steps`, `stopped`, `saved_steps` and `saved_seconds`.
        failures: The regions in which trials failed. Each has a `kind` (`failed` or `diverged`), an
            expression for `--filter` as `where`, and the `count` `of` how many trials there. For the
            failures in no region, `where` is None.
        next: The keys of the experiment to run next.
    """

    name: str
    trials: int
    lines: list[str]
    winner: dict[str, Any] | None
    bounds: list[dict[str, Any]]
    importance: dict[str, float]
    importance_by_objective: dict[str, dict[str, float]]
    interactions: list[list[str]]
    idle: list[str]
    more_trials: str | None
    still_learning: bool
    early_steps: dict[str, Any]
    failures: list[dict[str, Any]]
    next: dict[str, Any]

    def __repr__(self) -> str:
        return "\n".join(self.lines)

    def to_dict(self) -> dict[str, Any]:
        """What `hpod explain --json` prints."""
        return {each.name: copy.deepcopy(getattr(self, each.name)) for each in dataclasses.fields(self)}


def explain(trials: Iterable[Trial], overview: Overview, source: Source | None = None) -> Explanation:
    """`source` is for the histories of trials at whose early steps no scheduler has looked."""
    # The matrices are small, and threads that spin for one another crawl on a machine full of trials.
    with threadpool_limits(limits=1, user_api="blas"):
        return _Explainer(list(trials), overview, source).explanation()


class _Explainer:
    def __init__(self, trials: Sequence[Trial], overview: Overview, source: Source | None) -> None:
        self._trials = trials
        self._overview = overview
        settings = overview.settings
        self._objectives = objectives = settings.objectives
        self._is_single = len(objectives) == 1
        self._space = space = space_of(settings.space, trials)
        judged = sample.judged(trials)
        # Population-based training changes parameters on the way, so that no score belongs to one setting.
        self._has_settings = bool(space.names) and not any(each.schedule for each in judged)
        self._hazards = hazards.hazards(judged, objectives) if self._has_settings else []
        doomed = {number for each in self._hazards if each.where for number in each.numbers}
        points = [sample.points(judged, objectives, index, doomed) for index in range(len(objectives))]
        self._points = points[0]
        self._findings = {
            objective.name: parameters.findings(space, own) if self._has_settings else Findings()
            for objective, own in zip(objectives, points, strict=True)
        }
        self._ranked = margins.leaders(trials, objectives)
        self._front = [] if self._is_single else ranking.front(self._ranked, objectives)
        self._best = self._ranked[0] if self._ranked else None
        negligible = NEGLIGIBLE * sample.worth_of_tuning(self._points)
        self._early = early_steps.early_steps(judged, settings, source, negligible)
        self._still_learning = bool(
            self._best
            and self._is_single
            and early_steps.was_still_learning(self._best, settings, source, negligible)
        )

    def explanation(self) -> Explanation:
        first = self._findings[self._objectives[0].name]
        winner = (
            margins.margins(self._ranked, self._objectives[0]) if self._best and self._is_single else None
        )
        bounds = list(self._bounds())
        idle = [name for name in first.idle if all(name in each.idle for each in self._findings.values())]
        verdict, prospects = None, ""
        if self._has_settings:
            verdict, prospects = outlook(
                self._points, self._space, self._objectives, {each.number for each in self._front}
            )
        lines = [
            *self._standing_lines(winner),
            *parameters.bound_lines(bounds),
            *self._importance_lines(),
            prospects if verdict or first.shares else "",
            _STILL_LEARNING if self._still_learning else "",
            early_steps.early_line(self._early),
            hazards.hazard_line(self._hazards),
        ]
        return Explanation(
            name=self._overview.name,
            trials=len(self._points),
            lines=[each for each in lines if each],
            winner=winner,
            bounds=bounds,
            importance=first.shares,
            importance_by_objective={name: each.shares for name, each in self._findings.items()},
            interactions=first.interactions,
            idle=idle,
            more_trials=verdict,
            still_learning=self._still_learning,
            early_steps=self._early,
            failures=[each.to_dict() for each in self._hazards],
            next=self._next(bounds, idle),
        )

    def _bounds(self) -> Iterator[dict[str, Any]]:
        for objective, found in self._findings.items():
            for bound in found.bounds:
                prior = self._space[bound.parameter].prior
                wider = moved(prior, bound, keeps_all=not self._is_single)
                yield dataclasses.asdict(bound) | {"objective": objective, "suggestion": wider and wider.text}

    def _standing_lines(self, winner: dict[str, Any] | None) -> Iterator[str]:
        if winner and self._best:
            yield from margins.margin_lines(winner, self._best.spread, self._objectives[0])
        elif self._front:
            yield margins.front_line(self._front, self._ranked, self._objectives)
        else:
            yield "No trial that counts has a score, so none leads."
        baseline = next((each for each in self._trials if each.baseline and each.state.ended), None)
        if baseline and not any(each.baseline for each in self._ranked):
            yield f"The baseline, trial {baseline.number}, has no score that counts."

    def _importance_lines(self) -> Iterable[str]:
        if self._space.names and not self._has_settings:
            return ["The scheduler changed parameters during training, so no score speaks for one setting."]
        return dict.fromkeys(
            parameters.importance_line(found, None if self._is_single else name)
            for name, found in self._findings.items()
            if self._has_settings
        )

    def _next(self, bounds: Sequence[dict[str, Any]], idle: Sequence[str]) -> dict[str, Any]:
        best = self._best.params if self._best and not self._best.schedule else {}
        moves = {
            each["parameter"]: parse_prior(each["suggestion"])
            for each in reversed(bounds)
            if each["suggestion"]
        }
        fixed = {name: best[name] for name in idle if name in best}
        is_baseline = bool(self._best and self._best.baseline)
        return next_experiment(self._overview, self._space, moves, fixed, {} if is_baseline else best)
