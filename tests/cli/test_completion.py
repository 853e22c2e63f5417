"""Tab in a shell, through the protocol that click's completion scripts speak."""

import json
import shlex
import socket

import click
import pytest

from hpod.cli import completion
from hpod.cli.main import GROUPS, cli

# A busy machine may need more than the second that the broker is given.
PATIENT = "from hpod.cli import completion, main; completion._TIMEOUT_S = 60; main.main()"


def offered(box, line, shell="bash", program=("-c", PATIENT), **env):
    words = shlex.split(line)
    position = len(words) if line.endswith(" ") else len(words) - 1
    env |= {"_HPOD_COMPLETE": f"{shell}_complete", "COMP_WORDS": line, "COMP_CWORD": str(position)}
    done = box.python(*program, env=env)
    assert done.stderr == ""
    return [each for each in done.stdout.splitlines() if each]


def test_names_are_offered_and_stay_one_word(box):
    plain, odd = f"{box.id}-plain", f"{box.id} a;b"
    for name in (plain, odd):
        keys = {"name": name, "command": "true", "minimize": "loss", "pool": box.id}
        box.python(
            "-c",
            "import hpod, json, sys; hpod.connect().submit(json.loads(sys.argv[1])).cancel()",
            json.dumps(keys),
        )
    assert offered(box, f"hpod best {box.id}-") == [f"plain,{plain}"]
    assert offered(box, f"hpod pause {box.id}") == [f"plain,{plain}", f"plain,'{odd}'"]
    assert odd in offered(box, f"hpod pause {box.id}", "zsh")
    invite = box.write("invite", box.hpod("broker", "invite", "--role", "viewer").stdout)
    elsewhere = {"HPOD_HOME": str(box.folder / "other")}
    assert offered(box, f"hpod best --broker {invite} {box.id}-", **elsewhere) == [f"plain,{plain}"]


def test_it_starts_no_broker(own):
    assert offered(own, "hpod best ") == []
    assert not own.home.exists() and not own.processes()


def test_a_bad_invite_and_a_silent_broker_offer_nothing(own):
    assert offered(own, "hpod best ", HPOD_BROKER="nonsense") == []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"mongodb://127.0.0.1:{silent.getsockname()[1]}"
        assert offered(own, "hpod best ", program=("-m", "hpod"), HPOD_BROKER=uri) == []


@pytest.mark.parametrize("name", [name for group in GROUPS.values() for name in group])
def test_every_command_completes_its_names_and_files(name, monkeypatch):
    monkeypatch.setattr(completion, "_names", lambda broker: ["digits"])
    command = cli.get_command(None, name)
    for argument in (each for each in command.params if isinstance(each, click.Argument)):
        items = argument.shell_complete(click.Context(command), "")
        if argument.name == "file":
            assert [each.type for each in items] == ["file"]
        elif argument.name == "name" and not isinstance(argument.type, click.Choice):
            assert [each.value for each in items] == ["digits"]


def test_help_groups_the_commands_and_cuts_no_summary_short(own):
    parts = own.hpod("--help").stdout.split("\n\n")
    results = next(each for each in parts if each.startswith("Read the results:"))
    assert "  best " in results and "  worker " not in results
    assert not any(line.endswith("...") for part in parts[1:] for line in part.splitlines())
