"""docs/reference/python.md, from the signatures and docstrings of the public names."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from docstring_parser import Docstring, google

import hpod
from hpod.spec.settings import FORMS
from scripts.manual import markup

_INTRODUCTION = """\
This page lists hpod's public names, as `help()` shows them. All of them are [stable](../stability.md). The
keywords that `**keys` stands for are the [keys of the experiment file](keys.md)."""
# A name that ends in * stands for all that its module exports.
_PARTS = {
    "Running a search": "run connect Client Experiment",
    "In training code": "report current_trial Trial Trainable register_state_adapter",
    "Results": "load Results TrialResult results.explaining.explanation.Explanation",
    "Searchers and schedulers": "Searcher Scheduler Problem TrialView Result Decision Resume Drop "
    "register_searcher register_hpo register_scheduler testing.*",
    "Callbacks": "Callback CallbackList register_callback",
    "Errors": "HpodError InputError BrokerError HpodWarning",
    "Devices": "make_device_groups",
    "Other libraries": "integrations.optuna.* integrations.sklearn.HpodSearchCV "
    "integrations.lightning.HpodCallback integrations.huggingface.HpodCallback "
    "integrations.xgboost.HpodCallback integrations.lightgbm.HpodCallback",
    "PyTorch building blocks": "torch.*",
}
# Users get these from hpod, so their constructors are private.
_HANDED_OUT = {"Client", "Experiment", "Results", "Trial", "TrialResult"}
_HANDED_OUT |= {"Problem", "Result", "TrialView", "Explanation"}


def blocks() -> Iterator[str]:
    yield "<!-- fmt:off -->"  # ruff would set the examples' blank lines differently from the docstrings'
    yield "# Python"
    yield _INTRODUCTION
    yield markup.bullets(f"[{title}](#{title.lower().replace(' ', '-')})" for title in _PARTS)
    first_names: dict[Any, str] = {}
    for title, names in _PARTS.items():
        yield f"## {title}"
        for name, value in _named(names):
            yield f"### {name}"
            if (first := first_names.setdefault(value, name)) != name:
                yield f"Another name for `{first}`."
                continue
            yield from _entry(name, value)
            for member, content in members(value):
                yield f"#### {name.rpartition('.')[2]}.{member}"
                yield from _entry(member, content)


def public() -> dict[str, Any]:
    return dict(_named(" ".join(_PARTS.values())))


def _named(names: str) -> Iterator[tuple[str, Any]]:
    for path in names.split():
        place, _, name = f"{hpod.__name__}.{path}".rpartition(".")
        module = importlib.import_module(place)
        for each in module.__all__ if name == "*" else [name]:
            # A class that no public module exports is known by its bare name.
            yield each if place.startswith("hpod.results") else f"{place}.{each}", getattr(module, each)


def members(value: Any) -> Iterator[tuple[str, Any]]:
    """A class's methods and properties, without those that it has from a base with a manual of its own."""
    if not inspect.isclass(value):
        return
    exported = {getattr(hpod, name) for name in hpod.__all__}
    others = [
        each for each in value.__mro__[1:] if each in exported or not each.__module__.startswith("hpod.")
    ]
    for base in (each for each in value.__mro__ if each not in others):
        for name, content in vars(base).items():
            is_known = name.startswith(("_", "test_")) or any(hasattr(each, name) for each in others)
            is_method = inspect.isfunction(content) and content.__name__ == name  # and no field's default
            if not is_known and (is_method or isinstance(content, property)):
                yield name, content


def parameters(value: Any) -> list[inspect.Parameter] | None:
    """What a user passes to it, or None if users do not call it."""
    if isinstance(value, property) or value.__name__ in _HANDED_OUT:
        return None
    if inspect.isclass(value) and not getattr(value.__init__, "__module__", "").startswith("hpod."):
        return None
    found = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    return [each for each in found if each.name not in FORMS] if "__signature__" in vars(value) else found


def docstring(value: Any) -> Docstring:
    text = inspect.cleandoc(value.__doc__ or "")
    return google.parse(text.partition("\n\nKeyword Args:")[0])  # the keys have a page of their own


def example(value: Any) -> str:
    """As it is written, since the parser would lose its indentation."""
    found = re.search(r"^Example:\n((?: {4}.*|\n)*)", inspect.cleandoc(value.__doc__ or ""), re.MULTILINE)
    return textwrap.dedent(found[1]).strip() if found else ""


def _entry(name: str, value: Any) -> Iterator[str]:
    if (taken := parameters(value)) is not None:
        yield markup.code(_signature(name, value, taken), "text")
    parsed = docstring(value)
    yield markup.paragraphs(parsed.description or "")
    for title, kind in (("Arguments:", "param"), ("Attributes:", "attribute")):
        if found := [each for each in parsed.params if each.args[0] == kind]:
            yield title
            yield markup.bullets(f"`{each.arg_name}`: {each.description}" for each in found)
    if parsed.returns:
        yield markup.paragraph(f"Returns: {parsed.returns.description}")
    if parsed.raises:
        yield "Raises:"
        yield markup.bullets(f"`{each.type_name}`: {each.description}" for each in parsed.raises)
    if shown := example(value):
        yield markup.code(shown, "python")


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def _signature(name: str, value: Any, taken: list[inspect.Parameter]) -> str:
    shown = [each.replace(annotation=_annotation(each.annotation), default=_default(each)) for each in taken]
    returned = (
        inspect.Signature.empty if inspect.isclass(value) else inspect.signature(value).return_annotation
    )
    result = "" if returned in (inspect.Signature.empty, "None") else f" -> {_annotation(returned)}"
    line = f"{name}{inspect.Signature(shown)}{result}"
    if len(line) <= markup.WIDTH:
        return line
    lines = re.sub(r", (?=[*/]|\w+:)", ",\n", str(inspect.Signature(shown))[1:-1])
    return f"{name}(\n{textwrap.indent(lines, '    ')},\n){result}"


def _annotation(written: Any) -> Any:
    return _Verbatim(written) if isinstance(written, str) else written


def _default(parameter: inspect.Parameter) -> Any:
    default = parameter.default
    return _Verbatim(default.__name__) if inspect.isfunction(default) else default
