"""`hpod rerun --print`: a trial as a shell command or a Python script that needs no hpod."""

from __future__ import annotations

import ast
import contextlib
import filecmp
import os
import pprint
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpod.client.snapshot.snapshot import listed
from hpod.environments.preparation import prepare
from hpod.local.rerun import Replay
from hpod.model.errors import HpodError
from hpod.model.names import build_config
from hpod.model.pickles import PICKLED
from hpod.runtime import arguments, wandb_setup
from hpod.spec.command import build_command
from hpod.spec.values import QUOTED
from hpod.worker.local_revision import LocalRevision
from hpod.worker.variables import Variables

_SEEDING = {"random": "random.seed", "numpy": "numpy.random.seed", "torch": "torch.manual_seed"}
_NOT_FINITE = re.compile(rf"({QUOTED})|\b(inf|nan)\b")  # their repr is no Python
_IMPORTS = {
    **{name: f"import {name}" for name in ("datetime", "importlib", "itertools", "os", "sys")},
    **{name: f"from pathlib import {name}" for name in ("Path", "PosixPath", "PurePosixPath")},
}
_STAND_IN = """\
class Trial:
    number, seed, attempt, step, rank = {number}, {seed}, 1, 0, 0
    device = {device!r}
    dir = Path({folder!r}, "files")
    checkpoint_dir = Path({folder!r}, "checkpoint")
    answers = {answers}

    def track(self, **objects):
        pass

    def steps(self):
        for step in {steps}:
            yield step
            self.step = step

    def report(self, metrics=None, *, step=None, checkpoint=False, **named):
        print({{**(metrics or {{}}), **named}})

    def suggest_float(self, name, *range, **options):
        return self.answers[name]

    suggest_int = suggest_categorical = suggest_float


Trial.dir.mkdir(parents=True, exist_ok=True)
Trial.checkpoint_dir.mkdir(exist_ok=True)"""


class PlainCall:
    """`stored` is the unpacked snapshot. `folder` is where the trial's files go, from the code's folder."""

    def __init__(self, replay: Replay, stored: Path, folder: str) -> None:
        self._replay = replay
        self._settings = replay.settings
        self._code = replay.revision.code
        self._stored = stored
        self._folder = folder
        self._variables = Variables(replay.settings, os.environ)
        if why := self._variables.why_unfit():
            raise HpodError(f"The command cannot be written here: {why}.")
        self._config = build_config(self._variables.constants(), replay.work.params)
        self._local = LocalRevision(replay.revision, os.environ)
        if replay.settings.has_environment:
            self._local.build.ready = prepare(self._local.environment_order(stored))

    def text(self) -> str:
        if self._settings.command:
            return self._command()
        heading = f"# Run this with {shlex.quote(self._local.python)}\n" if self._local.python else ""
        return heading + self._script()

    def doubts(self) -> Iterator[str]:
        origin = Path(self._code.folder)
        names = (str(each.relative_to(self._stored)) for each in self._stored.rglob("*") if each.is_file())
        own = [
            name for name in names if not name.startswith(PICKLED) and str(origin / name) != self._code.file
        ]
        _, changed, missing = filecmp.cmpfiles(self._stored, origin, own, shallow=False)
        if changed or missing:
            yield f"This runs today's code, in which {listed(changed + missing)} changed since the trial."
        if self._replay.trial.cut_short:
            yield f"hpod ended the trial at step {self._replay.trial.progress.step}, and this does not."
        if self._settings.resources.distributed:
            yield "The trial had one process for each GPU. Start this with torchrun."

    def _environment(self) -> dict[str, str]:
        everything = self._variables.environment()
        threads = {"OMP_NUM_THREADS": str(self._replay.threads)} if self._replay.threads else {}
        return threads | {name: everything[name] for name in self._settings.env}

    def _directory(self) -> str | None:
        """None if that is here, or if this machine has it elsewhere."""
        folder = Path(self._code.folder)
        return str(folder) if folder.is_dir() and folder != Path.cwd() else None

    def _command(self) -> str:
        files = {"config_file": f"{self._folder}/config.json"}
        folders = {"trial.dir": f"{self._folder}/files", "trial.checkpoint_dir": f"{self._folder}/checkpoint"}
        template = self._variables.words(self._settings.command or ())
        values = files | folders | {"trial.seed": str(self._replay.work.seed)}
        words = build_command(template, self._config, values, self._settings.booleans)
        env = self._environment()
        if self._local.code.import_paths:
            env.setdefault("PYTHONPATH", os.pathsep.join(self._local.code.import_paths))
        if own := self._local.build.ready:
            env["PATH"] = own.variables["PATH"]
            words[0] = own.python if words[0] in ("python", "python3") else words[0]
        written = {}
        if any(files["config_file"] in word for word in words):
            written[files["config_file"]] = arguments.config_text(self._config, indent=None)
        if self._settings.listen == "wandb":
            env["WANDB_SWEEP_PARAM_PATH"] = f"{self._folder}/sweep.yaml"
            written[env["WANDB_SWEEP_PARAM_PATH"]] = wandb_setup.sweep_file_text(self._config)
        made = [each for each in folders.values() if any(each in word for word in words)]
        made = made or ([self._folder] if written else [])
        steps = [shlex.join(["cd", directory])] if (directory := self._directory()) else []
        steps += [shlex.join(["mkdir", "-p", *made])] if made else []
        steps += [f"printf %s {shlex.quote(text)} > {shlex.quote(path)}" for path, text in written.items()]
        prefix = ["env", *(f"{name}={value}" for name, value in env.items())] if env else []
        return " && ".join([*steps, shlex.join([*prefix, *words])])

    def _script(self) -> str:
        path, _, name = (self._settings.run or "").rpartition(":")
        work = self._replay.work
        if path == PICKLED:
            advice = "# hpod was given the function itself. Call it where it is defined, with these values."
            return f"{advice}\nseed = {work.seed}\nconfig = {_source(self._config | work.answers)}"
        module = path.removeprefix("./").removesuffix(".py").replace("/", ".")
        folders = [".", os.path.dirname(path) or ".", *self._local.code.import_paths]
        libraries = [each for each in _SEEDING if each == "random" or each in self._code.preload]
        seeding = [f"{_SEEDING[each]}({work.seed})" for each in libraries]
        lines = [f"os.chdir({directory!r})"] if (directory := self._directory()) else []
        lines += [f"os.environ.update({env!r})"] if (env := self._environment()) else []
        lines += [f"sys.path[:0] = {list(dict.fromkeys(folders))!r}", f"import {', '.join(libraries)}", ""]
        lines += [*seeding, f"function = importlib.import_module({module!r}).{name}"]
        lines += seeding if self._settings.isolation == "reuse" else []
        lines += [f"config = {_source(self._config)}", *self._call(self._definition(module, name))]
        body = "\n".join(lines)
        imports = [line for used, line in _IMPORTS.items() if re.search(rf"\b{used}[.(]", body)]
        return "\n".join([*imports, "", body])

    def _definition(self, module: str, name: str) -> ast.AST | None:
        stem = module.replace(".", "/")
        for folder in (".", *self._local.code.import_paths):
            for file in (f"{stem}.py", f"{stem}/__init__.py"):
                with contextlib.suppress(OSError, SyntaxError):
                    body = ast.parse((self._stored / folder / file).read_bytes()).body
                    return next((each for each in reversed(body) if getattr(each, "name", "") == name), None)
        return None

    def _call(self, definition: ast.AST | None) -> list[str]:
        work = self._replay.work
        if self._replay.trial.returns_score:
            values = _source(work.params | work.answers)
            return ["import optuna", "", f"print(function(optuna.trial.FixedTrial({values}, {work.trial})))"]
        if isinstance(definition, ast.ClassDef):
            return [
                *self._stand_in(),
                "trainable = function()",
                "trainable.trial, trainable.config = Trial(), config",
                "trainable.setup(config)",
                "for _ in trainable.trial.steps():",
                "    print(result := trainable.step())",
                '    if isinstance(result, dict) and result.get("done") is True:',
                "        break",
            ]
        given = "config, Trial()"
        if isinstance(definition, ast.FunctionDef):
            signature = definition.args
            positional = [*signature.posonlyargs, *signature.args]
            if "trial" in (each.arg for each in (*signature.args[1:], *signature.kwonlyargs)):
                given = "config, trial=Trial()"
            elif len(positional) - len(signature.defaults) < 2:
                given = "config" if positional else ""
        call = [f"if (result := function({given})) is not None:", "    print(result)"]
        return [*(self._stand_in() if "Trial" in given else []), *call]

    def _stand_in(self) -> list[str]:
        work = self._replay.work
        attempts = self._replay.trial.attempts
        max_steps = self._settings.max_steps_of(work.params)
        text = _STAND_IN.format(
            number=work.trial,
            seed=work.seed,
            device="cuda:0" if attempts and attempts[-1].devices else "cpu",
            folder=self._folder,
            answers=_source(work.answers),
            steps=f"range(1, {max_steps + 1})" if max_steps else "itertools.count(1)",
        )
        return ["", "", text]


def _source(value: Any) -> str:
    return _NOT_FINITE.sub(
        lambda found: found[1] or f"float({found[2]!r})", pprint.pformat(value, width=100, sort_dicts=False)
    )
