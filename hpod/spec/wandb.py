"""`hpod import`: a W&B sweep file as an experiment file, with a comment wherever the two differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hpod.model.errors import InputError
from hpod.spec.checks import safe_name
from hpod.spec.documents import read_document
from hpod.spec.places import SettingError, at_key
from hpod.spec.priors import Choices
from hpod.spec.values import brief, is_number, read_word
from hpod.spec.wandb_command import DEFAULT_COMMAND, CommandConverter
from hpod.spec.wandb_names import rename
from hpod.spec.wandb_parameters import Converted, convert_parameter
from hpod.spec.writing import command_text, comment_lines, yaml_value

_SEARCHERS = {"grid": "grid", "random": "random", "bayes": "gp", "custom": "auto"}
_SWITCHES = {
    spelling(word): word in ("yes", "on")
    for word in ("yes", "no", "on", "off")
    for spelling in (str.lower, str.title, str.upper)
}


def convert_sweep(path: Path) -> str:
    path = Path(path)
    if path.suffix in (".py", ".ipynb"):
        raise InputError(f"{path}: is Python. Save the sweep's dictionary with json.dump, and import that.")
    sweep, places = read_document(path, ("name", "program", "command"), _read_bare)
    if not isinstance(sweep, dict) or not isinstance(sweep.get("parameters"), dict):
        raise InputError(f"{path}: has no parameters, so it is not a W&B sweep file.")
    try:
        return _Converter(sweep).convert(path.name)
    except SettingError as error:
        raise places.explain(error) from None


def _read_bare(word: str) -> Any:
    """As W&B's YAML 1.1 reader does, except that 1e-4 is a number and 12:00:00 is text, as they are meant."""
    if word in _SWITCHES:
        return _SWITCHES[word]
    if re.fullmatch(r"[-+]?0[0-7]{1,20}", word):
        return int(word, 8)
    return word if word == "None" else read_word(word)


class _Converter:
    """Each step takes the keys it understands out of the sweep, so that what remains can be listed."""

    def __init__(self, sweep: dict[Any, Any]) -> None:
        self._sweep = {key: value for key, value in sweep.items() if value is not None}
        self._lines: list[str] = []
        self._unused: list[str] = []

    def convert(self, source: str) -> str:
        method = self._sweep.pop("method", None)
        if not isinstance(method, str) or method not in _SEARCHERS:
            raise SettingError("method", f"expected one of {', '.join(_SEARCHERS)}, got {brief(method)}.")
        groups = self._sweep.pop("parameters")
        parameters: dict[str, Converted] = {}
        for name, converted in self._parameters(groups, "parameters", "", method == "grid"):
            if parameters.setdefault(name, converted) is not converted:
                raise SettingError(f"parameters.{name}", "is given twice, dotted and nested. Rename one.")
        self._name()
        self._command(groups, parameters)
        self._put("listen", "wandb", "hpod hears wandb.log, and wandb.config holds the trial's values.")
        self._objectives()
        self._search(method)
        self._early_stopping()
        self._space(parameters)
        self._leave("", self._sweep)
        if self._unused:
            self._comment("Not carried over, since hpod has no use for them:")
            self._comment(*self._unused, hang="  ")
        heading = f"Converted from the W&B sweep {source}."
        if any("# EDIT" in line for line in self._lines):
            heading += " Comments that start with EDIT need a change."
        return "\n".join([*comment_lines(heading), *self._lines]) + "\n"

    def _comment(self, *notes: str, indent: str = "", hang: str = "") -> None:
        for note in notes:
            self._lines += comment_lines(note, indent, hang)

    def _put(self, key: str, text: str, *notes: str, indent: str = "") -> None:
        self._comment(*dict.fromkeys(notes), indent=indent)
        self._lines.append(f"{indent}{yaml_value(key)}: {text}")

    def _leave(self, prefix: str, remaining: dict[Any, Any]) -> None:
        self._unused += (f"{prefix}{key}: {yaml_value(value)}" for key, value in remaining.items())

    def _section(self, key: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise SettingError(key, f"expected a mapping, got {brief(value)}.")
        return {name: each for name, each in value.items() if each is not None}

    def _name(self) -> None:
        if "name" in self._sweep:
            name = str(self._sweep.pop("name"))
            notes = [] if safe_name(name) == name else [f"Changed to suit a folder; it was {name}."]
            self._put("name", yaml_value(safe_name(name)), *notes)

    def _parameters(self, group: Any, key: str, prefix: str, grid: bool) -> Iterator[tuple[str, Converted]]:
        for name in self._section(key, group):
            written = group[name]
            place = f"{key}.{name}"
            if not all(str(name).split(".")) or not str(name).isprintable() or re.search("[{}]", str(name)):
                raise SettingError(place, "cannot be a name. Use letters, digits and single dots.")
            if isinstance(written, dict) and written.get("parameters"):
                self._leave(f"{place}.", {key: each for key, each in written.items() if key != "parameters"})
                yield from self._parameters(
                    written["parameters"], f"{place}.parameters", f"{prefix}{name}.", grid
                )
                continue
            with at_key(place):
                converted = convert_parameter(written, grid)
            yield f"{prefix}{name}", converted
        self._leave(f"{key}.", {name: None for name, written in group.items() if written is None})

    def _command(self, groups: dict[Any, Any], parameters: dict[str, Converted]) -> None:
        command = self._sweep.pop("command", list(DEFAULT_COMMAND))
        if not isinstance(command, list):
            raise SettingError("command", f"expected a list of arguments, got {brief(command)}.")
        values: dict[str, Sequence[Any]] = {}
        for name in (str(name) for name, written in groups.items() if written is not None):
            prior = parameters[name].prior if name in parameters else Choices([{}])
            values[name] = prior.values if isinstance(prior, Choices) else ()
        renamed = {name: rename(name) for name in values if rename(name) != name}
        converter = CommandConverter(self._sweep.pop("program", None), values, renamed)
        words = converter.convert(command)
        if not words or not words[0]:
            raise SettingError("command", "names no program. Add ${program}.")
        self._put("command", command_text(words), *converter.notes)

    def _objectives(self) -> None:
        if "goal" in self._sweep:
            raise SettingError(
                "goal", "has no effect here, so the metric would be minimised. Indent it under metric."
            )
        several = self._sweep.pop("metrics", [])
        if not isinstance(several, list):
            raise SettingError("metrics", f"expected a list, got {brief(several)}.")
        written = {f"metrics[{index}]": each for index, each in enumerate(several)}
        if "metric" in self._sweep:
            written["metric"] = self._sweep.pop("metric")
        goals: dict[str, list[str]] = {"minimize": [], "maximize": []}
        notes = []
        target = None
        for key, section in written.items():
            metric = self._section(key, section)
            if metric.get("name", "") == "":
                raise SettingError(key, "has no name. Add the name that the program logs.")
            name = str(metric.pop("name"))
            goal = metric.pop("goal", "minimize")
            if goal not in ("minimize", "maximize"):
                notes.append(f"EDIT: W&B does not know the goal {brief(goal)} and minimises. Was that meant?")
            if name not in goals["minimize"] + goals["maximize"]:
                goals["maximize" if goal == "maximize" else "minimize"].append(name)
            if len(written) == 1 and is_number(metric.get("target")):
                target = metric.pop("target")
            self._leave(f"{key}.", metric)
        if not written:
            goals["minimize"].append("loss")
            notes.append("EDIT: the sweep names no metric, and hpod needs one. Replace loss with yours.")
        self._comment(*notes)
        for goal, names in goals.items():
            if names:
                self._put(goal, yaml_value(names[0] if len(names) == 1 else names))
        if len(written) == 1:
            self._put(
                "score", "best", "A trial scores its best value; W&B's tables show its last (score: last)."
            )
        if target is not None:
            self._put("target", yaml_value(target))

    def _search(self, method: str) -> None:
        notes = {
            "bayes": ["A Gaussian process, like W&B's bayes. Leave the key out to let hpod choose."],
            "custom": ["EDIT: the sweep had its own controller. Port it to an hpod.Searcher, or keep auto."],
        }
        self._put("searcher", _SEARCHERS[method], *notes.get(method, ()))
        if "run_cap" in self._sweep:
            self._put("trials", str(_count("run_cap", self._sweep.pop("run_cap"))))
        elif method != "grid":
            self._put("trials", "unlimited", "As in W&B without run_cap. Set a number, or a time_budget.")

    def _early_stopping(self) -> None:
        if "early_terminate" not in self._sweep:
            self._put("scheduler", "none")
            return
        rule = self._section("early_terminate", self._sweep.pop("early_terminate"))
        if rule.pop("type", "hyperband") != "hyperband":
            raise SettingError("early_terminate.type", "W&B has only hyperband. Use that.")
        eta = rule.pop("eta", 3)
        if not is_number(eta) or not 1 < eta < 1e6:
            raise SettingError("early_terminate.eta", f"expected a number above 1, got {brief(eta)}.")
        notes = ["W&B's hyperband only stops runs, as asha does. A step is one report of the objective."]
        if "max_iter" in rule:
            top = _count("early_terminate.max_iter", rule.pop("max_iter"))
            rungs = []
            rung = float(top)
            for _ in range(min(_count("early_terminate.s", rule.pop("s", None)), 100)):
                rung /= eta
                rungs += [int(rung)] if rung >= 1 else []
            first = min(rungs, default=1)
            notes.append(
                f"W&B judged runs at steps {rungs[::-1]} only; hpod goes on multiplying. "
                f"Its max_iter did not end a run; max_steps: {top} would."
            )
        else:
            first = _count("early_terminate.min_iter", rule.pop("min_iter", None))
        self._put("scheduler", "asha" if eta == 3 else f"{{name: asha, factor: {eta}}}", *notes)
        self._put("min_steps", str(first))
        self._leave("early_terminate.", rule)

    def _space(self, parameters: dict[str, Converted]) -> None:
        sections: dict[str, list[tuple[str, str, list[str]]]] = {"config": [], "space": []}
        for name, each in parameters.items():
            notes = each.notes + [f"Renamed from {name}, which is reserved."] * (rename(name) != name)
            prior = each.prior
            # In config, a constant would be replaced by the group of the same name.
            has_children = any(other.startswith(f"{name}.") for other in parameters)
            beside_parent = any(name.startswith(f"{other}.") for other in parameters)
            if not isinstance(prior, Choices):
                sections["space"].append((name, prior.text, notes))
            elif each.constant and not has_children and not beside_parent:
                sections["config"].append((name, yaml_value(prior.values[0]), notes))
            else:
                text = prior.text if prior.weights else f"[{', '.join(map(yaml_value, prior.values))}]"
                sections["space"].append((name, text, notes))
        for section, entries in sections.items():
            self._lines += [f"{section}:"] if entries else []
            for name, text, notes in entries:
                self._put(rename(name), text, *notes, indent="  ")


def _count(key: str, value: Any) -> int:
    if not is_number(value) or not 1 <= value <= 1e9 or value != int(value):
        raise SettingError(key, f"expected a whole number of 1 or more, got {brief(value)}.")
    return int(value)
