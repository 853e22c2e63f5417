"""TensorBoard's event files: a trial's scalars, and its row of the HParams table.

The few protobuf messages are encoded here, because importing tensorboardX imports torch, which would cost
every `hpod run` two seconds. The numbers are those of the fields in TensorBoard's event.proto,
summary.proto and plugin_data.proto.

No experiment summary is written. TensorBoard would take its columns from that of a single run; without
one it takes the union over all runs.
"""

from __future__ import annotations

import functools
import json
import math
import struct
from collections.abc import Mapping
from typing import IO, Any

from hpod.model.kinds import as_json
from hpod.model.progress import finite
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.source import Report

_AXIS = "timesteps_total"
_SUCCESS, _FAILURE = 1, 2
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
        scalars = b"".join(
            _nested(1, _text(1, name) + _single(2, number))
            for name, value in report.metrics.items()
            if name != _AXIS and (number := value if isinstance(value, float) else finite(value)) is not None
        )
        if scalars:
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


def _value(value: Any) -> bytes:
    """A google.protobuf.Value. The table shows only numbers, text and booleans."""
    value = as_json(value)
    if isinstance(value, bool):
        return _integer(4, value)
    if (number := finite(value)) is not None:
        return _double(2, number)
    return _text(3, value if isinstance(value, str) else json.dumps(value))


def _varint(number: int) -> bytes:
    encoded, number = bytearray(), number % 2**64
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _integer(field: int, number: int) -> bytes:
    return bytes([field << 3]) + _varint(number)


def _double(field: int, number: float) -> bytes:
    return struct.pack("<Bd", field << 3 | 1, number)


def _single(field: int, number: float) -> bytes:
    return struct.pack("<Bf", field << 3 | 5, number * math.inf if abs(number) > _LARGEST_FLOAT32 else number)


def _nested(field: int, content: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(content)) + content


def _text(field: int, text: str) -> bytes:
    return _nested(field, text.encode(errors="backslashreplace"))


@functools.cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [each >> 1 ^ (0x82F63B78 if each & 1 else 0) for each in table]
    return table


def _masked_crc32c(data: bytes) -> int:
    table, crc = _crc_table(), 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
