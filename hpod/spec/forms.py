"""How a setting is declared: the form that its value takes in the file, and how that is read and written.

A setting is one field of a dataclass, made by `setting`. The file's schema, its error messages, the stored
data, the manual's list of keys and `help(hpod.run)` all come from that. Nothing here imports pydantic, which
workers and drivers should not wait for.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NewType

from hpod.model.units import parse_duration, parse_size
from hpod.spec.command import split_command
from hpod.spec.places import at_key
from hpod.spec.values import is_number

# The scalars of which shapes are made. `schema` has the rule for each.
Count = NewType("Count", int)
Natural = NewType("Natural", int)
Integer = NewType("Integer", int)
TrialCount = NewType("TrialCount", int)
Amount = NewType("Amount", float)
Positive = NewType("Positive", float)
Word = NewType("Word", str)
Text = NewType("Text", str)


def _same(value: Any) -> Any:
    return value


@dataclasses.dataclass(frozen=True)
class Form:
    shape: Any  # a type annotation
    expected: str  # the shape in words, for errors and editors
    read: Callable[[Any], Any] = _same
    write: Callable[[Any], Any] = _same  # None leaves the key out
    is_verbatim: bool = False  # always text, so that `3.10` or `007` is kept as it was written
    meaning: str = ""  # what the key does, in whole sentences
    default_is: str = ""  # in words, where the field's own default does not tell it
    see: str = ""  # the page of the manual that says more

    def described(self, meaning: str, default_is: str = "", see: str = "") -> Form:
        return dataclasses.replace(self, meaning=meaning, default_is=default_is, see=see)


@dataclasses.dataclass(frozen=True, eq=False)
class Section:
    """A mapping with keys of its own."""

    title: str
    keys: Mapping[str, Form]
    are_required: bool = False
    allows_others: bool = False

    @property
    def shape(self) -> Any:
        return Annotated[dict[str, Any], self]


def setting(
    default: Any, form: Form, key: str | None = None, meaning: str = "", default_is: str = "", see: str = ""
) -> Any:
    """A field that is one key of the file, by default of the same name. A callable makes the default."""
    return _field(default, {"key": key, "form": form.described(meaning, default_is, see)})


def joint_setting(default: Any, **forms: Form) -> Any:
    """A field that its class reads and writes itself, since it has several keys or depends on others."""
    return _field(default, {"forms": forms})


def _field(default: Any, metadata: dict[str, Any]) -> Any:
    if callable(default):
        return dataclasses.field(default_factory=default, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def keys_of(kind: type) -> dict[str, Form]:
    keys: dict[str, Form] = {}
    for field in dataclasses.fields(kind):
        if "form" in field.metadata:
            keys[field.metadata["key"] or field.name] = field.metadata["form"]
        keys |= field.metadata.get("forms", {})
    return keys


@functools.cache
def _single_keys(kind: type) -> list[tuple[str, str, Form]]:
    """The field, the key and the form of each `setting`."""
    return [
        (field.name, field.metadata["key"] or field.name, field.metadata["form"])
        for field in dataclasses.fields(kind)
        if "form" in field.metadata
    ]


def read_fields(kind: type, written: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The value of each `setting` whose key is there. `prefix` is the place of the keys, for errors."""
    values = {}
    for name, key, form in _single_keys(kind):
        if written.get(key) is not None:
            with at_key(prefix + key):
                values[name] = form.read(written[key])
    return values


def write_fields(record: Any) -> dict[str, Any]:
    written = {}
    for name, key, form in _single_keys(record.__class__):
        if (value := getattr(record, name)) is not None:
            written[key] = form.write(value)
    return without_nulls(written)


def without_nulls(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def as_tuple(written: Any) -> tuple[Any, ...]:
    """For a key that takes one value or a list of them."""
    if written is None:
        return ()
    return tuple(written) if isinstance(written, (list, tuple)) else (written,)


def list_if_any(values: Any) -> list[Any] | None:
    return list(values) or None


def verbatim(shape: Any, expected: str, read: Any = _same, write: Any = _same) -> Form:
    return Form(shape, expected, read, write, is_verbatim=True)


def arguments(expected: str) -> Form:
    return verbatim(Word | list[Text], expected, _read_arguments, list_if_any)


def size(expected: str) -> Form:
    return Form(Text, expected, lambda text: 0 if text == "0" else parse_size(text), "{}B".format)


def _read_arguments(written: str | list[str]) -> tuple[str, ...]:
    return split_command(written) if isinstance(written, str) else tuple(written)


def _read_duration(written: Any) -> float:
    return float(written) if is_number(written) else parse_duration(written)


COUNT = Form(Count, "a whole number of 1 or more")
NATURAL = Form(Natural, "a whole number of 0 or more")
DURATION = Form(Amount | str, "a duration such as 90s, 5m or 2h", _read_duration)
