"""What the experiment's own code did, written past hpod."""

import json
import os
import subprocess
import time


def note(**entry):
    line = json.dumps({"pid": os.getpid(), "time": time.time(), **entry}) + "\n"
    with open(os.environ["CHAOS_DIARY"], "ab", buffering=0) as diary:
        diary.write(line.encode())


def note_start(**entry):
    """Also leaves a process behind, for hpod to clean up."""
    child = subprocess.Popen(
        ["sleep", "3600"], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    note(child=child.pid, **entry)
