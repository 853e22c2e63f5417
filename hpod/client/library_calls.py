"""The statements by which a script has set up a library, as calls that a trial can repeat."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from hpod.client.module_state import stored_in
from hpod.client.script_source import Statement, UnknownError, arguments_of, lookup
from hpod.runtime import script_steps
from hpod.runtime.script_steps import Reference

# Any other call may do something to the world outside, which must not happen once for each trial.
_SETTER = re.compile(
    r"\.((set|use|register|enable|disable|configure|patch|parse_config)(_\w+)?|add_safe_globals"
    r"|(config|rcParams|options|settings)\.update)$"
)
_STANDARD_SETTERS = {
    *(
        "csv.field_size_limit",
        "csv.register_dialect",
        "locale.setlocale",
        "mimetypes.add_type",
        "copyreg.pickle",
    ),
    *("socket.setdefaulttimeout", "sys.set_int_max_str_digits", "logging.addLevelName"),
    *("logging.captureWarnings", "sqlite3.register_adapter", "sqlite3.register_converter"),
}
# hpod gives each trial its seed, threads and devices. The rest reach a server, a figure or a credential.
_LEFT_ALONE = re.compile(
    r"seed|threads|visible_devices|rng_state|cuda\.set_|start_method|password|_key$|_token$|proctitle|mlflow\.(register|set_\w*tag)"
    r"|^(hpod|wandb|comet_ml|neptune|clearml|ray|streamlit|IPython)\."
)
_SEEDERS = ("random.seed", "numpy.random.seed", "torch.manual_seed")
_NEVER_ASSIGNED = ("sys", "os", "__main__")
_ABSENT = object()


@dataclass(frozen=True)
class SetUp:
    target: Reference
    action: partial[None] | None  # None: its arguments, or whether it ran, cannot be told
    values: Any


def set_ups(statement: Statement, is_own: Callable[[str], bool]) -> Iterator[SetUp]:
    node = statement.node
    scope = statement.scope
    for target in filter(None, map(scope.reference, stored_in(node))):
        value = lookup(target, _ABSENT)
        is_plain_name = is_own(target.module) and len(target.parts) == 1  # found with the module's changes
        if (
            target.parts
            and target.module not in _NEVER_ASSIGNED
            and not is_plain_name
            and value is not _ABSENT
        ):
            yield SetUp(target, partial(script_steps.assign, target, value), value)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        setter = scope.reference(node.value.func)
        if setter and _is_setter(setter) and not is_own(setter.module):
            yield _call(statement, setter, node.value)
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and node.name in scope.names:
        for decorator in node.decorator_list:
            registry = scope.reference(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if (
                registry
                and not is_own(registry.module)
                and "register" in str(registry)
                and _is_setter(registry)
            ):
                yield _registration(statement, registry, decorator, scope.names[node.name])


def seeding(statement: Statement) -> partial[None] | None:
    """The call, if it seeds a global generator and can be repeated."""
    node = statement.node
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        seeder = statement.scope.reference(node.value.func)
        if seeder and str(seeder) in _SEEDERS:
            return _call(statement, seeder, node.value).action
    return None


def configures_a_library(tree: ast.Module) -> bool:
    """Whether importing a module with this source may do so."""
    for node in tree.body:
        called = [node.value] if isinstance(node, ast.Expr) else getattr(node, "decorator_list", [])
        names = (ast.unparse(each.func if isinstance(each, ast.Call) else each) for each in called)
        if stored_in(node) or any(_SETTER.search(f".{name}") for name in names if name[:1].isalpha()):
            return True
    return False


def _is_setter(reference: Reference) -> bool:
    name = str(reference)
    if reference.module.partition(".")[0] in sys.stdlib_module_names:
        return name in _STANDARD_SETTERS
    return bool(_SETTER.search(name)) and not _LEFT_ALONE.search(name) and callable(lookup(reference))


def _call(statement: Statement, setter: Reference, call: ast.Call) -> SetUp:
    try:
        arguments = arguments_of(call, statement.scope)
    except UnknownError:
        return SetUp(setter, None, None)
    # A name that is registered and never asked for does no harm.
    is_wanted = statement.certain or "register" in str(setter)
    return SetUp(setter, partial(script_steps.call, setter, *arguments) if is_wanted else None, arguments)


def _registration(statement: Statement, registry: Reference, decorator: ast.expr, value: Any) -> SetUp:
    if not isinstance(decorator, ast.Call):
        return SetUp(registry, partial(script_steps.call, registry, [value], {}), value)
    found = _call(statement, registry, decorator)
    if found.action is None:
        return found
    positional, keywords = found.values
    return SetUp(
        registry, partial(script_steps.decorate, registry, positional, keywords, value), found.values
    )
