"""TensorBoard's event files: a trial's scalars, and its row of the HParams table.

No experiment summary is written. TensorBoard would take its columns from that of a single run; without
one it takes the union over all runs.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import struct
from collections.abc import Mapping
from typing import IO, Any

from hpod.model.progress import finite
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.source import Report

_AXIS = "timesteps_total"


@functools.cache
def is_available() -> bool:
    return importlib.util.find_spec("tensorboardX") is not None


class EventFile:
    """tensorboardX's own writer starts a thread for each file, which is too slow for thousands of trials."""

    def __init__(self, file: IO[bytes], axis: int | None = None) -> None:
        from tensorboardX.proto import event_pb2, plugin_hparams_pb2
        from tensorboardX.record_writer import masked_crc32c

        self._file = file
        self._event, self._hparams = event_pb2.Event, plugin_hparams_pb2.HParamsPluginData
        self._checksum = masked_crc32c
        #: The latest `timesteps_total`, which then places every report.
        self.axis = axis

    def begin(self, trial: Trial, params: Mapping[str, Any]) -> None:
        started = trial.attempts[0].started
        self._write(self._event(wall_time=started, file_version="brain.Event:2"))
        data = self._hparams()
        data.session_start_info.start_time_secs = started
        for name, value in params.items():
            entry = data.session_start_info.hparams[_text(name)]
            if isinstance(value, bool):
                entry.bool_value = value
            elif (number := finite(value)) is not None:
                entry.number_value = number
            else:
                entry.string_value = _text(value) if isinstance(value, str) else json.dumps(value)
        self._write_session("session_start_info", data, started)

    def add(self, report: Report) -> None:
        if (axis := finite(report.metrics.get(_AXIS))) is not None and abs(axis) < 2**63:
            self.axis = int(axis)
        event = self._event(wall_time=report.time, step=report.step if self.axis is None else self.axis)
        for name, value in report.metrics.items():
            number = value if isinstance(value, float) else finite(value)
            if number is not None and name != _AXIS:
                event.summary.value.add(tag=_text(name), simple_value=number)
        if event.summary.value:
            self._write(event)

    def end(self, trial: Trial) -> None:
        data = self._hparams()
        data.session_end_info.status = (
            "STATUS_FAILURE" if trial.state is TrialState.FAILED else "STATUS_SUCCESS"
        )
        data.session_end_info.end_time_secs = ended = trial.attempts[-1].ended or trial.updated
        self._write_session("session_end_info", data, ended)

    def _write_session(self, kind: str, data: Any, time: float) -> None:
        event = self._event(wall_time=time)
        plugin = event.summary.value.add(tag=f"_hparams_/{kind}").metadata.plugin_data
        plugin.plugin_name, plugin.content = "hparams", data.SerializeToString()
        self._write(event)

    def _write(self, event: Any) -> None:
        content = event.SerializeToString()
        for part in (struct.pack("<Q", len(content)), content):
            self._file.write(part + struct.pack("<I", self._checksum(part)))


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
