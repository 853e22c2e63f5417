"""What optimizers, schedules and initializers share: a factory, its values, and one `init`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from hpod.model.errors import HpodWarning, InputError
from hpod.model.registry import Factory, Registry
from hpod.torch.errors import NotInitializedError
from hpod.torch.hyperparameters import HyperParameters
from hpod.torch.spaces import default_space


def resolve(registry: Registry, name: str | Factory) -> Factory:
    if isinstance(name, str):
        return registry.get(name)
    if not callable(name):
        raise InputError(
            f"Expected the {registry.noun}'s name or class, got {name!r}. "
            f"The names are {', '.join(registry.names())}."
        )
    return name


class Block:
    """`skip` counts the factory's leading arguments that are not hyperparameters."""

    def __init__(self, factory: Factory, space: Mapping[str, Any] | None, skip: int = 1) -> None:
        self._factory = factory
        self._label = f"{type(self).__name__}({getattr(factory, '__name__', type(factory).__name__)})"
        self._initialized = False
        arguments = list(inspect.signature(factory).parameters.values())[skip:]
        named = [each for each in arguments if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in arguments)
        self.hyperparameters = HyperParameters._of(
            self._label,
            {**default_space(factory), **(space or {})},
            required=[each.name for each in named if each.default is each.empty],
            known=None if takes_any else [each.name for each in named],
        )

    def get_space(self) -> dict[str, str]:
        """The priors of the hyperparameters that have no value yet."""
        return self.hyperparameters.get_space()

    def _may_init(self, override: bool) -> bool:
        if self._initialized and not override:
            message = (
                f"{self._label} is initialized already and stays as it is. Pass override=True to redo it."
            )
            warnings.warn(message, HpodWarning, stacklevel=3)
        return override or not self._initialized

    def _require_init(self, argument: str) -> None:
        if not self._initialized:
            raise NotInitializedError(
                f"{self._label} is not initialized. Call init({argument}) before using or tracking it."
            )

    def __repr__(self) -> str:
        return f"<{self._label} {self.hyperparameters.values(strict=False)}>"
