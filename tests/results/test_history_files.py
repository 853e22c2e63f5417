"""The lines of result.json and progress.csv are what `json` and `csv` write, however they came about."""

import csv
import io
import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hpod.model.progress import Objective, Scoring
from hpod.model.states import TrialState
from hpod.model.trial import Attempt, Trial
from hpod.results import layout, lines
from hpod.results.formats import cell
from hpod.results.source import Report
from hpod.results.writing import HistoryFiles

SCALARS = st.floats() | st.integers() | st.booleans() | st.none() | st.text('a=",\r\n é\ud800', max_size=3)
NAMES = st.sampled_from(["a", "a/b", "b/c", "b/d", "step", "config/x", 'é",', "", "hpod"])
METRICS = st.dictionaries(NAMES, SCALARS | st.lists(SCALARS, max_size=2))


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
@given(METRICS)
@example({f"m{power}": 1.25 * 10.0**power for power in range(-12, 24)} | {"long": 10.00001, "least": 5e-324})
def test_any_metrics_are_spelled_as_the_standard_library_does(metrics):
    report = Report(3, metrics, 1.5, 1, 4)
    automatic = {"step": 3, "done": False, "time_this_iter_s": 2e-5}
    texts = lines.Texts(metrics), lines.Texts(automatic)

    own = {name: value for name, value in vars(report).items() if name != "metrics"}
    entry = layout.result_entry(metrics, automatic, own, {"lr": 1})
    assert lines.result_line(report, *texts, '{"lr": 1}') == json.dumps(entry) + "\n"

    columns = ("absent", *automatic, *metrics)
    expected = io.StringIO()
    csv.writer(expected).writerows([columns, [cell((automatic | metrics).get(each)) for each in columns]])
    assert lines.csv_header(columns) + lines.csv_row(columns, *texts) == expected.getvalue()


@pytest.mark.parametrize("at_the_end", [0, 2])
def test_a_followed_trial_is_read_once_and_ends_as_if_written_at_once(tmp_path, at_the_end):
    trial = Trial(0, 0, {"x": 1}, 0, state=TrialState.RUNNING)
    trial.attempts.append(Attempt(0, "s", "w", "h", (), 1, 100.0, 0))
    reports, read = [], []

    def after(previous):
        fresh = reports[previous.step if previous else 0 :]
        read.extend(fresh)
        return fresh

    def train(steps):
        for step in range(len(reports) + 1, len(reports) + 1 + steps):
            metrics = {"loss": 1 / step, "note": "é", "vast": 1e300, "vaster": 10**400}
            reports.append(Report(step, metrics, 100.0 + step, 1, step))
            trial.progress.add(step, metrics, Scoring((Objective("loss"),)))

    for name in ("followed", "whole"):
        (tmp_path / name).mkdir()
    followed = HistoryFiles(tmp_path / "followed", unroll=False)
    for steps in (3, 2):
        train(steps)
        followed.write(trial, {}, after)
    train(at_the_end)
    trial.state = TrialState.COMPLETED
    followed.write(trial, {}, after)
    assert read == reports

    HistoryFiles(tmp_path / "whole", unroll=False).write(trial, {}, after)
    for name in (layout.RESULT, layout.PROGRESS, layout.EVENTS):
        assert (tmp_path / "followed" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
