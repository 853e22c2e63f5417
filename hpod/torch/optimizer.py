"""A torch optimizer that knows its search space, with optional half precision."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from hpod.model.errors import InputError
from hpod.model.registry import Factory
from hpod.torch.block import Block, resolve
from hpod.torch.errors import MissingValueError
from hpod.torch.hyperparameters import HyperParameters
from hpod.torch.precision import LossScaler, Precision
from hpod.torch.registries import optimizers

_PRECISION = tuple(each.name for each in dataclasses.fields(Precision))


class Optimizer(Block):
    """A torch optimizer that knows its search space, with optional half precision.

    With `half=True` it uses float16, and multiplies the loss by `loss_scale` (1). With
    `dynamic_loss_scale=True` too, it divides that scale by `scale_factor` (2) at an overflow, and
    multiplies it after `scale_window` (1000) steps without one. The scale stays between `min_loss_scale`
    (none) and `max_loss_scale` (2**24).

    Args:
        name: A registered name, a class, or an optimizer that is already built.
        params: A model, its parameters or groups of them. They may be given to `init` instead.
        space: Priors that replace the default ones, or add to them.
        **values: The optimizer's own arguments, and the settings of half precision.

    Attributes:
        hyperparameters: Its `HyperParameters`.

    Example:
        optimizer = Optimizer("adamw").init(model.parameters(), **config["optimizer"])
    """

    def __init__(
        self,
        name: str | Factory | torch.optim.Optimizer,
        *,
        params: Iterable[Any] | torch.nn.Module | None = None,
        space: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> None:
        built: Any = name if isinstance(name, torch.optim.Optimizer) else None
        super().__init__(type(built) if built else resolve(optimizers, name), space)
        self._precision = Precision()
        self._params = None if params is None else _listed(params)
        if built:
            if given := [*(each for each in values if each not in _PRECISION), *["params"] * bool(params)]:
                raise InputError(f"{self._label} is built already. Give {given[0]} to its own constructor.")
            self.hyperparameters = HyperParameters._of(self._label, {}, (), None)
            self.hyperparameters.bind(**built.defaults)
            self._params = [{"params": group["params"]} for group in built.param_groups]
        self._bind(values)
        if built:
            self._adopt(built)

    def _bind(self, values: dict[str, Any]) -> None:
        settings = {name: values.pop(name) for name in _PRECISION if name in values}
        precision = dataclasses.replace(self._precision, **settings)
        self.hyperparameters.bind(**values)
        self._precision = precision

    def init(
        self, params: Iterable[Any] | torch.nn.Module | None = None, *, override: bool = False, **values: Any
    ) -> Optimizer:
        """Build the optimizer, and return this object.

        Args:
            params: A model, its parameters or groups of them.
            override: Build it again if it has been built. Without this, a second call only warns.
            **values: The arguments that are not bound yet.
        """
        if not self._may_init(override):
            return self
        self._bind(values)
        if params is not None:
            self._params = _listed(params)
        if not self._params:
            raise MissingValueError(f"{self._label} has no parameters. Call init(model.parameters()).")
        # torch writes its defaults into the groups, where they would outlive an `override`.
        groups = [dict(each) if isinstance(each, dict) else each for each in self._params]
        self._adopt(self._factory(groups, **self.hyperparameters.values()))
        return self

    def _adopt(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer
        tensors = (tensor for group in optimizer.param_groups for tensor in group["params"])
        self._loss_scaler = LossScaler(self._precision, next((t.device.type for t in tensors), "cpu"))
        self._skipped = False
        self._initialized = True

    @property
    def optimizer(self) -> torch.optim.Optimizer:
        """PyTorch's own object."""
        self._require_init("model.parameters()")
        return self._optimizer

    @property
    def _scaler(self) -> LossScaler:
        self._require_init("model.parameters()")
        return self._loss_scaler

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """The parameter groups of PyTorch's optimizer."""
        groups: list[dict[str, Any]] = self.optimizer.param_groups
        return groups

    @property
    def loss_scale(self) -> float:
        """The current scale of the loss."""
        return self._scaler.scale

    @property
    def skipped(self) -> bool:
        """Whether the last `step` met an overflow, and so changed no weight."""
        return self._initialized and self._skipped

    def autocast(self) -> Any:
        """The context for the forward pass. It does nothing without `half`."""
        return self._scaler.autocast()

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients. `set_to_none` is as in PyTorch."""
        self.optimizer.zero_grad(set_to_none=set_to_none)

    def backward(self, loss: torch.Tensor, **options: Any) -> None:
        """Compute the gradients of `loss`, scaled if `half` is on. `options` go to `Tensor.backward`."""
        self._scaler.backward(loss, **options)

    def clip_grad_norm(self, max_norm: float) -> torch.Tensor:
        """Clip the true, unscaled gradients to `max_norm`, and return their norm before that."""
        self._scaler.unscale(self.optimizer)
        tensors = [tensor for group in self.param_groups for tensor in group["params"]]
        return torch.nn.utils.clip_grad_norm_(tensors, max_norm)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the weights. `closure` is as in PyTorch, and cannot be used with `half`."""
        if not self._precision.half:
            return self.optimizer.step() if closure is None else self.optimizer.step(closure)
        if closure is not None:
            raise InputError("A closure cannot be used with half=True. Call backward(loss), then step().")
        self._skipped = not self._scaler.step(self.optimizer)
        return None

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the optimizer and of the loss scale, for a checkpoint."""
        return {"optimizer": self.optimizer.state_dict(), "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the `state` that `state_dict` returned."""
        self.optimizer.load_state_dict(state["optimizer"])
        self._scaler.load_state_dict(state["scaler"])


def _listed(params: Iterable[Any] | torch.nn.Module) -> list[Any]:
    """A list, since a generator would be empty at a second `init`."""
    source: Any = params
    if isinstance(source, torch.Tensor):
        return [source]
    listed = list(source.parameters() if isinstance(source, torch.nn.Module) else source)
    return [each | {"params": _listed(each["params"])} if isinstance(each, dict) else each for each in listed]
