"""How two experiments' settings differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from hpod.model.kinds import as_json
from hpod.model.names import flatten
from hpod.spec.priors import Choices
from hpod.spec.settings import Settings
from hpod.spec.space import Space
from hpod.spec.values import identity, write_value


@dataclass(frozen=True)
class Difference:
    key: str  # dotted
    before: str
    after: str

    @property
    def top_key(self) -> str:
        return self.key.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.key}: {self.before} -> {self.after}"


def differences(old: Settings, new: Settings) -> list[Difference]:
    if old.predates_tuples != new.predates_tuples:
        old = _as_json(old)
        new = _as_json(new)
    before = _by_key(old)
    after = _by_key(new)
    return [
        Difference(key, _show(before, key, after), _show(after, key, before))
        for key in before | after
        if (key in before, identity(before.get(key))) != (key in after, identity(after.get(key)))
    ]


def _as_json(settings: Settings) -> Settings:
    """So that the script which started an experiment under an earlier release still continues it."""
    parameters = [
        replace(each, prior=each.prior.as_json()) if isinstance(each.prior, Choices) else each
        for each in settings.space.parameters
    ]
    return replace(
        settings,
        config=as_json(settings.config),
        space=Space(parameters, settings.space.constants),
        initial=tuple(map(as_json, settings.initial)),
    )


def _by_key(settings: Settings) -> dict[str, Any]:
    data = settings.to_dict()
    del data["space"]
    for each in settings.space.parameters:
        data[f"space.{each.name}"] = each.prior.text
        if each.when:
            data[f"space.{each.name}.when"] = each.when.text
    for key in ("searcher", "scheduler"):
        plugin = getattr(settings, key)
        data |= {key: plugin.name} | {f"{key}.{name}": value for name, value in plugin.options.items()}
    return flatten(data, ".")


def _show(side: Mapping[str, Any], key: str, other: Mapping[str, Any]) -> str:
    if key not in side:
        return "(not set)"
    bare = isinstance(side[key], str) and side[key] and write_value(other.get(key)) != side[key]
    return str(side[key]) if bare else write_value(side[key])
