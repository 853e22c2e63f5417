"""How logged numbers become reports. The messages are those that the libraries' calls give."""

import socket
import threading

import pytest

from hpod.model import codec
from hpod.model.errors import InputError
from hpod.model.messages import Reported
from hpod.model.progress import Objective, Progress, Scoring
from hpod.runtime import protocol
from hpod.runtime.attempt_end import TrialEnded
from hpod.runtime.channel import Channel
from hpod.runtime.job import Job
from hpod.runtime.listening_rank import ListeningRank


class Heard:
    def __init__(self, **keys):
        ours, theirs = socket.socketpair()
        job = Job(Scoring((Objective("loss"),)), **{"listen": "tensorboard"} | keys)
        self.rank = ListeningRank(job, Channel(ours, protocol.TRIAL), None)
        self.reports = []
        self._ours = ours
        self._supervisor = threading.Thread(target=self._read, args=[theirs], daemon=True)
        self._supervisor.start()

    def _read(self, connection):
        channel = Channel(connection, protocol.FACING_TRIAL)
        with connection, pytest.raises(EOFError):
            while message := channel.receive():
                if isinstance(message, protocol.Report):
                    self.reports.append(codec.decode(Reported, message.body))

    def log(self, step=None, kind="row", source="", **metrics):
        self.rank.hear({"metrics": metrics, "step": step, "source": source, "kind": kind})

    def end(self):
        """The steps and the values of the objective."""
        try:
            self.rank.ending or self.rank.conclude()
        finally:
            self._ours.close()
            self._supervisor.join()
        return [(each.step, each.metrics["loss"]) for each in self.reports if "loss" in each.metrics]


@pytest.mark.parametrize(
    ("keys", "given", "steps", "warning"),
    [
        ({}, [None, None, None], [1, 2, 3], None),
        ({"max_steps": 3}, [0, 1, 2], [0, 1, 2], None),
        ({"max_steps": 300}, [100, 200, 300], [100, 200, 300], None),
        ({"max_steps": 3}, [3500, 7000, 10500], [1, 2, 3], "already past max_steps"),
        ({"max_steps": 3}, [0, 3500, 3500, 7000], [0, 1, 1, 2], "already past max_steps"),
        ({"step_budget": 100}, [3500, 7000], [1, 2], "already past step_budget"),
        ({"max_steps": 1000, "progress": Progress(900, 9, {"loss": 9})}, [1050], [1050], None),
        ({"max_steps": 9, "progress": Progress(2, 2, {"loss": 9})}, [1500, 2000], [3, 4], "already past"),
        ({"listen": "wandb", "names_scheduler": True}, [0, 500, 1000], [1, 2, 3], None),
        ({"listen": "wandb", "names_scheduler": True, "max_steps": 1000}, [500, 1000], [500, 1000], None),
        ({}, [None, 0, 1], [1, 2, 3], None),
        ({}, [1, 2, 1, 2], [1, 2, 1, 2], "steps began again"),
    ],
)
def test_the_unit_of_the_steps(keys, given, steps, warning):
    heard = Heard(**keys)
    for index, step in enumerate(given):
        heard.log(step, loss=1 / (1 + index))
    assert [step for step, _ in heard.end()] == steps
    assert [warning in each for each in heard.rank.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(("max_steps", "is_doubtful"), [(10, True), (4, True), (12, False)])
def test_max_steps_that_look_like_epochs_are_questioned_when_they_cut_a_trial_short(max_steps, is_doubtful):
    heard = Heard(max_steps=max_steps)
    with pytest.raises(TrialEnded):
        for epoch in range(1, 11):
            heard.log(4 * epoch, loss=1 / epoch)
    assert heard.end()[-1][0] == max(4, 4 * -(-max_steps // 4))
    assert ["not its epochs" in each for each in heard.rank.warnings] == [True] * is_doubtful


def test_the_calls_of_one_step_come_together_and_other_units_move_nothing():
    heard = Heard(max_steps=2)
    for epoch in (1, 2):
        heard.log(epoch * 5000, batch=epoch)
        heard.log(epoch, **{"loss/kl": epoch})
        heard.log(epoch, loss=epoch)
        heard.log(epoch, accuracy=epoch)
        heard.log(epoch, loss=epoch)
    assert heard.end() == [(1, 1), (2, 2)]
    assert all(value == each.step for each in heard.reports for value in each.metrics.values())
    assert heard.rank.progress.at_score == {"batch": 1, "loss/kl": 1, "loss": 1, "accuracy": 1}


def test_an_open_row_counts_with_its_last_values():
    heard = Heard()
    for epoch in (1, 2):
        heard.log(kind="open", loss=0)
        heard.log(kind="open", loss=epoch)
        heard.log(epoch=epoch)
    heard.log(kind="open", loss=3)
    assert heard.end() == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    ("calls", "values", "is_doubtful"),
    [
        ([("summary", 0), ("summary", 5), ("summary", 4)], [4], False),
        ([("summary", 0), ("row", 5), ("row", 4)], [5, 4], False),
        ([("row", 4), ("row", 5), ("summary", 4)], [4, 5], False),
        ([("row", 4), ("row", 5), ("summary", 4.5)], [4, 5, 4.5], True),
    ],
)
def test_a_summary_counts_once_at_the_end_and_a_placeholder_never(calls, values, is_doubtful):
    heard = Heard()
    for kind, value in calls:
        heard.log(kind=kind, loss=value)
    assert [value for _, value in heard.end()] == values
    assert ["score: last" in each for each in heard.rank.warnings] == [True] * is_doubtful


@pytest.mark.parametrize("order", [1, -1])
def test_code_that_logs_and_reports_counts_once(order):
    heard = Heard()
    calls = [lambda x: heard.log(loss=x, a=x), lambda x: heard.rank.report({"loss": x, "b": x}, None, False)]
    for value in (3, 3, 1):
        for call in calls[::order]:
            call(value)
    assert heard.end() == [(1, 3), (2, 3), (3, 1)]
    assert heard.rank.progress.last == {"loss": 1, "a": 1, "b": 1}
    assert not heard.rank.warnings


def test_two_things_under_the_objectives_name_are_told_of():
    heard = Heard()
    heard.log(1, source="train", loss=0.1)
    heard.log(1, source="val", loss=0.5)
    heard.rank.report({"loss": 0.7}, None, False)
    heard.end()
    folders, reports = heard.rank.warnings
    assert "as in val/loss" in folders
    assert "both logged and reported" in reports


def test_a_flood_is_thinned_but_keeps_the_objective_and_the_last_values():
    heard = Heard()
    for step in range(1, 20_001):
        heard.log(step, batch=step, **{f"layer{step}": 0})
        if step % 100 == 0:
            heard.log(step, loss=-step)
    assert len(heard.end()) == 200
    assert len(heard.reports) < 5000
    assert heard.rank.progress.last["batch"] == 20_000
    assert ["first 1000 names" in each for each in heard.rank.warnings] == [True]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [({}, "logged no number"), ({"val_loss": 1, "lr": 2}, "only lr, val_loss. Did you mean val_loss")],
)
def test_an_objective_that_is_never_logged(metrics, message):
    heard = Heard()
    heard.log(**metrics)
    with pytest.raises(InputError, match=message):
        heard.end()
