"""A learning-rate schedule that knows its search space."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch.optim import lr_scheduler

from hpod.model.errors import InputError
from hpod.model.registry import Factory
from hpod.torch.block import Block, resolve
from hpod.torch.errors import MissingValueError
from hpod.torch.optimizer import Optimizer
from hpod.torch.registries import schedules


class WarmUp(lr_scheduler.LinearLR):  # type: ignore[misc]
    """Rises in equal parts to the optimizer's own rate, which it reaches after `warmup_steps` steps."""

    space: ClassVar[Mapping[str, Any]] = {"warmup_steps": "loguniform(1, 20, discrete=True)"}

    def __init__(self, optimizer: torch.optim.Optimizer, warmup_steps: int) -> None:
        if warmup_steps < 0:
            raise InputError(f"warmup_steps must be 0 or more, got {warmup_steps}.")
        super().__init__(optimizer, start_factor=1 / (warmup_steps + 1), total_iters=warmup_steps)


class LRSchedule(Block):
    """A learning-rate schedule that knows its search space.

    Args:
        name: A registered name or a class.
        optimizer: The optimizer to schedule. It may be given to `init` instead.
        space: Priors that replace the default ones, or add to them.
        **values: The schedule's own arguments.

    Attributes:
        hyperparameters: Its `HyperParameters`.
    """

    def __init__(
        self,
        name: str | Factory,
        *,
        optimizer: Optimizer | torch.optim.Optimizer | None = None,
        space: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> None:
        super().__init__(resolve(schedules, name), space)
        self.hyperparameters.bind(**values)
        self._target = optimizer

    def init(
        self,
        optimizer: Optimizer | torch.optim.Optimizer | None = None,
        *,
        override: bool = False,
        **values: Any,
    ) -> LRSchedule:
        """Build the schedule, and return this object.

        Args:
            optimizer: The optimizer to schedule.
            override: Build it again if it has been built. Without this, a second call only warns.
            **values: The arguments that are not bound yet.
        """
        if not self._may_init(override):
            return self
        self.hyperparameters.bind(**values)
        target = self._target = self._target if optimizer is None else optimizer
        if target is None:
            raise MissingValueError(f"{self._label} has no optimizer. Call init(optimizer).")
        self._optimizer = target.optimizer if isinstance(target, Optimizer) else target
        self._build()
        return self

    def _build(self) -> None:
        values = self.hyperparameters.values()
        groups = self._optimizer.param_groups
        if not self._initialized or self._scheduled is not self._optimizer:
            self._rates = [float(group["lr"]) for group in groups]
        else:
            for group, rate in zip(groups, self._rates, strict=False):
                group["lr"] = group["initial_lr"] = rate
        self._schedule = self._factory(self._optimizer, **values)
        self._scheduled: torch.optim.Optimizer = self._optimizer
        self._steps = 0
        self._replayable = True
        self._initialized = True

    @property
    def schedule(self) -> Any:
        """PyTorch's own object."""
        self._require_init("optimizer")
        return self._schedule

    def step(self, *arguments: Any) -> None:
        """Advance by one step. `arguments` are for schedules that take a metric, like ReduceLROnPlateau."""
        self.schedule.step(*arguments)
        self._steps += 1
        self._replayable &= not arguments

    def get_last_lr(self) -> list[float]:
        """The current learning rate of each parameter group."""
        self._require_init("optimizer")
        return [float(group["lr"]) for group in self._optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Return its position and settings, for a checkpoint."""
        return {
            "schedule": self.schedule.state_dict(),
            "settings": self._settings(),
            "steps": self._steps,
            "replayable": self._replayable,
        }

    def _settings(self) -> list[Any]:
        return [self._label, self._rates, self.hyperparameters.state_dict()]

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore `state`. If it has another rate or other values, as in PBT, only its position counts."""
        schedule = self.schedule
        if state["settings"] == self._settings() or not state["replayable"]:
            schedule.load_state_dict(state["schedule"])
        else:
            self._build()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
                for _ in range(state["steps"]):
                    self._schedule.step()
        self._steps = state["steps"]
        self._replayable = state["replayable"]
