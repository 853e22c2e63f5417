"""What stored work needs of a worker, beyond what the first release could do.

Needs are derived from the data. A field of a record is written only if it differs from its default, so each
field that is there counts, and one that is added to `Work` or `Code` later needs no entry here. The names are
stored: `work.outputs`, `value tuple`.
"""

from __future__ import annotations

import dataclasses
import functools
import typing
from collections.abc import Iterator
from typing import Any

from hpod.model import codec
from hpod.model.experiment import Code, Revision
from hpod.model.kinds import KINDS, SCALARS
from hpod.model.messages import Blob, Work
from hpod.model.progress import Progress

#: The first release's workers do not say what they can do. This is what they read, and it never changes.
_FIRST_RELEASE: dict[type, frozenset[str]] = {
    kind: frozenset(names.split())
    for kind, names in {
        Work: "trial ticket attempt revision params seed progress checkpoint inherited rungs heard alone "
        "solo learned_gpu_bytes avoid files",
        Progress: "step reports last low high scores score_step at_score recent",
        Blob: "id size sha256 url",
        Revision: "number settings seed code warm_start",
        Code: "blob digest folder links left_out preload python file",
    }.items()
}
_EMPTY: tuple[Any, ...] = (None, [], {}, "")


def written(record: Any) -> dict[str, Any]:
    """The record, and those within it, without the fields that have their defaults."""
    data = codec.without_defaults(record)
    for name in _inner_records(record.__class__):
        if data.get(name) is not None:
            data[name] = written(data[name])
    return data


def of_fields(kind: type, data: dict[str, Any], path: str) -> Iterator[str]:
    """`data` is a record of this kind as it is stored, perhaps by a later release."""
    for name in data.keys() - _FIRST_RELEASE.get(kind, frozenset()):
        if data[name] not in _EMPTY:
            yield f"{path}.{name}"
    for name, inner in _inner_records(kind).items():
        if isinstance(data.get(name), dict):
            yield from of_fields(inner, data[name], f"{path}.{name}")


def of_values(value: Any) -> Iterator[str]:
    if kind := KINDS.get(type(value)):
        yield f"value {kind.name}"
    if isinstance(value, (dict, list, tuple)):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            if type(each) not in SCALARS:
                yield from of_values(each)


@functools.cache
def abilities() -> frozenset[str]:
    """The needs of records and values that this release meets."""
    values = (f"value {each.name}" for each in KINDS.values())
    return frozenset({*_later_fields(Work, "work"), *_later_fields(Revision, "revision"), *values})


def _later_fields(kind: type, path: str) -> Iterator[str]:
    for field in dataclasses.fields(kind):
        if field.name not in _FIRST_RELEASE.get(kind, ()):
            yield f"{path}.{field.name}"
    for name, inner in _inner_records(kind).items():
        yield from _later_fields(inner, f"{path}.{name}")


@functools.cache
def _inner_records(kind: Any) -> dict[str, type]:
    """The fields that hold one record, or none."""
    found = {}
    for name, hint in typing.get_type_hints(kind).items():
        choices = typing.get_args(hint) if type(None) in typing.get_args(hint) else (hint,)
        for each in filter(dataclasses.is_dataclass, choices):
            found[name] = typing.cast(type, each)
    return found
