"""A revision's stored form, which keeps every worker from running what it would not understand.

A worker refuses a setting or a field that it does not know. So what may be ignored, such as a later setting
that has its default, is set apart under `optional`. The first release's workers ignore what they do not know
instead, so a revision with any need lies within a stand-in that they refuse.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.experiment import Code, Revision
from hpod.model.kinds import KINDS_BY_NAME
from hpod.spec.settings import Settings
from hpod.store import needs
from hpod.store.connection import Connection
from hpod.store.keys import key

_SECTIONS = ("checkpoint", "resources", "confirm")  # settings whose own keys are hpod's
_FIRST_RELEASE = frozenset(
    re.findall(
        r"\S+",
        """name run command metrics minimize maximize score trials time_budget step_budget target max_steps
        min_steps stop timeout searcher scheduler callbacks seed config space initial warm_start constraints
        repeats confirm.top confirm.seeds max_concurrent priority pool retries resources.gpus
        resources.gpu_memory resources.cpus resources.distributed isolation checkpoint.every checkpoint.keep
        checkpoint.to code link env""",
    )
)
#: Ways of writing that came later than their setting, and that an earlier worker would take for plain text.
_NOTATIONS = {
    ("command", "{name!s}"): r"!s\}",
    ("command", "${NAME}"): r"\$\{[A-Z\d_]+\}",
    ("config", "${NAME}"): r"\$\{[A-Z\d_]+\}",
    ("max_steps", "NAME"): r".",
    ("metrics", "{_}"): r"\{_\}",
    ("metrics", "step"): r"^step$",
    ("space", "scipy(...)"): r"^scipy\(",
}
_KIND_IN_PRIOR = re.compile(rf"\b({'|'.join(KINDS_BY_NAME)})\(")
#: A first-release worker says that it lacks this variable, and takes no trial.
_UPGRADE_MARK = "A_NEWER_HPOD"
_LARGEST_TO_REPEAT_BYTES = 4 << 20


class TooNewError(HpodError):
    """This release would run a revision wrongly. The text says why, as a clause."""


class Revisions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def to_run(self, experiment: str, number: int) -> Revision:
        """Raises TooNewError unless this release understands all of it."""
        body = self._body(experiment, number)
        try:
            data, stated = _opened(body)
            wanted = stated | _needs(data)
            revision = _restored(data)
            # It understands a setting if that survives being read and written.
            understood = _of_settings(Settings.from_dict(revision.settings).to_dict())
        except (HpodError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise TooNewError(f"its hpod cannot read the experiment ({str(error).rstrip('.')})") from None
        lacking = wanted - needs.abilities() - set(understood)
        lacking |= {f"module {each}" for each in revision.code.modules if not _is_here(each)}
        if lacking:
            raise TooNewError(f"its hpod lacks {spoken(lacking)}")
        return revision

    def needs(self, experiment: str, number: int) -> set[str]:
        """Beyond what the first release could do."""
        return set(codec.unpack(self._body(experiment, number)).get("needs", ()))

    def _body(self, experiment: str, number: int) -> bytes:
        found = self._connection.read(lambda db: db.revisions.find_one({"_id": key(experiment, number)}))
        if found is None:
            raise HpodError("The experiment was deleted.")
        return bytes(found["body"])


def encode(revision: Revision) -> bytes:
    settings, optional = _without_later_defaults(revision.settings)
    data = needs.written(dataclasses.replace(revision, settings=settings))
    code = data["code"]
    # A machine that lacks the repository does without it anyway, and every trial imports from `.`.
    for name in ("checkout", "packages", *(["import_paths"] if revision.code.import_paths == (".",) else [])):
        if name in code:
            optional[f"code.{name}"] = code.pop(name)
    body = codec.pack(data | {"optional": optional})
    if not (wanted := _needs(codec.unpack(body))):
        return body
    is_legible = len(body) < _LARGEST_TO_REPEAT_BYTES and not any(
        each.startswith("value ") for each in wanted
    )
    return codec.pack(_stand_in(revision, is_legible) | {"needs": sorted(wanted), "actual": body})


def decode(body: bytes) -> Revision:
    return _restored(_opened(body)[0])


def upgrade_advice(why: str) -> str:
    return f"{why}. Upgrade hpod on that machine"


def spoken(lacking: set[str] | frozenset[str]) -> str:
    def one(need: str) -> str:
        kind, _, name = need.partition(" ")
        if need == "revision.code.modules":
            return "the modules that the pickled function needs"
        return {"value": f"{name} values", "setting": f"the setting {name}"}.get(
            kind, f"the {need}" if name else f"the field {need}"
        )

    return ", ".join(map(one, sorted(lacking)))


def _opened(body: bytes) -> tuple[dict[str, Any], set[str]]:
    data = codec.unpack(body)
    if not isinstance(data, dict):
        raise codec.MalformedError("not a Revision")
    return (codec.unpack(data["actual"]), set(data["needs"])) if "actual" in data else (data, set())


def _restored(data: dict[str, Any]) -> Revision:
    """With the optional parts that this release knows."""
    for path, value in data.pop("optional", {}).items():
        part, _, name = path.partition(".")
        if part == "code":
            data["code"][name] = value
        elif part == "settings" and name in _defaults():
            section, _, last = name.rpartition(".")
            (data["settings"].setdefault(section, {}) if section else data["settings"])[last] = value
    return codec.structure(Revision, data)


def _needs(data: Mapping[str, Any]) -> set[str]:
    record = {name: value for name, value in data.items() if name != "optional"}
    return {
        *needs.of_fields(Revision, record, "revision"),
        *needs.of_values(record),
        *_of_settings(data["settings"]),
    }


def _of_settings(settings: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"setting {name}" for name in _flat(settings) if name not in _FIRST_RELEASE)
    for (name, notation), pattern in _NOTATIONS.items():
        if any(re.search(pattern, text) for text in _texts(settings.get(name))):
            yield f"notation {notation} in {name}"
    for text in _texts(settings.get("space")):
        yield from (f"value {name}" for name in _KIND_IN_PRIOR.findall(text))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(each)


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat = {name: value for name, value in settings.items() if name not in _SECTIONS and value is not None}
    for section in _SECTIONS:
        flat |= {f"{section}.{name}": value for name, value in (settings.get(section) or {}).items()}
    return flat


@functools.cache
def _defaults() -> dict[str, Any]:
    return _flat(Settings.from_dict({"minimize": "loss", "confirm": True}).to_dict())


def _without_later_defaults(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The rest of the settings, and those defaults by their paths."""
    later = {name: value for name, value in _defaults().items() if name not in _FIRST_RELEASE}
    unused = {name: value for name, value in _flat(settings).items() if later.get(name) == value}
    rest = _only(settings, _flat(settings).keys() - unused.keys())
    return rest, {f"settings.{name}": value for name, value in unused.items()}


def _only(settings: Mapping[str, Any], names: set[str] | frozenset[str]) -> dict[str, Any]:
    kept = {}
    for name, value in settings.items():
        if name in _SECTIONS and value:
            kept[name] = {inner: each for inner, each in value.items() if f"{name}.{inner}" in names}
        elif name in names:
            kept[name] = value
    return kept


def _stand_in(revision: Revision, is_legible: bool) -> dict[str, Any]:
    """The first release's commands can show it, but neither its workers nor its drivers can run it."""
    shown = {"name", "minimize", "maximize", "score", "trials", "repeats", "pool"}
    settings = _only(revision.settings, _FIRST_RELEASE - {"command"} if is_legible else shown)
    if isinstance(settings.get("max_steps"), str):
        del settings["max_steps"]
    missing = f"{_UPGRADE_MARK.lower()}:is_needed"
    settings |= {"env": {"HPOD": f"${{{_UPGRADE_MARK}}}"}, "run": missing, "searcher": missing}
    code = Code(revision.code.blob, revision.code.digest, revision.code.folder)
    return needs.written(Revision(revision.number, settings, revision.seed, code))


def _is_here(module: str) -> bool:
    """One of hpod's own. It is not imported, since that might load torch."""
    path = Path(__file__).parents[2].joinpath(*module.split("."))
    return path.is_dir() or path.with_suffix(".py").exists()
