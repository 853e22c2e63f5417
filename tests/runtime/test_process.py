"""A trial's process, with the test as its supervisor."""

import socket
import subprocess
import sys

from hpod.model.progress import Objective, Scoring
from hpod.runtime import protocol
from hpod.runtime.channel import Channel
from hpod.runtime.job import Job

MAIN = """
import sys
from hpod.runtime import channel, process, protocol
process.main(channel.Channel.of(int(sys.argv[1]), protocol.TRIAL), warm=False)
"""


def test_a_working_directory_that_cannot_be_made_is_named_as_the_cause(tmp_path):
    (tmp_path / "file").touch()
    job = Job(Scoring((Objective("loss"),)), folder=str(tmp_path / "file"), code=str(tmp_path))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        socket.send_fds(ours, [protocol.Run(job).pack()], [1, 2])
        command = [sys.executable, "-c", MAIN, str(theirs.fileno())]
        subprocess.run(command, pass_fds=[theirs.fileno()], check=True)
        end = Channel(ours, protocol.FACING_TRIAL).receive(0).end
    assert end.outcome == "error" and "could not be made: [Errno 20] Not a directory" in end.reason
