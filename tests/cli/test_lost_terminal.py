"""A command whose terminal has gone carries on, since it may have workers to keep or to end."""

import os
import pty
import subprocess
import sys

PROGRAM = """
import sys
from hpod.local.progress import Progress
from hpod.local.terminal import say

progress = Progress(sys.stdout)
sys.stdin.read()
for _ in range(2):
    say("Slurm jobs: 1 running")
    progress.say("trial 0 completed")
"""


def test_lines_for_a_terminal_that_has_gone_are_dropped():
    terminal, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", PROGRAM], stdin=subprocess.PIPE, stdout=theirs, stderr=theirs
    )
    for each in (terminal, theirs):
        os.close(each)
    process.communicate(timeout=90)
    assert process.returncode == 0
