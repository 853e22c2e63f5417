"""What the project's modules hold now that a fresh import would not give them."""

from __future__ import annotations

import ast
import collections
import contextlib
import enum
import re
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from hpod.client.script_source import Statement, imports_of, lookup, tree_of
from hpod.runtime.script_steps import Reference

_COMPUTED = object()
_SCALARS = (type(None), bool, int, float, complex, str, bytes, PurePath, enum.Enum, range)
_CONTAINERS = (list, tuple, set, frozenset)
_EMPTY_CALLS = {"dict": {}, "list": [], "set": set(), "OrderedDict": {}, "defaultdict": {}}  # type: ignore[var-annotated]
# Such a flag says that something has been done to this process, and a trial's is another.
_DONE = re.compile(
    "init|done|loaded|ready|configured|registered|patched|started|set_?up|warned", re.IGNORECASE
)
_SHOWING = ("print", "pprint", "debug", "info", "warning", "dump")
_MOST_VALUES = 10_000


@dataclass(frozen=True)
class Change:
    target: Reference
    value: Any
    in_place: bool
    meant: bool  # the script is seen to have made it; otherwise it may be a cache


def stored_in(node: ast.stmt) -> list[ast.expr]:
    """The attributes and items that a statement assigns."""
    if not isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
        return []
    places = (each for each in ast.walk(node) if isinstance(each, (ast.Attribute, ast.Subscript)))
    return [each for each in places if isinstance(each.ctx, ast.Store)]


class Changes:
    def __init__(self, statements: Sequence[Statement], main: Mapping[str, Any]) -> None:
        self._rebound: set[Reference] = set()
        self._touched = {id(value) for value in main.values() if not isinstance(value, types.ModuleType)}
        self._altered: set[int] = set()
        for statement in statements:
            self._note(statement)

    def _note(self, statement: Statement) -> None:
        node = statement.node
        scope = statement.scope
        if isinstance(node, ast.Global):
            self._rebound |= {Reference(scope.names["__name__"], (name,)) for name in node.names}
        used: list[ast.expr] = []
        for target in stored_in(node):
            assert isinstance(target, (ast.Attribute, ast.Subscript))
            self._rebound |= {each for each in [scope.reference(target)] if each}
            used.append(target.value)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            only_shows = ast.unparse(node.value.func).rpartition(".")[2] in _SHOWING
            used += [] if only_shows else [node.value.func, *node.value.args]
        for each in used:
            while True:
                value = lookup(scope.reference(each))
                self._altered |= set() if isinstance(value, types.ModuleType) else {id(value)}
                if not isinstance(each, (ast.Attribute, ast.Subscript)):
                    break
                each = each.value

    def of(self, module: types.ModuleType) -> Iterator[Change]:
        tree = tree_of(module.__file__ or "")
        initial = _bindings(tree.body)
        # Names that the source does not show have come from outside, unless it can make names up.
        is_open = any(_makes_names(each) for each in ast.walk(tree)) or not initial
        imported = imports_of(tree, module.__package__)
        for name, value in list(vars(module).items()):
            if name.startswith("__") or isinstance(value, types.ModuleType):
                continue
            target = Reference(module.__name__, (name,))
            if name in imported and target not in self._rebound:
                if imported[name] in self._rebound:  # it may have been imported before or after that
                    yield Change(target, value, in_place=False, meant=True)
            elif name not in initial:
                if not is_open or target in self._rebound:
                    yield Change(target, value, in_place=False, meant=target in self._rebound)
            else:
                yield from self._change(target, value, initial[name])
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                yield from self._of_class(Reference(module.__name__, (node.name,)), node)

    def _of_class(self, reference: Reference, node: ast.ClassDef) -> Iterator[Change]:
        kind = lookup(reference)
        for name, initial in _bindings(node.body).items() if type(kind) is type else ():
            value = vars(kind).get(name)
            if initial is not _COMPUTED and not name.startswith("__") and not hasattr(value, "__get__"):
                yield from self._change(Reference(reference.module, (node.name, name)), value, initial)

    def _change(self, target: Reference, value: Any, initial: Any) -> Iterator[Change]:
        is_rebound = target in self._rebound
        is_altered = _is_mutable(value) and id(value) in self._altered
        if initial is _COMPUTED:
            # Models, data and connections are made afresh: they may be tied to each other or to this host.
            is_shared = is_altered or (_is_mutable(value) and id(value) in self._touched)
            if is_rebound or (is_shared and described(value) is not None):
                yield Change(target, value, in_place=not is_rebound, meant=is_rebound or is_altered)
        elif not _same(value, initial) and not (value is True and _DONE.search(target.parts[-1])):
            yield Change(target, value, in_place=not is_rebound, meant=is_rebound or is_altered)


def aliases(main: Mapping[str, Any], modules: Sequence[types.ModuleType]) -> dict[str, tuple[str, str]]:
    """The script's names for settings objects that a module holds too, which must stay one object."""
    homes: dict[int, tuple[str, str]] = {}
    for module in modules:
        for name, value in vars(module).items():
            if _is_mutable(value) and not name.startswith("__"):
                homes.setdefault(id(value), (module.__name__, name))
    shared = {name: value for name, value in main.items() if id(value) in homes}
    return {name: homes[id(value)] for name, value in shared.items() if described(value) is not None}


def described(value: Any) -> str | None:
    """Text that is the same in the next run, if it is a setting: small, and made of plain values."""
    left = _MOST_VALUES

    def text(each: Any) -> str:
        nonlocal left
        left -= 1
        if left < 0:
            raise ValueError
        if isinstance(each, _SCALARS):
            return repr(each)
        if isinstance(each, (type, types.FunctionType, types.BuiltinFunctionType)):
            return each.__qualname__
        if isinstance(each, dict):
            return repr([(text(key), text(item)) for key, item in each.items()])
        if isinstance(each, _CONTAINERS):
            items = list(map(text, each))
            return repr(sorted(items) if isinstance(each, (set, frozenset)) else items)
        if callable(each) or isinstance(each, types.ModuleType) or not vars(each):
            raise ValueError
        return text(vars(each))

    with contextlib.suppress(Exception):  # any object may be met
        return text(value)
    return None


def _is_mutable(value: Any) -> bool:
    return not isinstance(value, (*_SCALARS, tuple, frozenset, types.ModuleType)) and not callable(value)


def _same(value: Any, initial: Any) -> bool:
    with contextlib.suppress(Exception):  # an array has no single truth value
        return isinstance(value, type(initial)) and bool(value == initial)
    return False


def _makes_names(node: ast.AST) -> bool:
    if isinstance(node, ast.alias):
        return node.name == "*"
    if isinstance(node, ast.Attribute):
        return node.attr == "modules"
    return isinstance(node, ast.Name) and node.id in ("globals", "locals", "exec")


def _bindings(body: Sequence[ast.stmt]) -> dict[str, Any]:
    """Each name that these statements bind, with its value if that is a literal which they leave alone."""
    nodes = [each for node in body for each in _outside_functions(node)]
    bound = [each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
    bound += [name for each in nodes if isinstance(name := getattr(each, "name", None), str)]
    counts = collections.Counter(bound)
    found: dict[str, Any] = dict.fromkeys(bound, _COMPUTED)
    worked_on = {each.id for node in nodes for each in _worked_on(node) if isinstance(each, ast.Name)}
    for node in body:
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and counts[target.id] == 1:
                literal = _literal(node.value)
                is_built_on = target.id in worked_on and isinstance(literal, (dict, list, set))
                found[target.id] = _COMPUTED if is_built_on else literal
    return found


def _worked_on(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return [node.value]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return [node.value.func.value] if isinstance(node.value.func, ast.Attribute) else []
    return []


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and not node.keywords:
        name = ast.unparse(node.func).rpartition(".")[2]
        if name in _EMPTY_CALLS and len(node.args) == (name == "defaultdict"):
            return _EMPTY_CALLS[name]
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return ast.literal_eval(node)
    return _COMPUTED


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)
