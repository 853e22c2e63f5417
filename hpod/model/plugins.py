"""The bases of searchers and schedulers, and what they are shown."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from hpod.model.progress import Objective
from hpod.model.ranges import Range
from hpod.model.states import TrialState

if TYPE_CHECKING:
    from hpod.spec.space import Space


@dataclass(frozen=True, slots=True)
class TrialView:
    """A trial at one moment. To a searcher, the repeats of a configuration are one trial with their mean."""

    number: int
    params: Mapping[str, Any]  # flat, with dotted names; inactive parameters are absent
    state: TrialState = TrialState.QUEUED
    step: int = 0
    # The score of each objective, turned so that lower is better; infinity where there is none yet.
    losses: tuple[float, ...] = ()
    # The first of `losses` as it stood at each of the scheduler's decision steps.
    rungs: Mapping[int, float] = field(default_factory=dict)
    last: Mapping[str, Any] = field(default_factory=dict)  # the latest value of each metric, by flat name
    feasible: bool = True  # False if it breaks a constraint on metrics
    discarded: bool = False
    seconds: float = 0.0
    checkpoint_step: int | None = None  # where it would resume; None: from the start
    reason: str = ""
    # The rest of `losses` at the same steps as `rungs`, where there are several objectives.
    other_rungs: Mapping[int, tuple[float, ...]] = field(default_factory=dict)
    asked: Mapping[str, Range] = field(default_factory=dict)  # the parameters that came by `suggest_*`
    provisional: bool = False  # `losses` are from its steps, and its score will be a value that it returns
    step_losses: tuple[float, ...] = ()  # `losses` as they stood before it returned its score

    @property
    def loss(self) -> float:
        return self.losses[0] if self.losses else float("inf")

    def losses_at(self, rung: int) -> tuple[float, ...]:
        """`losses` as they stood at one of its `rungs`. What was not recorded there counts as it is now."""
        return (self.rungs[rung], *self.other_rungs.get(rung, self.losses[1:]))


@dataclass(frozen=True)
class Problem:
    """What is being searched."""

    space: Space
    objectives: tuple[Objective, ...]
    seed: int
    trials: int | None = None  # None: unlimited
    max_steps: int | None = None  # of the longest trial that there can be
    min_steps: int = 1
    warm_start: tuple[TrialView, ...] = ()  # ended trials of earlier experiments
    # Whether parameters meet the constraints, and whether no trial has had them yet.
    allows: Callable[[Mapping[str, Any]], bool] = field(default=lambda params: True, repr=False)
    is_new: Callable[[Mapping[str, Any]], bool] = field(default=lambda params: True, repr=False)
    stops_early: bool = False  # the scheduler stops poor trials, so that a bad guess costs little
    steps_parameter: str | None = None  # the parameter that gives each trial its own max_steps
    time_budget_s: float | None = None


@dataclass(frozen=True)
class Result:
    """One report that holds the objective."""

    step: int
    metrics: Mapping[str, Any]
    loss: float  # this report's first objective, lower being better; infinity if it is not finite
    rung: int | None = None  # the highest decision step that this report is the first to reach


class _Plugin:
    problem: Problem

    def describe(self) -> str:
        """A line for the plan."""
        return type(self).__name__

    def on_end(self, trial: TrialView) -> None:
        """A trial ended for good: `trial.state` is completed, stopped (early), failed or cancelled."""

    def get_state(self) -> Any:
        """Plain data (dicts, lists, numbers, text, bytes) from which `set_state` can carry on."""
        return None

    def set_state(self, state: Any) -> None:
        """Called after `setup` when a new driver takes over."""


class Finished(enum.Enum):
    FINISHED = "finished"


class Searcher(_Plugin):
    """Chooses configurations. It runs beside the driver's loop, so it may take its time."""

    FINISHED: Literal[Finished.FINISHED] = Finished.FINISHED

    #: False if suggestions do not depend on results, so that many can be queued ahead.
    adaptive = True

    def setup(self, problem: Problem) -> None:
        """Called before anything else, and again when the experiment is updated."""
        self.problem = problem

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any] | Finished | None:
        """Parameters for configuration `number`, None for "nothing yet", or `Searcher.FINISHED`.

        `trials` holds every earlier configuration in order, running ones included. It is called again
        with the same number if the answer breaks a constraint or repeats a point of a finite space.
        """
        raise NotImplementedError

    def on_result(self, trial: TrialView, result: Result) -> None:
        """A trial made a step."""


@dataclass(frozen=True)
class Decision:
    """A scheduler's answer to a result."""

    action: Literal["continue", "pause", "stop"]
    reason: str = ""


@dataclass(frozen=True)
class Resume:
    """Put a paused trial back to work, perhaps with new parameters and another trial's latest checkpoint."""

    number: int
    reason: str = ""
    params: Mapping[str, Any] | None = None
    parent: int | None = None


@dataclass(frozen=True)
class Drop:
    """End a paused trial as stopped."""

    number: int
    reason: str = ""


class Scheduler(_Plugin):
    """Decides how long trials run. It runs inside the driver's loop, while the trial waits."""

    def setup(self, problem: Problem, trials: Sequence[TrialView]) -> None:
        """Called first, with the trials so far, and again after an update, discard or retry."""
        self.problem = problem

    def decision_steps(self) -> Sequence[int] | None:
        """The rising steps at which a trial waits for `on_result`'s answer. None: every step."""
        return None

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        """Hears each step once, except the one that ends a trial. None means continue."""
        return None

    def describe_trust(self) -> str:
        """A line for `hpod status` on how far it trusts early steps. Asked after rungs and trials' ends."""
        return ""

    def on_pause(self, trial: TrialView) -> None:
        """A trial that this scheduler paused has saved its state, and can be resumed."""

    def on_free_worker(self, can_start: bool) -> Resume | Drop | None:
        """What to do with a paused trial. None leaves the worker to a new trial, if `can_start`.

        When nothing runs, nothing can start and the answer is None, the paused trials are stopped.
        """
        return None
