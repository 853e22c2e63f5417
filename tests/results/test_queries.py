"""`hpod trials`, `best`, `show` and `logs`, and the same in Python."""

import json
import os
import pty
import subprocess
import sys

import pytest

import hpod
from hpod.client.experiment import source_of
from hpod.client.querying import query_trials
from hpod.results.table import Query

pytestmark = pytest.mark.slow
BEST_FIRST = ["late", "resumed", "plain", "=1+1"]


@pytest.fixture
def ask(results):
    source = source_of(hpod.connect().experiment(results.name))
    return lambda **query: query_trials(source, Query(**query)).found.column("kind")


def test_json_has_the_promised_keys_and_null_for_nan(sample):
    trials = {each["params"]["kind"]: each for each in sample.json("trials")}
    late = trials["late"]
    assert late["config"]["optimizer"] == {"decay": 0, "lr": late["params"]["optimizer.lr"]}
    assert (late["state"], late["score"], late["step"], late["last"]["val"]) == (
        "completed",
        0,
        60,
        {"loss": 0.05},
    )
    assert (late["min"]["val"], late["max"]["val"]) == ({"loss": 0}, {"loss": 0.54})
    assert late["tag"].startswith(f"{late['number']}_kind=late")
    assert {"worker", "host", "devices", "outcome", "started", "ended"} <= late["attempts"][0].keys()
    assert trials["diverged"]["score"] is trials["diverged"]["last"]["val"]["loss"] is None
    assert sample.json("best") == late


def test_sorting_puts_what_has_no_value_last(ask):
    assert ask(sort="score")[:4] == BEST_FIRST
    assert ask(sort="-score")[:4] == BEST_FIRST[::-1]
    assert ask(sort="-val/loss.min")[:4] == BEST_FIRST[::-1]
    assert ask(sort="-failures", limit=2) == ["broken", "resumed"]
    assert len(ask(sort="mixed")) == 6
    for limit in (1, 3, 5):
        assert ask(sort="score", limit=limit) == ask(sort="score")[:limit]


def test_filters_see_parameters_metrics_and_place(ask):
    assert ask(filters=["state == failed"]) == ["broken"]
    assert ask(filters=["val/loss < 0.4", "attempts > 1"]) == ["resumed"]
    assert ask(filters=['kind in ["late", "plain"] and optimizer.lr < 1 and host != ""'], limit=1) == [
        "plain"
    ]
    assert ask(filters=["late == 0"]) == ["late"]
    assert ask(columns=["late"], limit=1) == ["plain"]


def test_the_options_combine_on_the_command_line_and_logs_come_as_json(sample, kinds):
    options = ("--filter", "score > 0", "--filter", "score < 0.7", "--sort", "-score", "--limit", 1)
    assert sample.json("trials", *options, "--columns", "kind, score") == [{"kind": "plain", "score": 0.5}]
    number = kinds["plain"].number
    assert sample.json("logs", sample.id, number) == [{"number": number, "output": kinds["plain"].logs()}]


def test_mistakes_say_what_would_be_right(sample):
    error = sample.hpod("trials", "--sort", "val_loss", code=2).stderr
    assert "Did you mean val/loss?" in error and "optimizer.lr" in error and "failures" in error
    assert "--filter" in sample.hpod("trials", "--filter", "step >", code=2).stderr
    assert ".parquet" in sample.hpod("trials", "--output", "t.xlsx", code=2).stderr
    assert "0 to 5" in sample.hpod("show", sample.id, 6, code=2).stderr
    assert f"Did you mean {sample.id}?" in sample.hpod("best", sample.id + "x", code=2).stderr
    assert "no experiment from" in sample.hpod("best", cwd=sample.folder, code=2).stderr


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "pkl"])
def test_output_is_read_back_by_pandas(sample, tmp_path, suffix):
    import pandas

    path = tmp_path / f"trials.{suffix}"
    sample.hpod("trials", "--sort", "score", "--output", path)
    read = getattr(pandas, f"read_{ {'jsonl': 'json', 'pkl': 'pickle'}.get(suffix, suffix) }")
    frame = read(path, lines=True) if suffix == "jsonl" else read(path)
    assert frame["score"][:4].tolist() == [0, 0.25, 0.5, 0.75]
    assert frame["kind"][3] == ("'=1+1" if suffix == "csv" else "=1+1")
    assert frame["late"].notna().sum() == 1


def test_the_table_fits_a_terminal(sample):
    ours, theirs = pty.openpty()
    command, environment = [sys.executable, "-m", "hpod", "trials"], sample.env | {"COLUMNS": "60"}
    subprocess.run(command, stdout=theirs, env=environment, cwd=sample.project, check=True)
    os.close(theirs)
    with open(ours, "rb") as terminal:
        lines = terminal.read1().decode().splitlines()
    assert lines[0].split()[:3] == ["number", "state", "score"]
    assert max(map(len, lines)) <= 60
    assert lines[-1].startswith("No room for:")


def test_show_and_logs_keep_users_text_as_it_is(sample, kinds):
    shown = sample.hpod("show", sample.id, kinds["broken"].number).stdout
    assert "Attempt 2: error" in shown and 'raise ValueError("[red]no good")' in shown
    assert "[red]no good" in sample.output
    number = kinds["plain"].number
    assert sample.hpod("logs", sample.id, number).stdout == "[bold]plain[/bold], attempt 1\n"
    assert f"[{number}] [bold]plain[/bold], attempt 1\n" in sample.hpod("logs", sample.id).stdout


def test_replaced_reports_are_shown_as_superseded(sample, kinds):
    shown = sample.json("show", sample.id, kinds["resumed"].number)
    assert [each["step"] for each in shown["history"]] == list(range(1, 61))
    resumed_at = shown["attempts"][1]["from_step"]
    assert [each["step"] for each in shown["superseded"]] == list(range(resumed_at + 1, 34))


def test_best_downloads_its_checkpoint_and_overwrites_nothing(sample, kinds, tmp_path):
    sample.hpod("best", "--checkpoint", tmp_path / "best")
    assert [each for each in (tmp_path / "best").rglob("*") if each.stat().st_size]
    assert "not an empty folder" in sample.hpod("best", "--checkpoint", tmp_path, code=2).stderr
    with pytest.raises(hpod.HpodError, match=r"only the best 2 are kept"):
        kinds["plain"].checkpoint()


def test_frames_of_trials_and_history(results, kinds):
    assert results.dataframe().set_index("kind")["score"]["resumed"] == 0.25
    curves = results.history().groupby("number")["val/loss"]
    assert curves.min()[kinds["plain"].number] == kinds["plain"].score == 0.5


def test_optuna_takes_the_study_and_carries_on(results, kinds):
    import optuna

    study = results.to_optuna()
    assert (study.best_trial.number, study.best_value) == (results.best.number, 0)
    assert study.trials[kinds["broken"].number].state == optuna.trial.TrialState.FAIL
    assert study.best_trial.intermediate_values[60] == 0.05
    assert [json.loads(each.params["mixed"]) for each in study.trials] == [
        each.params["mixed"] for each in results.trials
    ]
    assert len(study.trials_dataframe()) == 6
    assert 0.001 <= study.ask(study.best_trial.distributions).params["optimizer.lr"] <= 0.1


def test_the_front_equals_a_brute_force_one(box):
    box.write("train.py", "def train(c): return {'cost': c['x'] + c['y'], 'gain': c['x'] * (3 - c['y'] % 2)}")
    space = {"x": "grid([0, 1, 2, 3])", "y": "grid([0, 1, -1])"}
    box.write(
        "e.json",
        json.dumps({"run": "train.py:train", "minimize": "cost", "maximize": "gain", "space": space}),
    )
    assert "--pareto" in box.hpod("run", "e.json", "--name", box.id, "--cpu").stdout
    points = {
        each.number: (each.last["cost"], -each.last["gain"])
        for each in hpod.load(box.project / "hpod-results" / box.id).trials
    }
    front = {
        number
        for number, point in points.items()
        if not any(
            other != point and other[0] <= point[0] and other[1] <= point[1] for other in points.values()
        )
    }
    assert {each["number"] for each in box.json("trials", "--pareto")} == front
    assert 1 < len(front) < 12
    assert "--pareto" in box.hpod("best", code=2).stderr
