"""The parts of a parsed expression. Each gives its value for one row, or for every row of a table."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hpod.model.kinds import KINDS, as_json

Columns = Mapping[str, Sequence[Any]]


class Term(Protocol):
    def of_row(self, values: Mapping[str, Any]) -> Any: ...

    def of_columns(self, columns: Columns, size: int) -> Iterable[Any]: ...


Step = tuple[Callable[[Any, Any], Any], Term]


@dataclass(frozen=True)
class Constant:
    value: Any

    def of_row(self, values: Mapping[str, Any]) -> Any:
        return self.value

    def of_columns(self, columns: Columns, size: int) -> Iterable[Any]:
        return itertools.repeat(self.value, size)


@dataclass(frozen=True)
class Name:
    name: str

    def of_row(self, values: Mapping[str, Any]) -> Any:
        return _comparable(values.get(self.name))

    def of_columns(self, columns: Columns, size: int) -> Iterable[Any]:
        column = columns[self.name]
        return column if KINDS.keys().isdisjoint(set(map(type, column))) else map(_comparable, column)


def _comparable(value: Any) -> Any:
    """A path as text and a duration in seconds, which is how an expression writes them."""
    return as_json(value) if type(value) in KINDS else value


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    operands: Sequence[Term]

    def of_row(self, values: Mapping[str, Any]) -> Any:
        return self.function(*[each.of_row(values) for each in self.operands])

    def of_columns(self, columns: Columns, size: int) -> Iterable[Any]:
        return map(self.function, *[each.of_columns(columns, size) for each in self.operands])


@dataclass(frozen=True)
class _Chain:
    """A loop, so that a long one does not use up the stack."""

    first: Term
    steps: Sequence[Step]

    def of_row(self, values: Mapping[str, Any]) -> Any:
        result = self.first.of_row(values)
        for function, term in self.steps:
            result = function(result, term.of_row(values))
        return result

    def of_columns(self, columns: Columns, size: int) -> Iterable[Any]:
        results = self.first.of_columns(columns, size)
        for function, term in self.steps:
            results = list(map(function, results, term.of_columns(columns, size)))
        return results


def call(function: Callable[..., Any], *operands: Term) -> Term:
    return _folded(_Call(function, operands), operands)


def chain(first: Term, steps: Sequence[Step]) -> Term:
    """Each step's function takes the result so far and the step's term."""
    return _folded(_Chain(first, steps), [first, *(term for _, term in steps)]) if steps else first


def _folded(term: Term, operands: Sequence[Term]) -> Term:
    return Constant(term.of_row({})) if all(isinstance(each, Constant) for each in operands) else term
