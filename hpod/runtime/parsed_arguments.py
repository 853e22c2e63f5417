"""Compares what a Python program's argparse read with the trial's values."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from hpod.model.errors import InputError
from hpod.runtime import readings, startup
from hpod.runtime.job import Job
from hpod.runtime.parses import Parse, ParseLog
from hpod.runtime.readings import Reading
from hpod.runtime.startup.hpod_argparse_record import RECORD_VARIABLE
from hpod.spec.command import Passed, passed_values, placeholders

_STARTUP_FOLDER = os.path.dirname(os.path.abspath(startup.__file__))
_SEED_NAMES = ("seed", "random_seed", "manual_seed")
_TYPED_SEEDS = range(100_000)  # a larger default has more likely been drawn, or taken from the clock


class ParsedArguments:
    def __init__(self, job: Job) -> None:
        self._command = job.command or ()
        self._passed = passed_values(self._command, job.config, job.booleans)
        if "config_file" in placeholders(self._command):
            # What the arguments leave out, the program can find in the file.
            self._passed = [each for each in self._passed if each.words]
        self._log = ParseLog(os.path.join(job.folder, f"parsed-{job.rank}.jsonl"))
        self._warned: set[str] = set()
        self._job = job

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables to add to `env`, which is the program's."""
        path = os.pathsep.join(filter(None, [_STARTUP_FOLDER, env.get("PYTHONPATH")]))
        return {"PYTHONPATH": path, RECORD_VARIABLE: self._log.path}

    def check(self, final: bool) -> list[str]:
        """Returns new warnings, and raises InputError if a value plainly differs.

        `final` says that the program has read its arguments. Until then a later parse may yet set
        other defaults, or take what this one left over.
        """
        if not self._log.read() and not final:
            return []
        found = self._readings(final)
        if errors := [each.error for each in found.values() if each.error]:
            raise InputError("command: " + "\n".join(errors))
        if not final:
            return []
        warnings = [each.warning for each in found.values() if each.warning]
        warnings += [*self._left_over(found), *self._fixed_seeds()]
        new = [each for each in warnings if each not in self._warned]
        self._warned.update(new)
        return new

    def values(self) -> dict[str, Any] | None:
        """What the program got, by the trial's names. None if argparse read none of them."""
        self._log.read()
        found = self._readings(final=True)
        return {
            name: each.got["repr"] if isinstance(each.got, dict) else each.got for name, each in found.items()
        } or None

    def _readings(self, final: bool) -> dict[str, Reading]:
        """The last parse that knows a value decides."""
        found = {}
        for parse in self._log.parses:
            for passed in self._passed:
                is_settled = final or (parse.is_strict and bool(passed.words))
                if is_settled and self._concerns(parse, passed) and (reading := readings.read(passed, parse)):
                    found[passed.name] = reading
        return found

    def _concerns(self, parse: Parse, passed: Passed) -> bool:
        """Not so if it parsed a list of the program's own making, or belongs to another script."""
        if passed.words:
            return set(passed.words) <= set(parse.arguments) & set(parse.argv)
        given = {word for each in self._passed for word in each.words}
        if given:
            return given <= set(parse.argv) and not given.isdisjoint(parse.arguments)
        return parse.arguments == parse.argv[1:] and self._is_named(parse.argv)

    def _is_named(self, argv: list[str]) -> bool:
        """Whether the command names this script, by its file or as a module."""
        stem = "".join(argv[:1]).removesuffix(".py").removesuffix("/__main__")
        names = {each.removesuffix(".py").replace(".", "/").rpartition("/")[2] for each in self._command}
        return stem.rpartition("/")[2].rpartition(".")[2] in names

    def _fixed_seeds(self) -> list[str]:
        """A program that gets the trial's seed in some way may well fix another, as for its split."""
        job = self._job
        may_ask_hpod = not (job.patterns or job.listen)
        if not job.compares_seeds or may_ask_hpod or "trial.seed" in placeholders(self._command):
            return []
        actions = (each for parse in self._log.parses if not parse.is_launcher for each in parse.actions)
        seeds = [each for each in actions if each.options and each.dest in _SEED_NAMES]
        return [
            f"The program's {each.options[-1]} is {each.value} in every trial, so `repeats` and `confirm` "
            f"may only repeat one run. Put `{each.options[-1]} {{trial.seed}}` in the command."
            for each in seeds[:1]
            if each.value in _TYPED_SEEDS and not any("seed" in name for name in job.declared)
        ]

    def _left_over(self, found: Mapping[str, Reading]) -> list[str]:
        # A library that picks out its own options says nothing about how the program reads the others.
        parses = [
            parse
            for parse in self._log.parses
            if not parse.by_library or any(readings.read(each, parse) for each in self._passed if each.words)
        ]
        options = [
            each.option
            for each in self._passed
            if each.words and each.option and each.name not in found and _is_left_over(each, parses)
        ]
        return [
            f"The program's parse_known_args does not know {option}, and leaves it over. Unless something "
            "else reads it, the value changes nothing: give it the name that the program uses."
            for option in options
        ]


def _is_left_over(passed: Passed, parses: list[Parse]) -> bool:
    offered = [each for each in parses if passed.words[0] in each.arguments]
    return bool(offered) and all(passed.words[0] in each.left_over for each in offered)
