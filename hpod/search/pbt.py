"""Population based training, in place: a losing trial takes over a leader's weights and parameters."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.plugins import Decision, Problem, Result, Resume, Scheduler, TrialView
from hpod.model.units import count
from hpod.search import options
from hpod.search.rungs import is_tie, list_steps, show
from hpod.search.sampling import generator
from hpod.spec.places import SettingError
from hpod.spec.priors import Choices, Prior
from hpod.spec.values import brief

_GENERATIONS = 10
_SHIFT = 0.1  # of a prior's whole probability
_DRAWS = 100


class Pbt(Scheduler):
    """The experiment's trials are the population. They meet every `interval` steps."""

    def __init__(
        self,
        interval: int | None = None,
        mutate: Sequence[str] | str | None = None,
        quantile: float = 0.25,
        resample: float = 0.25,
    ) -> None:
        self._interval = interval if interval is None else options.whole("scheduler.interval", interval, 1)
        self._quantile = options.number("scheduler.quantile", quantile, 0.01, 0.5)
        self._resample = options.number("scheduler.resample", resample, 0, 1)
        if not isinstance(mutate, (str, list, tuple, type(None))):
            raise SettingError("scheduler.mutate", f"must list parameters of the space, got {brief(mutate)}.")
        self._named = [mutate] if isinstance(mutate, str) else mutate

    def setup(self, problem: Problem, trials: Sequence[TrialView]) -> None:
        super().setup(problem, trials)
        if problem.max_steps is None or problem.trials is None:
            raise SettingError("scheduler", "pbt needs max_steps, and trials: the size of the population.")
        if problem.steps_parameter:
            raise SettingError("scheduler", "pbt needs trials of one length. Give max_steps as a number.")
        interval = self._interval or math.ceil(problem.max_steps / _GENERATIONS)
        first = math.ceil(problem.min_steps / interval) * interval
        self._steps = range(first, problem.max_steps, interval)
        self._mutate = self._mutable()
        self._live = {each.number: each for each in trials if not each.state.ended and each.step}
        # Also paused, but not by this scheduler, are the trials of a paused experiment.
        self._paused: set[int] = set()
        self._meetings: dict[int, int] = {}  # by trial: the last meeting that it came to
        self._compared_at: dict[int, int] = {}  # by trial: its step there, which sparse reports put later
        self._saving: set[int] = set()  # told to pause, and not yet paused
        self._losses: dict[int, dict[int, float]] = {}  # by meeting and trial

    def _mutable(self) -> list[str]:
        space = self.problem.space
        names = self._named or [each.name for each in space.parameters if each.prior.size is None]
        if not names:
            raise SettingError("scheduler", "pbt has no continuous parameter to vary. List some in mutate.")
        for name in names:
            if name not in space:
                advice = did_you_mean(str(name), space.names)
                raise SettingError("scheduler.mutate", f"{name} is not a parameter of the space.{advice}")
            if any(name in each.needs for each in space.parameters):
                raise SettingError("scheduler.mutate", f"{name} decides which parameters exist. Remove it.")
        return list(names)

    def decision_steps(self) -> Sequence[int]:
        return self._steps

    def describe(self) -> str:
        if not self._steps:
            return "trials never meet, because the interval leaves no step below max_steps"
        return (
            f"at {list_steps(self._steps)} the worst {self._quantile:.0%} of "
            f"{count(self.problem.trials or 0, 'trial')} copy a leader and vary {', '.join(self._mutate)}"
        )

    def get_state(self) -> Any:
        losses = [(step, *entry) for step, field in self._losses.items() for entry in field.items()]
        waiting = {"paused": sorted(self._paused), "saving": sorted(self._saving)}
        steps = {"meetings": list(self._meetings.items()), "compared_at": list(self._compared_at.items())}
        return {**waiting, **steps, "losses": losses}

    def set_state(self, state: Any) -> None:
        self._paused = set(state["paused"]) & self._live.keys()
        self._saving = set(state["saving"]) & self._live.keys()
        self._meetings = {number: step for number, step in state["meetings"] if number in self._live}
        self._compared_at = dict(state.get("compared_at", ()))
        for step, number, loss in state["losses"]:
            self._losses.setdefault(step, {})[number] = loss

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        self._live[trial.number] = trial
        if result.rung is None:
            return None
        # The weights that would be copied are the present ones, so the present value counts, not the best.
        usable = trial.feasible and not trial.discarded
        self._losses.setdefault(result.rung, {})[trial.number] = result.loss if usable else math.inf
        self._meetings[trial.number] = result.rung
        self._compared_at[trial.number] = result.step
        self._saving.add(trial.number)
        return Decision("pause", f"waits at step {result.step} to be compared with the population")

    def on_pause(self, trial: TrialView) -> None:
        self._live[trial.number] = trial
        self._saving.discard(trial.number)
        self._paused.add(trial.number)

    def on_end(self, trial: TrialView) -> None:
        self._live.pop(trial.number, None)
        self._meetings.pop(trial.number, None)
        self._compared_at.pop(trial.number, None)
        self._saving.discard(trial.number)
        self._paused.discard(trial.number)

    def on_free_worker(self, can_start: bool) -> Resume | None:
        if can_start or not self._paused:
            return None
        step = min(self._meetings.get(each, 0) for each in self._paused)
        if any(self._on_its_way(each, step) for each in self._live.keys() - self._paused):
            return None
        if len(self._paused) > 1 and all(each.checkpoint_step is None for each in self._live.values()):
            raise InputError("pbt copies checkpoints, and no trial saved one; call trial.track in training")
        self._losses = {each: field for each, field in self._losses.items() if each >= step}
        field = self._losses.get(step, {})
        order = sorted(field, key=lambda each: (field[each], each))
        # The worst go first, while the leaders' latest checkpoints are still those that were compared.
        number = max(
            (each for each in self._paused if self._meetings.get(each, 0) == step),
            key=lambda each: (field.get(each, -math.inf), each),
        )
        self._paused.remove(number)
        if self._lag(number) < 0:
            return Resume(number, f"goes on unchanged: it trained past step {step} while no verdict came")
        size = min(math.ceil(len(order) * self._quantile), len(order) // 2)
        parents = [
            each
            for each in order[:size]
            if number in order[-size:] and _beats(field[each], field[number]) and self._can_lead(each, number)
        ]
        if not parents:
            return Resume(number, f"goes on unchanged from step {step}")
        rng = generator(self.problem, f"pbt:{step}", number)
        parent = rng.choice(parents)
        values = f"{show(self.problem, field[number])} against {show(self.problem, field[parent])}"
        reason = f"at step {step} it takes over from trial {parent} ({values})"
        return Resume(number, reason, self._varied(self._live[parent].params, rng), parent)

    def _on_its_way(self, number: int, step: int) -> bool:
        """To that meeting, or still saving its state there."""
        met = self._meetings.get(number, 0)
        return met < step or (met == step and number in self._saving)

    def _lag(self, number: int) -> int:
        """How far its checkpoint is behind the step at which it was compared.

        Below 0 for a trial that trained on while no driver answered. Above for a program that saves seldom,
        or was killed before its save.
        """
        saved = self._live[number].checkpoint_step or 0
        return self._compared_at.get(number, saved) - saved

    def _can_lead(self, number: int, follower: int) -> bool:
        """It waits at the same meeting, and its checkpoint makes the follower repeat or skip no step."""
        if number not in self._paused or self._meetings.get(number) != self._meetings.get(follower):
            return False
        has_checkpoint = self._live[number].checkpoint_step is not None
        return has_checkpoint and self._lag(number) in (0, self._lag(follower))

    def _varied(self, params: Mapping[str, Any], rng: random.Random) -> dict[str, Any]:
        for _ in range(_DRAWS):
            varied = {
                name: self._vary(self.problem.space[name].prior, value, rng)
                if name in self._mutate
                else value
                for name, value in params.items()
            }
            if varied != params and self.problem.allows(varied):
                return varied
        return dict(params)

    def _vary(self, prior: Prior, value: Any, rng: random.Random) -> Any:
        if rng.random() < self._resample or not prior.contains(value):
            return prior.from_unit(rng.random())
        if isinstance(prior, Choices):
            return prior.at(min(max(prior.index(value) + rng.choice((-1, 1)), 0), prior.size - 1))
        shift = max(_SHIFT, 1 / prior.size if prior.size else 0)
        return prior.from_unit(prior.to_unit(value) + rng.choice((-shift, shift)))


def _beats(loss: float, other: float) -> bool:
    return loss < other and not is_tie(loss, other)
