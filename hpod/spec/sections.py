"""The settings that have keys of their own, such as `checkpoint`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from hpod.model.resources import Resources
from hpod.model.units import parse_size
from hpod.spec import forms
from hpod.spec.forms import COUNT, DURATION, NATURAL, Form, Section, setting
from hpod.spec.places import at_key


@dataclass(frozen=True)
class Plugin:
    name: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Confirm:
    top: int = setting(3, COUNT, meaning="How many of the best configurations to run again.")
    seeds: int = setting(5, COUNT, meaning="How many new seeds each of them gets.")


@dataclass(frozen=True)
class Checkpointing:
    every_s: float = setting(
        60.0,
        DURATION,
        key="every",
        meaning="The least time between two saves of a trial. It is stretched so that they take under 2% of "
        "the time. `0` saves at every step, whatever that costs.",
    )
    keep: int = setting(3, NATURAL, meaning="How many of the best trials keep their checkpoints and outputs.")
    to: str | None = setting(
        None,
        Form(forms.Word, "a path or an fsspec URL"),
        meaning="Where to store checkpoints.",
        default_is="the broker",
    )
    outputs_bytes: int = setting(
        1 << 30,
        forms.size("a size such as 500MiB, or 0"),
        key="outputs",
        meaning="How much is kept of what a trial writes in its working directory.",
    )


def _read_plugin(written: str | Mapping[str, Any]) -> Plugin:
    if isinstance(written, str):
        return Plugin(written)
    return Plugin(written["name"], {key: value for key, value in written.items() if key != "name"})


def _write_plugin(plugin: Plugin) -> str | dict[str, Any]:
    return {"name": plugin.name, **plugin.options} if plugin.options else plugin.name


def _read_confirm(written: Any) -> Confirm | None:
    if isinstance(written, dict):
        return Confirm(**forms.read_fields(Confirm, written, "confirm."))
    return Confirm() if written in (True, "on") else None


def _whole_if_it_is(amount: float | None) -> float | None:
    return int(amount) if amount is not None and amount == int(amount) else amount


def _read_resources(written: Mapping[str, Any]) -> Resources:
    memory = written.get("gpu_memory")
    with at_key("resources.gpu_memory"):
        memory_bytes = None if memory is None else parse_size(memory)
    distributed = written.get("distributed")
    processes = None if isinstance(distributed, bool) else distributed
    gpus = _whole_if_it_is(written.get("gpus"))
    cpus = _whole_if_it_is(written.get("cpus"))
    return Resources(gpus, memory_bytes, cpus, bool(distributed), processes)


def _write_resources(resources: Resources) -> dict[str, Any] | None:
    written = {
        "gpus": resources.gpus,
        "gpu_memory": resources.gpu_memory_bytes and f"{resources.gpu_memory_bytes}B",
        "cpus": resources.cpus,
        "distributed": resources.processes or resources.distributed or None,
    }
    return forms.without_nulls(written) or None


_NAME = Form(forms.Word, "a registered name or module:Class")
_WITH_OPTIONS = Section("PluginWithOptions", {"name": _NAME}, are_required=True, allows_others=True)
_PLUGIN = forms.Word | _WITH_OPTIONS.shape
_RESOURCE_KEYS = {
    "gpus": Form(forms.Amount, "0, a fraction of one GPU, or a count", meaning="How many GPUs it gets."),
    "gpu_memory": Form(
        forms.Text,
        "a size such as 6GiB",
        meaning="The GPU memory that it needs. Trials share a GPU while their sum fits.",
    ),
    "cpus": Form(forms.Positive, "a number of cores above 0", meaning="How many CPU cores it gets."),
    "distributed": Form(
        bool | forms.Count,
        "true for one process per GPU, or a count of processes",
        meaning="Run it as several processes, as `torchrun` does.",
    ),
}


def plugin(kind: str) -> Form:
    expected = f"a {kind}'s name, module:Class, or {{name: .., option: ..}}"
    return Form(_PLUGIN, expected, _read_plugin, _write_plugin)


CALLBACKS = Form(
    _PLUGIN | list[_PLUGIN],  # type: ignore[valid-type]
    "a list of module:Class or {name: .., option: ..}",
    lambda written: tuple(map(_read_plugin, forms.as_tuple(written))),
    lambda plugins: forms.list_if_any(map(_write_plugin, plugins)),
)
CONFIRM = Form(
    bool | Literal["on", "off"] | Section("Confirm", forms.keys_of(Confirm)).shape,
    "a mapping such as {top: 3, seeds: 5}",
    _read_confirm,
    forms.write_fields,
)
CHECKPOINT = Form(
    Section("Checkpoint", forms.keys_of(Checkpointing)).shape,
    "a mapping with every, keep, outputs or to",
    lambda written: Checkpointing(**forms.read_fields(Checkpointing, written, "checkpoint.")),
    forms.write_fields,
)
RESOURCES = Form(
    Section("Resources", _RESOURCE_KEYS).shape,
    "a mapping with gpus, gpu_memory, cpus or distributed",
    _read_resources,
    _write_resources,
)
SCORE = Form(
    Literal["best", "last"] | Section("MeanScore", {"mean_of_last": COUNT}, are_required=True).shape,
    "best, last or {mean_of_last: N}",
)
