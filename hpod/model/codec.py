"""msgpack bodies. Dataclasses travel as maps, so a later version can add a field that has a default.

The bytes are the msgpack library's: msgspec's encoder cannot tell a tuple from a list, and refuses huge
integers and the lone surrogates of odd file names.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import typing
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import msgpack
import msgspec

from hpod.model.kinds import KINDS, KINDS_BY_NAME, SCALARS

T = TypeVar("T")
_BIG_INTEGER = 1
_KIND = 2
# The fields of records that hold users' choices and constants. Elsewhere a tuple travels as a list.
_GIVEN_FIELDS = ("params", "config", "settings", "answers", "offers", "choices")
_packers: list[Any] = []


class MalformedError(ValueError):
    """Bytes that are not the message they claim to be."""


def pack(value: object) -> bytes:
    # Making a packer costs more than packing a message, so they are kept, unless one's buffer has grown.
    try:
        packer = _packers.pop()
    except IndexError:
        packer = msgpack.Packer(default=_as_plain, unicode_errors="surrogatepass")
    packed: bytes = packer.pack(value)
    if len(packed) < 1 << 20:
        _packers.append(packer)
    return packed


def fields_of(record: Any) -> dict[str, Any]:
    """Of a dataclass, without copying what they hold."""
    return _layout(record.__class__)[0](record)


@functools.cache
def _layout(kind: Any) -> tuple[Callable[[Any], dict[str, Any]], tuple[str, ...]]:
    """How to get a dataclass's fields, and which of them hold users' values."""
    given = tuple(name for name in _GIVEN_FIELDS if name in kind.__dataclass_fields__)
    slots = getattr(kind, "__slots__", None)
    if slots is None:
        return vars, given
    values = operator.attrgetter(*slots, slots[0])  # with a single name it would give no tuple
    return lambda record: dict(zip(slots, values(record), strict=False)), given


def without_defaults(record: Any) -> dict[str, Any]:
    """For a message with many fields, of which most keep their defaults. It reads back as the record."""
    defaults = _defaults(record.__class__)
    fields = typing.cast(dict[str, Any], _as_plain(record))
    return {name: value for name, value in fields.items() if name not in defaults or value != defaults[name]}


@functools.cache
def _defaults(kind: Any) -> dict[str, Any]:
    fields = dataclasses.fields(kind)
    made = {each.name: each.default_factory() for each in fields if callable(each.default_factory)}
    return made | {each.name: each.default for each in fields if each.default is not dataclasses.MISSING}


def _as_plain(value: Any) -> object:
    if hasattr(type(value), "__dataclass_fields__"):
        read, given = _layout(value.__class__)
        fields = read(value)
        for name in given:
            fields = {**fields, name: _with_tuples(fields[name])}
        return fields
    if kind := KINDS.get(type(value)):
        return msgpack.ExtType(_KIND, pack([kind.name, _with_tuples(kind.parts(value))]))
    if isinstance(value, int):
        return msgpack.ExtType(_BIG_INTEGER, hex(value).encode())
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def _with_tuples(value: Any) -> Any:
    """msgpack would take a tuple for a list, without asking `_as_plain`."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, dict):
        return {_with_tuples(key): _with_tuples(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_tuples(each) for each in value]
    return _as_plain(value) if type(value) is tuple else value


def _from_extension(code: int, data: bytes) -> object:
    if code == _BIG_INTEGER:
        return int(data, 16)
    if code != _KIND:
        raise MalformedError(f"unknown extension type {code}")
    name, parts = unpack(data)
    if name not in KINDS_BY_NAME:
        raise MalformedError(f"unknown kind of value {name}")
    return KINDS_BY_NAME[name].build(parts)


_UNPACKING = {"strict_map_key": False, "unicode_errors": "surrogatepass", "ext_hook": _from_extension}


def unpack(data: bytes) -> Any:
    try:
        return msgpack.unpackb(data, **_UNPACKING)
    except (ValueError, TypeError, OverflowError, RecursionError, msgpack.UnpackException) as error:
        raise MalformedError(f"not msgpack: {error or type(error).__name__}") from None


def stream_reader() -> Any:
    """An object to `feed` bytes and iterate for whole values."""
    return msgpack.Unpacker(**_UNPACKING)


def decode(kind: type[T], data: bytes) -> T:
    return structure(kind, unpack(data))


def decode_trusted(kind: type[T], data: bytes) -> T:
    """As `decode`, and three times as fast. Not for the driver's mail: it takes some foreign msgpack too."""
    try:
        return typing.cast(T, _decoder(typing.cast(Hashable, kind))(data))
    except (ValueError, TypeError, RecursionError, msgspec.MsgspecError):  # such as a lone surrogate
        return decode(kind, data)


@functools.cache
def _decoder(kind: Any) -> Callable[[bytes], Any]:
    return msgspec.msgpack.Decoder(
        kind, ext_hook=lambda code, data: _from_extension(code, bytes(data))
    ).decode


def structure(kind: type[T], value: object) -> T:
    """Build a dataclass from unpacked data, checking each field's type."""
    try:
        return msgspec.convert(value, kind, builtin_types=(bytes,))
    except (TypeError, ValueError) as error:
        raise MalformedError(f"not a {kind.__name__}: {error}") from None
