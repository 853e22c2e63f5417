"""From a script's path to a checked experiment file."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from hpod.client.project import prepare
from hpod.local.from_script.draft import Draft
from hpod.local.from_script.survey import Survey
from hpod.local.from_script.text import file_text
from hpod.local.wording import labelled, settings_line
from hpod.model.errors import InputError
from hpod.model.units import count


def write_experiment(
    file: Path, script: Path, arguments: Sequence[str], limit_s: float, say: Callable[[str], None]
) -> Draft:
    """`say` is told what is about to be run."""
    draft = _start(script, arguments)
    length = f"It trains for at most {limit_s:g}s at a time" if limit_s else "It is not to train"
    command = shlex.join(["python", draft.script, *arguments])
    say(f"hpod will now run `{command}` in a temporary copy of {draft.code}.")
    say(f"{length}, and Ctrl-C stops it.")
    Survey(draft, limit_s, lambda step: say(f"  {step}")).make()
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as opened:
        opened.write(file_text(draft, file.parent.resolve()))
    prepare(file)
    return draft


def summary(draft: Draft) -> list[str]:
    objective = draft.objective
    rows = {
        "options": draft.parser and f"{count(len(draft.options), 'option')}, from {draft.parser}",
        "space": "\n".join(f"{each.name}: {draft.ranges[each.name].prior}" for each in draft.searched),
        "first trial": settings_line(draft.initial),
    }
    if objective:
        logged = f"what it logs to {objective.listen}" if objective.listen else "hpod.report"
        rows["objective"] = f"{'maximize' if objective.meaning.maximize else 'minimize'} {objective.name}"
        rows["read from"] = (
            f"{objective.line[:200]}\nwith {objective.pattern}" if objective.pattern else logged
        )
    return labelled(rows)


def _start(script: Path, arguments: Sequence[str]) -> Draft:
    """The script runs here, as it would by hand, or in its own folder if it lies elsewhere."""
    if not script.is_file():
        advice = " Give its arguments after two dashes: --from train.py -- ARGUMENT..." * (" " in str(script))
        raise InputError(f"--from: {script} is not a file.{advice}")
    if script.suffix != ".py":
        raise InputError(
            f"--from: {script} is not a Python script. For another program, start from hpod init."
        )
    path = script.absolute().parent.resolve() / script.name
    code = Path.cwd() if path.is_relative_to(Path.cwd()) else path.parent
    name = os.path.relpath(path, code)
    return Draft(code, f"./{name}" if name.startswith("-") else name, list(arguments))
