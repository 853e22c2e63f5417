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
    """A trial at one moment, as searchers and schedulers see it.

    With `repeats`, a searcher sees each configuration as one trial, with the mean of its runs.

    Attributes:
        number: Its number, counted from 0.
        params: Its parameters, flat and with dotted names. Inactive ones are absent.
        state: `queued`, `running`, `paused`, `completed`, `stopped`, `failed` or `cancelled`.
            `state.ended` is true for the last four.
        step: The last step that it has completed.
        losses: The score of each objective, turned so that lower is better. It is infinity if there is none.
        rungs: `loss` as it stood at each of the scheduler's decision steps.
        last: The latest value of each metric, by its flat name.
        feasible: Whether it meets the constraints on metrics.
        discarded: Whether a user has discarded it.
        seconds: The time that its ended attempts took.
        checkpoint_step: The step that it would resume from, or None if it would start over.
        reason: Why it is in its state.
        other_rungs: The rest of `losses` at the same steps as `rungs`, if there are several objectives.
        asked: The range of each parameter that it asked for with `suggest_*`. A range has `low`, `high`,
            `log` and `step`, or else `choices`.
        provisional: Whether `losses` are still from its steps. The steps of an Optuna objective may report
            another metric than the one that it returns as its score.
        step_losses: `losses` as they stood before such an objective returned.
    """

    number: int
    params: Mapping[str, Any]
    state: TrialState = TrialState.QUEUED
    step: int = 0
    losses: tuple[float, ...] = ()
    rungs: Mapping[int, float] = field(default_factory=dict)
    last: Mapping[str, Any] = field(default_factory=dict)
    feasible: bool = True
    discarded: bool = False
    seconds: float = 0.0
    checkpoint_step: int | None = None
    reason: str = ""
    other_rungs: Mapping[int, tuple[float, ...]] = field(default_factory=dict)
    asked: Mapping[str, Range] = field(default_factory=dict)
    provisional: bool = False
    step_losses: tuple[float, ...] = ()

    @property
    def loss(self) -> float:
        """The first of `losses`, or infinity if there is none."""
        return self.losses[0] if self.losses else float("inf")

    def losses_at(self, rung: int) -> tuple[float, ...]:
        """`losses` as they stood at a decision step. What was not recorded there counts as it is now.

        Args:
            rung: One of the keys of `rungs`.
        """
        return (self.rungs[rung], *self.other_rungs.get(rung, self.losses[1:]))


@dataclass(frozen=True)
class Problem:
    """What is being searched. A searcher or scheduler has it as `self.problem`.

    Attributes:
        space: The parameters and their priors. `space.sample(rng)` draws a configuration.
        objectives: The metrics to optimise, each with a `name` and the flag `maximize`.
        seed: The experiment's seed.
        trials: The budget of configurations, or None if it is unlimited.
        max_steps: The length of the longest trial that there can be, or None if it is not set.
        min_steps: The step before which no trial should be stopped.
        warm_start: The ended trials of earlier experiments.
        allows: `allows(params)` tells whether parameters meet the constraints.
        is_new: `is_new(params)` tells whether no trial has had these parameters yet.
        stops_early: Whether the scheduler stops poor trials, so that a bad guess costs little.
        steps_parameter: The parameter that gives each trial its own `max_steps`, if there is one.
        time_budget_s: The experiment's time budget in seconds, if it has one.
    """

    space: Space
    objectives: tuple[Objective, ...]
    seed: int
    trials: int | None = None
    max_steps: int | None = None
    min_steps: int = 1
    warm_start: tuple[TrialView, ...] = ()
    allows: Callable[[Mapping[str, Any]], bool] = field(default=lambda params: True, repr=False)
    is_new: Callable[[Mapping[str, Any]], bool] = field(default=lambda params: True, repr=False)
    stops_early: bool = False
    steps_parameter: str | None = None
    time_budget_s: float | None = None


@dataclass(frozen=True)
class Result:
    """One report that holds the objective.

    Attributes:
        step: The step that it completes.
        metrics: What the trial reported.
        loss: Its first objective, turned so that lower is better. It is infinity if that is not finite.
        rung: The highest decision step that this report is the first to reach, or None.
    """

    step: int
    metrics: Mapping[str, Any]
    loss: float
    rung: int | None = None


class _Plugin:
    problem: Problem

    def describe(self) -> str:
        """Return a line that says what it does."""
        return type(self).__name__

    def on_end(self, trial: TrialView) -> None:
        """Called when a trial has ended for good.

        Args:
            trial: The trial, whose `state` is `completed`, `stopped`, `failed` or `cancelled`.
        """

    def get_state(self) -> Any:
        """Return plain data (dicts, lists, numbers, text, bytes) from which `set_state` can carry on."""
        return None

    def set_state(self, state: Any) -> None:
        """Called after `setup` when a new driver takes over.

        Args:
            state: What `get_state` returned.
        """


class Finished(enum.Enum):
    FINISHED = "finished"


class Searcher(_Plugin):
    """The base of searchers, which choose configurations. A subclass needs only `suggest`.

    A searcher runs in a thread beside the driver's loop, so it may take its time.

    Attributes:
        problem: The `Problem`, once `setup` has been called.
        adaptive: Set it to False if results do not change your suggestions. More are then queued ahead.
        FINISHED: What `suggest` returns when it has no more configurations.

    Example:
        class Draw(hpod.Searcher):
            def suggest(self, number, trials):
                return self.problem.space.sample(random.Random(f"{self.problem.seed}:{number}"))
    """

    FINISHED: Literal[Finished.FINISHED] = Finished.FINISHED

    adaptive = True

    def setup(self, problem: Problem) -> None:
        """Called first, and again after an update or when trials have asked for new parameters.

        If you override it, call `super().setup(problem)`.

        Args:
            problem: What is being searched.
        """
        self.problem = problem

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any] | Finished | None:
        """Choose the next configuration. It is called when a worker needs work.

        It is called again with the same number if the answer breaks a constraint or repeats a point of a
        finite space.

        Args:
            number: The number of the configuration to choose.
            trials: Every earlier configuration in order, including the running ones.

        Returns:
            Parameters, flat or nested; None for "nothing yet", which costs no budget; or `self.FINISHED`.
        """
        raise NotImplementedError

    def on_result(self, trial: TrialView, result: Result) -> None:
        """Called when a trial has made a step that is not its last.

        Args:
            trial: The trial.
            result: What it reported.
        """


@dataclass(frozen=True)
class Decision:
    """A scheduler's answer to a result.

    Attributes:
        action: `continue`, `pause` or `stop`.
        reason: Why, in words that `hpod show` prints.
    """

    action: Literal["continue", "pause", "stop"]
    reason: str = ""


@dataclass(frozen=True)
class Resume:
    """A scheduler's order to put a paused trial back to work.

    Attributes:
        number: The paused trial.
        reason: Why, in words.
        params: New parameters for it.
        parent: Another trial, whose latest checkpoint it starts from, on whichever machine takes it.
    """

    number: int
    reason: str = ""
    params: Mapping[str, Any] | None = None
    parent: int | None = None


@dataclass(frozen=True)
class Drop:
    """A scheduler's order to end a paused trial as stopped.

    Attributes:
        number: The paused trial.
        reason: Why, in words.
    """

    number: int
    reason: str = ""


class Scheduler(_Plugin):
    """The base of schedulers, which decide how long trials train.

    A scheduler runs inside the driver's loop while the trial waits, so it should be quick.

    Attributes:
        problem: The `Problem`, once `setup` has been called.

    Example:
        class Ceiling(hpod.Scheduler):
            def on_result(self, trial, result):
                if result.loss > 10:
                    return hpod.Decision("stop", "the loss is over 10")
    """

    def setup(self, problem: Problem, trials: Sequence[TrialView]) -> None:
        """Called first, and again after an update, a discard or a retry.

        If you override it, call `super().setup(problem, trials)`.

        Args:
            problem: What is being searched.
            trials: The trials so far.
        """
        self.problem = problem

    def decision_steps(self) -> Sequence[int] | None:
        """Return the rising steps at which a trial waits for the answer of `on_result`, or None for all."""
        return None

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        """Called once for each step of a trial, except the one that ends it.

        Args:
            trial: The trial.
            result: What it reported. `result.rung` is the decision step that it has just reached, if any.

        Returns:
            A `Decision`, or None to let the trial continue.
        """
        return None

    def describe_trust(self) -> str:
        """Return a line for `hpod status` on how far it trusts early steps.

        It is called after decision steps and when trials end.
        """
        return ""

    def on_pause(self, trial: TrialView) -> None:
        """Called when a trial that this scheduler paused has saved its state, and can be resumed.

        Args:
            trial: The trial. If it tracks no state, it will start over.
        """

    def on_free_worker(self, can_start: bool) -> Resume | Drop | None:
        """Called when a worker is free while trials are paused.

        If nothing runs, nothing can start and the answer is None, the paused trials end as stopped.

        Args:
            can_start: Whether trials may still come that have not reported yet.

        Returns:
            A `Resume` or a `Drop` for a paused trial, or None to leave the worker to a new trial.
        """
        return None
