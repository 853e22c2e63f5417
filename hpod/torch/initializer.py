"""Weight initialization that knows its search space."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import torch

from hpod.model.registry import Factory
from hpod.torch.block import Block, resolve
from hpod.torch.errors import MissingValueError
from hpod.torch.registries import initializations


class Initializer(Block):
    """A weight initializer that knows its search space.

    Args:
        name: A registered name, a function `f(weight, **values)` or a class `C(**values)(weight)`.
        seed: With one, the weights are the same on every device, and torch's generator is left as it was.
        space: Priors that replace the default ones, or add to them.
        **values: The initializer's own arguments.

    Attributes:
        hyperparameters: Its `HyperParameters`.
    """

    def __init__(
        self,
        name: str | Factory,
        *,
        seed: int | None = None,
        space: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> None:
        factory = resolve(initializations, name)
        super().__init__(factory, space, skip=0 if isinstance(factory, type) else 1)
        self.hyperparameters.bind(**values)
        self._seed = seed

    def init(
        self,
        model: torch.nn.Module | None = None,
        *,
        override: bool = False,
        seed: int | None = None,
        **values: Any,
    ) -> Initializer:
        """Fill the trainable weights of two or more dimensions, and zero the biases beside them.

        Embeddings and normalization layers stay as they are.

        Args:
            model: The model to fill.
            override: Do it again if it has been done. Without this, a second call only warns.
            seed: A seed in place of the constructor's.
            **values: The arguments that are not bound yet.
        """
        if not self._may_init(override):
            return self
        self.hyperparameters.bind(**values)
        if not isinstance(model, torch.nn.Module):
            raise MissingValueError(f"{self._label} has no model. Call init(model).")
        bound = self.hyperparameters.values()
        factory = self._factory
        fill = factory(**bound) if isinstance(factory, type) else functools.partial(factory, **bound)
        self._seed = self._seed if seed is None else seed
        with torch.no_grad(), torch.random.fork_rng(devices=[], enabled=self._seed is not None):
            if self._seed is not None:
                torch.default_generator.manual_seed(self._seed)
            for module in model.modules():
                _fill_layer(module, fill)
        self._initialized = True
        return self

    def state_dict(self) -> dict[str, Any]:
        """Return whether it has been applied, for a checkpoint."""
        return {"initialized": self._initialized}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore `state`, so that a later `init` warns instead of wiping the restored weights."""
        self._initialized = self._initialized or bool(state["initialized"])


def _fill_layer(module: torch.nn.Module, fill: Factory) -> None:
    if isinstance(module, (torch.nn.Embedding, torch.nn.EmbeddingBag, torch.nn.LayerNorm, torch.nn.RMSNorm)):
        return
    own = {name: each for name, each in module.named_parameters(recurse=False) if each.requires_grad}
    weights = [each for name, each in own.items() if "weight" in name and each.dim() > 1]
    for weight in weights:
        drawn = weight.detach().to("cpu", torch.float32, copy=True)
        fill(drawn)
        weight.copy_(drawn)
    for name, bias in own.items():
        if weights and "bias" in name:
            bias.zero_()
