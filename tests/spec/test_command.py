import argparse
import math
from pathlib import Path

import pytest

from hpod.client.plan import plan
from hpod.client.project import prepare
from hpod.model.errors import HpodWarning
from hpod.spec.command import build_command, split_command

CONFIG = {"lr": 1e-5, "opt": {"name": "sgd", "nesterov": True}, "amp": False, "sizes": [1, 2], "tag": None}
PATHS = {"config_file": "/c.json", "trial.dir": "/my dir", "trial.seed": "7", "trial.checkpoint_dir": "/k"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("x {args}", ["--lr=1e-05", "--opt.name=sgd", "--opt.nesterov", "--sizes", "1", "2"]),
        ("x {args} -l {lr} {sizes} {opt.name}", ["--opt.nesterov", "-l", "1e-05", "1", "2", "sgd"]),
        (
            "x {overrides}",
            ["lr=1e-05", "opt.name=sgd", "opt.nesterov=true", "amp=false", "sizes=[1,2]", "tag=null"],
        ),
        ("x {opt} --s={sizes} {args}", ['{"name": "sgd", "nesterov": true}', "--s=[1, 2]", "--lr=1e-05"]),
        ("x --tag {tag} --m={momentum} -v --m {momentum} --amp {amp}", ["-v", "--amp", "false"]),
        ("x {trial.dir}/out {trial.seed} {config_file} {{a}}", ["/my dir/out", "7", "/c.json", "{a}"]),
    ],
)
def test_placeholders(line, expected):
    assert build_command(split_command(line), CONFIG, PATHS) == ["x", *expected]


def test_argparse_receives_values_and_switches():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--opt.name")
    parser.add_argument("--opt.nesterov", action="store_true")
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--sizes", type=int, nargs="+")
    parsed = vars(parser.parse_args(build_command(["{args}"], CONFIG, {})))
    assert parsed == {"lr": 1e-5, "opt.name": "sgd", "opt.nesterov": True, "amp": False, "sizes": [1, 2]}


def test_a_value_stays_one_argument():
    value = 'a b "c" $(date) {lr}'
    assert build_command(["{v}", "{args}"], {"v": value, "w": value}, {}) == [value, f"--w={value}"]


def test_hydra_gets_text_quoted_where_it_would_misread_it():
    config = {"a": "1e-3", "b": "x,y", "c": "it's", "d": "True", "e": "dir\\"}
    expected = ["a='1e-3'", "b='x,y'", r"c='it\'s'", "d='True'", r"e='dir\\'"]
    assert build_command(["{overrides}"], config, {}) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python t.py {widht}", "Did you mean width"),
        ("python t.py x{args}", "several arguments"),
        ("python t.py {width", "not closed"),
        ("python t.py ${home}", "No shell"),
        ("python t.py | tee log", "needs a shell"),
        ("A=1 python t.py", "under env"),
        ("python 't.py", "quotes"),
        ("[]", "is empty"),
    ],
)
def test_bad_commands_are_refused_at_load(refusal, command, message):
    error = refusal(f"command: {command}\nspace: {{width: [1]}}", head="minimize: loss\n")
    assert error.startswith("e.yaml:2: command:")
    assert message in error


def test_the_list_form_keeps_its_words_as_written(load):
    settings = load("command: [run, 3.10, {width}, {args}]\nspace: {width: [1]}", head="minimize: loss\n")
    assert settings.command == ("run", "3.10", "{width}", "{args}")


@pytest.mark.parametrize(
    ("line", "booleans", "expected"),
    [
        ("{args}", None, ["--a"]),
        ("{args}", "--{name}/--no-{name}", ["--a", "--no-b"]),
        ("{args}", "/--no_{name}", ["--no_b"]),
        ("{args}", "True/False", ["--a=True", "--b=False"]),
        ("{args}", "1/", ["--a=1", "--b="]),
        ("{args}", {"b": "--with/--without"}, ["--a", "--without"]),
        ("--a {a} b={b}", "yes/no", ["--a", "yes", "b=no"]),
        ("{a} --b {b}", "--{name}/--no-{name}", ["--a", "--b", "false"]),
        ("-v {a} --b {b}", {"a": "-a/", "b": "--b/--no-b"}, ["-v", "-a", "--no-b"]),
        ("--a {a!s} --b={b!s}", None, ["--a", "True", "--b=False"]),
        ("{overrides}", "1/0", ["a=true", "b=false"]),
    ],
)
def test_booleans_are_written_as_the_file_says(line, booleans, expected):
    assert build_command(split_command(line), {"a": True, "b": False}, {}, booleans) == expected


@pytest.mark.parametrize("value", [-1e-5, -2.5e-9, -1e20, -0.5, 1e-5, -math.inf])
@pytest.mark.parametrize("line", ["--x {x}", "--x {x!s}", "{args}"])
def test_argparse_receives_any_number(line, value):
    parser = argparse.ArgumentParser()
    parser.add_argument("--x", type=float)
    assert parser.parse_args(build_command(split_command(line), {"x": value}, {})).x == value


def test_tuples_and_paths_are_written_as_lists_and_text():
    config = {"a": (-1e-5, 2), "p": Path("d/e")}
    assert build_command(["{args}"], config, {}) == ["--a", "-0.00001", "2", "--p=d/e"]
    assert build_command(["{overrides}"], config, {}) == ["a=[-1e-05,2]", "p=d/e"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("booleans: True", "around a slash"),
        ("booleans: --x/False", "mixes"),
        ("booleans: --a/--no-a", "both a and b"),
        ("booleans: {aa: 1/0}", "Did you mean a"),
        ("metrics: {LOSS: 'l={float}'}", "Did you mean LOSS"),
        ("metrics: {error: 'l={float}'}", "metrics has only error"),
    ],
)
def test_what_no_trial_could_use_is_refused(refusal, text, message):
    head = "command: fit {args}\nminimize: loss\nspace: {a: [true], b: [false]}\n"
    assert message in refusal(text, head=head)


@pytest.mark.parametrize(
    ("command", "space", "message"),
    [
        ("fit", "{lr: [1, 2]}", "e.yaml:2: command: lr never reaches the program.* Add {args}"),
        ("fit {lr} --wd {{wd}}", "{lr: [1, 2], wd: uniform(0, 1)}", "wd never reaches"),
        ("fit {args}", "{cap: [false, null, 1]}", "the same for cap: false and cap: null"),
        ("fit {net.a}", "{net: [{a: 1, b: 1}, {a: 1, b: 2}]}", "the same for net"),
    ],
)
def test_a_parameter_that_changes_nothing_is_named(load, command, space, message):
    with pytest.warns(HpodWarning, match=message) as caught:
        load(f"command: {command}\nspace: {space}", head="minimize: loss\n")
    assert [each.category for each in caught].count(HpodWarning) == 1


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("command", "space"),
    [
        ("fit {config_file}", "{a: [false, null]}"),
        ("fit {net}", "{net.a: [1, 2]}"),
        ("fit {a}_{b}", "{a: [1, 2], b: [1, 2]}"),
        ("fit {net.a}_{net.b}", "{net: [{a: 1, b: 1}, {a: 1, b: 2}]}"),
        ("fit --wd {wd}", "{decay: [true, false], wd: {prior: [1, 2], when: decay}}"),
    ],
)
def test_parameters_that_count_are_not_warned_of(load, command, space):
    load(f"command: {command}\nspace: {space}", head="minimize: loss\n")


def test_the_plan_says_when_false_passes_nothing(tmp_path):
    keys = {"command": "fit {args}", "minimize": "loss", "space": {"mix": [True, False]}, "code": tmp_path}
    assert "false passes nothing for mix" in plan(prepare(keys))["booleans"]
    assert "booleans" not in plan(prepare(keys | {"booleans": "True/False"}))
