"""How long a worker that was told to stop has until it is killed."""

from __future__ import annotations

import logging
import os
import re
import subprocess
import time

log = logging.getLogger(__name__)

DEFAULT_NOTICE_S = 30.0  # what Slurm and Kubernetes grant unless they are told otherwise
_HAND_BACK_S = 5.0
_LONGEST_WARNING_S = 3600.0
_ANSWER_S = 5.0


def training_time(notice_s: float) -> float:
    """The part of the notice in which trials may go on to a report. The rest is for handing them back."""
    return notice_s - min(_HAND_BACK_S, notice_s / 6)


def slurm_notice(job: str) -> float | None:
    """Seconds until Slurm kills the job. None if it is not about to, or does not say."""
    asked = time.time()
    try:
        record = _scontrol("job", job)
        kill_wait_s = int(_field(_scontrol("config"), "KillWait"))
        # Pre-emption with a grace time moves the job's end, as if its time limit were near.
        end = _field(record, "EndTime") if _field(record, "JobState") == "RUNNING" else str(int(asked))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.warning("Slurm did not say how much time is left (%s). --notice sets it.", error)
        return None
    if not end.isdigit() or int(end) - asked > _LONGEST_WARNING_S:  # the signal was somebody else's
        return None
    return max(int(end), asked) + kill_wait_s - time.time()


def _scontrol(*subject: str) -> str:
    return subprocess.run(
        ["scontrol", "show", *subject],
        env=os.environ | {"SLURM_TIME_FORMAT": "%s"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_ANSWER_S,
        check=True,
    ).stdout


def _field(text: str, name: str) -> str:
    if not (found := re.search(rf"\b{name} *= *(\S+)", text)):
        raise ValueError(f"scontrol shows no {name}")
    return found[1]
