"""docs/reference/keys.md, from the declarations of the settings."""

import dataclasses
import typing
from collections.abc import Iterator
from typing import Any

from hpod.model.units import format_duration, format_size
from hpod.spec.forms import Form, Section
from hpod.spec.sections import Checkpointing, Confirm
from hpod.spec.settings import FORMS, Settings
from scripts.manual import markup

_INTRODUCTION = """\
These are the keys of an [experiment file](../experiment-file.md). They are also the keywords of `hpod.run`
and `Client.submit`, and `--set KEY=VALUE` changes any of them. An experiment needs `run` or `command`, and
`minimize` or `maximize`. The rest are optional."""
_RECORDS = {"": Settings, "checkpoint.": Checkpointing, "confirm.": Confirm}


def blocks() -> Iterator[str]:
    defaults = dict(_defaults())
    yield "# Keys of the experiment file"
    yield _INTRODUCTION
    yield markup.paragraph(" ".join(f"[`{key}`](#{key})" for key in sorted(FORMS)))
    for key, form in FORMS.items():
        yield f"## {key}"
        more = f"See [{form.see.partition('#')[0]}](../{form.see})." if form.see else ""
        yield markup.paragraph(f"{form.meaning} {more}")
        default = form.default_is or defaults.get(key)
        yield markup.bullets([f"Value: {form.expected}", *([f"Default: {default}"] if default else [])])
        yield markup.table(
            ("key", "meaning", "value", "default"),
            (
                (
                    f"`{name}`",
                    each.meaning,
                    each.expected,
                    each.default_is or defaults.get(f"{key}.{name}", ""),
                )
                for name, each in _inner_keys(form.shape)
                if each.meaning
            ),
        )


def _inner_keys(shape: Any) -> Iterator[tuple[str, Form]]:
    if isinstance(shape, Section):
        yield from shape.keys.items()
    for each in typing.get_args(shape):
        yield from _inner_keys(each)


def _defaults() -> Iterator[tuple[str, str]]:
    """Of the keys that have a single value when they are left out."""
    for prefix, record in _RECORDS.items():
        for field in dataclasses.fields(record):
            if "form" not in field.metadata:
                continue
            default = field.default_factory() if callable(field.default_factory) else field.default
            if text := _written(field.name, field.metadata["form"], default):
                yield prefix + (field.metadata["key"] or field.name), f"`{text}`"


def _written(name: str, form: Form, default: Any) -> str:
    if default is None:
        return ""
    if name.endswith("_s"):
        return format_duration(default).removesuffix(" 00s")
    if name.endswith("_bytes"):
        return format_size(default).replace(" ", "")
    if isinstance(default, bool):
        return str(default).lower()
    written = form.write(default)
    return str(written) if isinstance(written, (str, int, float)) else ""
