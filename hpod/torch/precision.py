"""Half precision: the settings of loss scaling, and torch's GradScaler held to them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import torch

from hpod.model.errors import HpodError, InputError


@dataclasses.dataclass(frozen=True)
class Precision:
    half: bool = False
    loss_scale: float = 1.0
    dynamic_loss_scale: bool = False
    scale_window: int = 1000
    scale_factor: float = 2.0
    min_loss_scale: float | None = None
    max_loss_scale: float = 2.0**24

    def __post_init__(self) -> None:
        floors = {"loss_scale": 0, "scale_window": 0, "scale_factor": 1, "max_loss_scale": 0}
        if self.min_loss_scale is not None:
            floors["min_loss_scale"] = 0
        for name, floor in floors.items():
            value = getattr(self, name)
            if not isinstance(value, (int, float)) or not floor < value < math.inf:
                raise InputError(f"{name} must be a number above {floor}, got {value!r}.")
        if self.scale_window != int(self.scale_window):
            raise InputError(f"scale_window counts steps, so it must be whole, got {self.scale_window}.")
        if self.bounded(self.loss_scale) != self.loss_scale:
            raise InputError(
                f"loss_scale={self.loss_scale:g} is outside min_loss_scale={self.min_loss_scale} and "
                f"max_loss_scale={self.max_loss_scale:g}. Move it between them."
            )

    def bounded(self, scale: float) -> float:
        return float(min(max(scale, self.min_loss_scale or 0.0), self.max_loss_scale))


class LossScaler:
    """Without `half` it passes everything through."""

    def __init__(self, precision: Precision, device_type: str) -> None:
        self._precision = precision
        self._device_type = device_type
        self._scaler = torch.amp.GradScaler(
            device_type,
            init_scale=float(precision.loss_scale),
            growth_factor=float(precision.scale_factor),
            backoff_factor=1 / precision.scale_factor,
            growth_interval=int(precision.scale_window),
            enabled=bool(precision.half),
        )
        self._scaled = self._unscaled = False

    @property
    def scale(self) -> float:
        return float(self._scaler.get_scale())

    def autocast(self) -> Any:
        return torch.autocast(self._device_type, dtype=torch.float16, enabled=bool(self._precision.half))

    def backward(self, loss: torch.Tensor, **options: Any) -> None:
        self._scaler.scale(loss).backward(**options)
        self._scaled = True

    def unscale(self, optimizer: torch.optim.Optimizer) -> None:
        if self._precision.half and not self._scaled:
            raise HpodError("With half=True, call optimizer.backward(loss) in place of loss.backward().")
        if not self._unscaled:
            self._scaler.unscale_(optimizer)
            self._unscaled = self._precision.half

    def step(self, optimizer: torch.optim.Optimizer) -> bool:
        """False if a gradient overflowed, so that the update was skipped."""
        self.unscale(optimizer)
        before = self.scale
        self._scaler.step(optimizer)
        self._scaler.update()
        self._scaled = self._unscaled = False
        after = self.scale
        # GradScaler has neither bounds nor a fixed scale, so its move is corrected afterwards.
        wanted = self._precision.bounded(after) if self._precision.dynamic_loss_scale else before
        if wanted != after:
            self._scaler.update(new_scale=wanted)
        return after >= before

    def state_dict(self) -> dict[str, Any]:
        return dict(self._scaler.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Only what was learned is taken: the settings stay this trial's own."""
        if state and self._precision.half and self._precision.dynamic_loss_scale:
            learned = {
                "scale": self._precision.bounded(state["scale"]),
                # torch's own key for the steps since an overflow, for which it has no public accessor.
                "_growth_tracker": min(state["_growth_tracker"], int(self._precision.scale_window) - 1),
            }
            self._scaler.load_state_dict(self.state_dict() | learned)
