"""A search space with the values that have been bound so far."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.values import plain
from hpod.spec.priors import parse_prior
from hpod.torch.errors import MissingValueError, UnknownValueError


class HyperParameters:
    """A search space, with the values that have been bound so far.

    Args:
        space: Priors by name, written as in an experiment file.
        **values: Values to bind. A value may lie outside its prior.
    """

    def __init__(self, space: Mapping[str, Any], /, **values: Any) -> None:
        self._owner = "HyperParameters"
        self._space: dict[str, str] = {}
        for name, prior in space.items():
            try:
                self._space[name] = parse_prior(prior).text
            except InputError as error:
                raise InputError(f"The prior of {name}: {error}") from None
        self._required = list(self._space)
        self._known: set[str] | None = set(self._space)
        self._values: dict[str, Any] = {}
        self.bind(**values)

    @classmethod
    def _of(
        cls, owner: str, space: Mapping[str, Any], required: Iterable[str], known: Iterable[str] | None
    ) -> HyperParameters:
        """For a callable, which has arguments beyond its space. `known` is None if it takes any name."""
        made = cls(space)
        made._owner = owner
        made._known = None if known is None else set(known)
        made._refuse_unknown(space)
        made._required += [name for name in required if name not in space]
        return made

    def _refuse_unknown(self, names: Iterable[str]) -> None:
        for name in names:
            if self._known is not None and name not in self._known:
                known = sorted(self._known)
                raise UnknownValueError(
                    f"{self._owner} has no hyperparameter {name!r}.{did_you_mean(name, known)} "
                    f"It takes {', '.join(known) or 'none'}."
                )

    def bind(self, /, **values: Any) -> HyperParameters:
        """Add or replace `values`. If one name is unknown, none is bound."""
        self._refuse_unknown(values)
        self._values.update(values)
        return self

    def missing(self) -> list[str]:
        """The names that still need a value."""
        return [name for name in self._required if name not in self._values]

    def get_space(self) -> dict[str, str]:
        """The priors of what is still unbound."""
        return {name: prior for name, prior in self._space.items() if name not in self._values}

    def values(self, strict: bool = True) -> dict[str, Any]:
        """The bound values. Unless `strict` is off, it is an error if any is missing."""
        if strict and (missing := self.missing()):
            example = ", ".join(f"{name}=..." for name in missing)
            raise MissingValueError(
                f"{self._owner} has no value for {', '.join(missing)}. Pass {example}, "
                "or search for it by adding get_space() to the experiment's space."
            )
        return dict(self._values)

    def __getitem__(self, name: str) -> Any:
        self._refuse_unknown([name])
        if name not in self._values:
            raise MissingValueError(f"{self._owner} has no value for {name}. Pass {name}=... first.")
        return self._values[name]

    def state_dict(self) -> dict[str, Any]:
        """The values that are plain data. A function, say, is bound anew by the code that resumes."""
        state = {}
        for name, value in self._values.items():
            with contextlib.suppress(InputError):
                state[name] = plain(value)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Bind the values in `state`. Those that are bound stay, as a trial that inherits it has its own."""
        self.bind(**{name: value for name, value in state.items() if name not in self._values})

    def __repr__(self) -> str:
        return f"HyperParameters(values={self._values}, unbound={self.get_space()})"
