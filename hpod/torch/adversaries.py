"""Attacks within an L-infinity ball, for adversarial training and for measuring robustness."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch

from hpod.model.errors import InputError

_Loss = Callable[[Any, Any], Any]


class PGD:
    """An attack by projected gradient ascent on the loss. Call it as `attack(model, inputs, targets)`.

    Args:
        epsilon: How far each input may be moved.
        steps: The number of steps of ascent.
        step_size: The size of a step. By default the steps can cross the ball with some to spare.
        random_start: Start from a random point in the ball.
        bounds: The valid range of the inputs, or None.
        loss: The loss to raise, called as `loss(outputs, targets)`.

    Attributes:
        space: Its default search space.
    """

    space: ClassVar[Mapping[str, Any]] = {
        "epsilon": "loguniform(0.01, 0.3)",
        "steps": "uniform(2, 10, discrete=True)",
    }

    def __init__(
        self,
        epsilon: float,
        steps: int = 10,
        step_size: float | None = None,
        random_start: bool = True,
        bounds: tuple[float, float] | None = (0.0, 1.0),
        loss: _Loss = torch.nn.functional.cross_entropy,
    ) -> None:
        if epsilon < 0 or steps < 1:
            raise InputError(f"An attack needs epsilon >= 0 and steps >= 1, got {epsilon} and {steps}.")
        self._epsilon = epsilon
        self._steps = steps
        self._step_size = 2.5 * epsilon / steps if step_size is None else step_size
        self._random_start = random_start
        self._bounds = bounds
        self._loss = loss

    def __call__(self, model: torch.nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Perturbed inputs. The model's gradients, running statistics and mode are left as they were."""
        modes = {module: module.training for module in model.modules()}
        model.eval()
        try:
            return self._attack(model, inputs.detach(), targets)
        finally:
            for module, training in modes.items():
                module.training = training

    def _attack(self, model: torch.nn.Module, clean: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        attacked = clean.clone()
        if self._random_start:
            attacked += torch.empty_like(clean).uniform_(-self._epsilon, self._epsilon)
        for _ in range(self._steps):
            attacked = self._project(attacked, clean).requires_grad_()
            with torch.enable_grad():
                (gradient,) = torch.autograd.grad(self._loss(model(attacked), targets), attacked)
            attacked = attacked.detach() + self._step_size * gradient.sign()
        return self._project(attacked, clean)

    def _project(self, attacked: torch.Tensor, clean: torch.Tensor) -> torch.Tensor:
        inside = attacked.clamp(*self._bounds) if self._bounds else attacked
        return inside.clamp(clean - self._epsilon, clean + self._epsilon)


class FGSM(PGD):
    """An attack by one step along the sign of the gradient. Call it as `attack(model, inputs, targets)`.

    Args:
        epsilon: The size of the step.
        bounds: The valid range of the inputs, or None.
        loss: The loss to raise, called as `loss(outputs, targets)`.

    Attributes:
        space: Its default search space.
    """

    space: ClassVar[Mapping[str, Any]] = {"epsilon": PGD.space["epsilon"]}

    def __init__(
        self,
        epsilon: float,
        bounds: tuple[float, float] | None = (0.0, 1.0),
        loss: _Loss = torch.nn.functional.cross_entropy,
    ) -> None:
        super().__init__(epsilon, steps=1, step_size=epsilon, random_start=False, bounds=bounds, loss=loss)
