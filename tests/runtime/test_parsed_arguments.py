"""What a real program's argparse reads is compared with the trial's values."""

import os
import subprocess
import sys
import textwrap

import pytest

from hpod.model.errors import InputError
from hpod.model.progress import Scoring
from hpod.runtime.job import Job
from hpod.runtime.parsed_arguments import ParsedArguments
from hpod.spec.command import build_command, split_command

HEAD = (
    "import argparse, enum, pathlib, subprocess, sys\np = argparse.ArgumentParser()\nadd = p.add_argument\n"
)
OPTIONAL = "add('--x', action=argparse.BooleanOptionalAction, default=True)"
SUBCOMMAND = "sub = p.add_subparsers().add_parser('fit'); sub.add_argument('--x', type=int, default=9)"


@pytest.fixture
def run(tmp_path):
    def run(code, config, line="fit.py {args}", booleans=None, env=None, **fields):
        tail = "" if "parse_" in code else "\np.parse_args()"
        (tmp_path / "fit.py").write_text(HEAD + textwrap.dedent(code) + tail)
        (tmp_path / "parsed-0.jsonl").unlink(missing_ok=True)
        command = (sys.executable, *split_command(line))
        fields |= {"command": command, "config": config, "booleans": booleans}
        job = Job(Scoring(()), folder=str(tmp_path), **fields)
        parsed = ParsedArguments(job)
        env = {**os.environ, **(env or {})}
        words = build_command(command, config, {"config_file": "c.json", "trial.seed": "7"}, booleans)
        done = subprocess.run(words, env=env | parsed.environment(env), cwd=tmp_path, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return parsed

    return run


@pytest.mark.parametrize(
    ("code", "value", "line", "fix"),
    [
        (OPTIONAL, False, "{args}", "--x/--no-x"),
        ("add('--no-x', dest='x', action='store_false')", False, "{args}", "/--no-x"),
        ("add('--x', action='store_false')", True, "{args}", "/--x"),
        ("add('--x', type=lambda s: s == 'True')", True, "--x {x}", "True/False"),
        ("add('--x', type=lambda s: s == 'True', default=True, nargs='?')", False, "{args}", "True/False"),
        ("add('--x', type=bool)", False, "--x={x}", "True/"),
        ("add('--x', type=int, default=1)", False, "{args}", "1/0"),
    ],
)
def test_a_wrong_boolean_is_an_error_whose_fix_works(run, code, value, line, fix):
    with pytest.raises(InputError) as caught:
        run(code, {"x": value}, f"fit.py {line}").check(final=True)
    assert str(caught.value).endswith(f"booleans: {{x: {fix}}}")
    for each in (True, False):
        parsed = run(code, {"x": each}, f"fit.py {line}", {"x": fix})
        assert parsed.check(final=True) == []
        assert parsed.values() == {"x": each}


@pytest.mark.parametrize(
    ("code", "config", "line", "message"),
    [
        ("add('--x', action='store_true', default=True)", {"x": False}, "{args}", "BooleanOptionalAction"),
        ("add('--x', type=float)", {"x": 0.5}, "{args} --x 3", "read x=3.0. A later argument"),
        ("add('--lr_decay')", {"lr_decay": 1, "lr": 2}, "{args}", "A later argument"),
        ("add('--x', type=bool)", {"x": 0}, "{args}", "type=bool"),
        ("add('--x', type=list)", {"x": [64]}, "{args}", "into characters"),
        ("add('--x'); p.parse_known_args()", {"x": [1, 2]}, "{args}", "nargs"),
        (f"add('--x', type=int); {SUBCOMMAND}", {"x": 1}, "{args} fit", "after the subcommand"),
    ],
)
def test_other_values_that_differ(run, code, config, line, message):
    with pytest.raises(InputError, match=message):
        run(code, config, f"fit.py {line}").check(final=True)


PRE_PARSER = f"""
first = argparse.ArgumentParser(add_help=False)
first.add_argument('--xy_file')
rest = first.parse_known_args()[1]
{OPTIONAL}; add('--n', type=int)
p.set_defaults(x=False)
p.parse_args(rest)
"""
OTHER_SCRIPT = f"""
add('--x', action='store_true'); p.parse_args()
subprocess.run([sys.executable, '-c', "import argparse; p = argparse.ArgumentParser(); "
    "add = p.add_argument; {OPTIONAL}; p.parse_args()"], check=True)
"""


@pytest.mark.parametrize(
    ("code", "config", "line"),
    [
        ("add('--x', type=lambda s: 10 ** float(s))", {"x": -3}, "{args}"),
        ("add('--x', type=pathlib.Path); add('--y', type=float)", {"x": "a/", "y": 2}, "{args}"),
        ("add('--x', type=enum.Enum('E', {'A': 'a'}))", {"x": "a"}, "{args}"),
        ("add('--no_x', dest='x', action='store_false')", {"no_x": True}, "{args}"),
        ("add('--no_x', dest='x', action='store_false')", {"no_x": False}, "{args}"),
        ("add('--no_x', dest='x', type=lambda s: s != 'true')", {"no_x": True}, "--no_x {no_x}"),
        ("add('--x', action='store_true'); add('--y')", {"x": False, "y": None}, "{args}"),
        ("add('--x', action='count', default=0)", {"x": True}, "{args}"),
        ("add('--x', action='append')", {"x": 1}, "{args} --x 2"),
        ("add('--x', default='true')", {"x": False}, "--x {x}"),
        ("add('--x', type=int)", {"x": 1}, "--x 5 {args}"),
        ("add('--epochs', type=int); add('y', nargs=2)", {"epoch": 1, "y": [1, 2]}, "{args} {y}"),
        (SUBCOMMAND, {"x": 1}, "fit {args}"),
        (PRE_PARSER, {"x": False, "n": 1}, "{args}"),
        (f"{OPTIONAL}; p.parse_args(); p.set_defaults(x=False); p.parse_args()", {"x": False}, "{args}"),
        (f"{OPTIONAL}; add('file')", {"x": False}, "{config_file} {args}"),
        ("add('--x', type=int, default=3); p.parse_args(); p.parse_args(['--x=4'])", {"x": 1}, "{args}"),
        (OTHER_SCRIPT, {"x": False}, "{args}"),
    ],
)
def test_correct_programs_hear_nothing(run, code, config, line):
    parsed = run(code, config, f"fit.py {line}")
    assert parsed.check(final=False) == parsed.check(final=True) == []


@pytest.mark.slow
def test_the_program_behind_a_launcher_is_the_one_that_counts(run):
    code = f"{OPTIONAL}; add('--role'); add('--standalone', action='store_true')"
    line = "-m torch.distributed.run --nnodes 1 --master-addr 127.0.0.1 --master-port 0 fit.py {args}"
    parsed = run(code, {"x": True, "role": "a", "standalone": False}, line)
    assert parsed.check(final=True) == []
    assert parsed.values() == {"x": True, "role": "a", "standalone": False}


@pytest.mark.parametrize(
    ("code", "value", "line", "message"),
    [
        ("add('--x', default=5.0)", None, "{args}", "uses its default, 5.0"),
        ("add('--y'); p.parse_known_args()", 1, "{args}", "does not know --x"),
        ("add('--x', default=False)", False, "--x {x}", "has no type"),
    ],
)
def test_a_doubt_is_one_warning(run, code, value, line, message):
    parsed = run(code, {"x": value}, f"fit.py {line}")
    assert parsed.check(final=False) == []
    (warning,) = parsed.check(final=True)
    assert message in warning
    assert parsed.check(final=True) == []


def test_a_value_that_was_misread_is_known_before_the_first_report(run):
    with pytest.raises(InputError):
        run("add('--x', type=bool)", {"x": False}, "fit.py --x {x}").check(final=False)


def test_the_booleans_of_tyro_are_seen(run, tmp_path):
    (tmp_path / "tyro.py").write_text("def cli(kind):\n    return kind()\n")
    code = """
    import dataclasses, tyro  # instead of parse_args
    tyro.cli(dataclasses.make_dataclass('Args', [('anneal_lr', bool, True)]))
    """
    with pytest.raises(InputError, match="--anneal-lr/--no-anneal-lr"):
        run(code, {"anneal_lr": False}).check(final=True)


def test_the_program_keeps_its_own_sitecustomize_and_path(run, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MINE = True\n")
    code = """
    import sitecustomize  # and no parse_args
    assert sitecustomize.MINE and not any(each.endswith('startup') for each in sys.path)
    """
    assert run(code, {}, env={"PYTHONPATH": str(tmp_path / "site")}).values() is None


def test_a_name_that_argparse_takes_for_another_options_start_gets_a_warning(run):
    parsed = run("add('--lr_decay', type=float); add('--batch-size', type=int)", {"lr": 0.1, "batch": 8})
    (warning,) = parsed.check(final=True)
    assert "no --lr, so argparse takes it for --lr_decay" in warning


@pytest.mark.parametrize(
    ("default", "line", "compares_seeds", "warns"),
    [
        (42, "", True, True),
        (None, "--seed 3", True, True),
        (42, "", False, False),
        (42, "--seed {trial.seed}", True, False),
        (None, "", True, False),
        (-1, "", True, False),
    ],
)
def test_a_seed_that_never_changes_where_seeds_are_compared(run, default, line, compares_seeds, warns):
    code = f"add('--seed', type=int, default={default})"
    parsed = run(code, {}, f"fit.py {line}", compares_seeds=compares_seeds, patterns={"loss": "{float}"})
    assert ["Put `--seed {trial.seed}`" in each for each in parsed.check(final=True)] == [True] * warns
