"""TensorBoard's event files: a trial's scalars, and its row of the HParams table.

The few protobuf messages are encoded here, because importing tensorboardX imports torch, which would cost
every `hpod run` two seconds. The numbers are those of the fields in TensorBoard's event.proto,
summary.proto and plugin_data.proto.

No experiment summary is written. TensorBoard would take its columns from that of a single run; without
one it takes the union over all runs.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import struct
from collections.abc import Mapping
from typing import IO, Any

import google_crc32c

from hpod.model.kinds import as_json
from hpod.model.progress import finite
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.source import Report

_AXIS = "timesteps_total"
_SUCCESS = 1
_FAILURE = 2
_LARGEST_FLOAT32 = 3.4028234e38


class EventFile:
    def __init__(self, file: IO[bytes], axis: int | None = None) -> None:
        self._file = file
        #: The latest `timesteps_total`, which then places every report.
        self.axis = axis

    def begin(self, trial: Trial, params: Mapping[str, Any]) -> None:
        started = trial.attempts[0].started
        self._write_event(started, _text(3, "brain.Event:2"))
        hparams = b"".join(
            _nested(1, _text(1, name) + _nested(2, _value(each))) for name, each in params.items()
        )
        self._write_session("session_start_info", started, _nested(3, hparams + _double(5, started)))

    def add(self, report: Report) -> None:
        if (axis := finite(report.metrics.get(_AXIS))) is not None and abs(axis) < 2**63:
            self.axis = int(axis)
        if scalars := _scalars(report.metrics):
            step = report.step if self.axis is None else self.axis
            self._write_event(report.time, _integer(2, step) + _nested(5, scalars))

    def end(self, trial: Trial) -> None:
        status = _FAILURE if trial.state is TrialState.FAILED else _SUCCESS
        ended = trial.attempts[-1].ended or trial.updated
        self._write_session("session_end_info", ended, _nested(4, _integer(1, status) + _double(2, ended)))

    def _write_session(self, kind: str, time: float, plugin_data: bytes) -> None:
        metadata = _nested(1, _text(1, "hparams") + _nested(2, plugin_data))
        self._write_event(time, _nested(5, _nested(1, _text(1, f"_hparams_/{kind}") + _nested(9, metadata))))

    def _write_event(self, time: float, fields: bytes) -> None:
        event = _double(1, time) + fields
        for part in (struct.pack("<Q", len(event)), event):
            self._file.write(part + struct.pack("<I", _masked_crc32c(part)))


def _scalars(metrics: Mapping[str, Any]) -> bytes:
    """The values of a Summary. One call packs them all, since a report may have thousands."""
    are_scalars, packer, heads = _summary_layout(tuple(metrics), tuple(map(type, metrics.values())))
    fields = list(heads)
    fields[1::2] = itertools.compress(metrics.values(), are_scalars)
    try:
        return packer.pack(*fields)
    except (OverflowError, struct.error):
        return _scalars({name: _within_float32(value) for name, value in metrics.items()})


@functools.lru_cache(256)
def _summary_layout(
    names: tuple[str, ...], types: tuple[type, ...]
) -> tuple[list[bool], struct.Struct, tuple[Any, ...]]:
    """Which metrics are scalars, and their fields: the bytes before each number, and a gap for it."""
    are_scalars = [
        name != _AXIS and issubclass(kind, (int, float)) for name, kind in zip(names, types, strict=True)
    ]
    simple_value = bytes([2 << 3 | 5])
    heads = [
        _nested(1, _text(1, name) + simple_value + bytes(4))[:-4]
        for name in itertools.compress(names, are_scalars)
    ]
    packer = struct.Struct("<" + "".join(f"{len(each)}sf" for each in heads))
    return are_scalars, packer, tuple(field for head in heads for field in (head, None))


def _within_float32(value: Any) -> float | None:
    number = value if isinstance(value, float) else finite(value)
    return number * math.inf if number and abs(number) > _LARGEST_FLOAT32 else number


def _value(value: Any) -> bytes:
    """A google.protobuf.Value. The table shows only numbers, text and booleans."""
    value = as_json(value)
    if isinstance(value, bool):
        return _integer(4, value)
    if (number := finite(value)) is not None:
        return _double(2, number)
    return _text(3, value if isinstance(value, str) else json.dumps(value))


def _varint(number: int) -> bytes:
    encoded = bytearray()
    number %= 2**64
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _integer(field: int, number: int) -> bytes:
    return bytes([field << 3]) + _varint(number)


def _double(field: int, number: float) -> bytes:
    return struct.pack("<Bd", field << 3 | 1, number)


def _nested(field: int, content: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(content)) + content


def _text(field: int, text: str) -> bytes:
    return _nested(field, text.encode(errors="backslashreplace"))


def _masked_crc32c(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
