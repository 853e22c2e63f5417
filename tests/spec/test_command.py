import argparse

import pytest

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
        ("python t.py ${HOME}", "No shell"),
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
