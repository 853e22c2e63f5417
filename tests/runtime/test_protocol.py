"""The messages between hpod's processes, over a real socket."""

import os
import socket
from pathlib import PurePosixPath

import pytest

from hpod.model import codec
from hpod.model.progress import Objective, Progress, Scoring
from hpod.runtime import protocol
from hpod.runtime.channel import Channel
from hpod.runtime.job import Job


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield Channel(ours, protocol.FACING_TRIAL), Channel(theirs, protocol.TRIAL)


def test_a_job_arrives_with_its_files_and_the_users_values_as_they_were(ends):
    supervisor, trial = ends
    config = {"shape": (3, [4]), "huge": 2**80, "file": "caf\udce9", "path": PurePosixPath("a/b")}
    job = Job(Scoring((Objective("loss"),)), config=config, command=("a",), origin="/caf\udce9", seed=2**70)
    supervisor.send(protocol.Run(job), files=[1, 2])
    assert trial.receive(1) == protocol.Run(job)
    for descriptor, standard in zip(trial.take_files(2), (1, 2), strict=True):
        assert os.path.sameopenfile(descriptor, standard) and not os.get_inheritable(descriptor)
        os.close(descriptor)


def test_the_form_of_an_earlier_version_is_understood(ends):
    supervisor, trial = ends
    trial.socket.sendall(
        codec.pack(["report", b"body", 3]) + codec.pack(["save", "a", {"step": 3}, True, False])
    )
    assert supervisor.receive(1) == protocol.Report(b"body", waits_at=3)
    assert supervisor.receive(1) == protocol.StateSaved("a", Progress(step=3), best=True, now=False)
    given_back = protocol.FACING_PROGRAM.reader(["return", {"step": 3}, None, None, 7])
    assert given_back == protocol.GiveBack(Progress(step=3), None, None, peak_gpu_bytes=7, cut_short=False)


@pytest.mark.parametrize("written", [7, [], ["go", 3], ["report", b"", "3"], ["warn"], [["warn"], "a"]])
def test_what_is_no_message_for_this_end_is_refused(ends, written):
    supervisor, trial = ends
    trial.socket.sendall(codec.pack(written))
    with pytest.raises(codec.MalformedError):
        supervisor.receive(1)
