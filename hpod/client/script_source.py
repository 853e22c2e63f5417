"""Reads which statements a script has run on its way to `hpod.run`, and what their names stand for."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import inspect
import linecache
import sys
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hpod.runtime.script_steps import Reference

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_HARMLESS = {
    *("str", "int", "float", "bool", "len", "dict", "getattr", "isinstance", "Path", "pathlib.Path"),
    *("os.path.join", "os.path.dirname", "os.path.abspath", "os.getenv", "os.environ.get"),
    *("torch.device", "torch.cuda.is_available"),
}


class UnknownError(Exception):
    """An expression cannot be evaluated again without running the script's code."""


@functools.lru_cache(maxsize=512)
def parse(text: str) -> ast.Module:
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError):
        warnings.simplefilter("ignore")  # Python has given them already
        return ast.parse(text)
    return ast.Module([], [])


def tree_of(file: str) -> ast.Module:
    return parse("".join(linecache.getlines(file)))


@dataclass(frozen=True)
class Scope:
    file: str
    names: Mapping[str, Any]  # the module's
    imports: Mapping[str, Reference]
    local_values: Mapping[str, Any]
    local_names: frozenset[str] = frozenset()  # those without a value belong to a call that has returned

    def reference(self, node: ast.expr) -> Reference | None:
        """How another process can find the same place."""
        if isinstance(node, ast.Name):
            if node.id in self.local_names:
                return None
            module = self.names["__name__"]
            return self.imports.get(node.id) or Reference(module, (node.id,))
        if not isinstance(node, (ast.Attribute, ast.Subscript)) or not (owner := self.reference(node.value)):
            return None
        if isinstance(node, ast.Attribute):
            return _shortest(Reference(owner.module, (*owner.parts, node.attr)))
        is_constant = isinstance(node.slice, ast.Constant)
        return Reference(owner.module, (*owner.parts, (self.value(node.slice),))) if is_constant else None

    def without(self, names: set[str]) -> Scope:
        """For the body of a loop that has ended, whose variables now have only their last values."""
        values = {name: value for name, value in self.local_values.items() if name not in names}
        return replace(self, local_values=values, local_names=self.local_names | names)

    def value(self, node: ast.expr) -> Any:
        """Its value now."""
        for each in ast.walk(node) if not isinstance(node, ast.Lambda) else ():
            if isinstance(each, ast.Call) and ast.unparse(each.func) not in _HARMLESS:
                raise UnknownError
            if isinstance(each, ast.Name) and each.id in self.local_names - self.local_values.keys():
                raise UnknownError
            if isinstance(each, (ast.NamedExpr, ast.comprehension)):
                raise UnknownError
        try:
            assert isinstance(self.names, dict)
            return eval(compile(ast.Expression(node), self.file, "eval"), self.names, dict(self.local_values))
        except Exception:
            raise UnknownError from None


def _shortest(reference: Reference) -> Reference:
    inner = f"{reference.module}.{reference.parts[0]}"
    if len(reference.parts) == 1 and inner in sys.modules and lookup(reference) is sys.modules[inner]:
        return Reference(inner)
    return reference


def lookup(reference: Reference | None, default: Any = None) -> Any:
    """Nothing is imported."""
    with contextlib.suppress(Exception):
        if reference and reference.module in sys.modules:
            return reference.resolve()
    return default


def imports_of(tree: ast.AST, package: str | None) -> dict[str, Reference]:
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for each in node.names:
                top = each.name.partition(".")[0]
                found[each.asname or top] = Reference(each.name if each.asname else top)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                found |= {
                    each.asname or each.name: _shortest(Reference(module, (each.name,)))
                    for each in node.names
                }
    return found


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    scope: Scope
    certain: bool  # False under a condition that cannot be evaluated again, or in a loop

    @property
    def place(self) -> str:
        return f"{self.scope.file}:{self.node.lineno}"


class History:
    """The statements that have run, in the script and in the project's functions that it called."""

    def __init__(self, is_own: Callable[[str], bool], trial_function: Any) -> None:
        """`is_own` is asked of a module's name. What `trial_function` does, each trial does for itself."""
        self.statements: list[Statement] = []
        self.trees: list[ast.Module] = []  # the script, or the notebook's cells
        self._is_own = is_own
        self._seen = {getattr(trial_function, "__code__", None)}
        self._main = vars(sys.modules["__main__"])
        self._read_main()
        frames = list(self._frames())
        self._seen |= {frame.f_code for frame in frames}
        for frame in reversed(frames):
            self._read(frame.f_code, frame.f_globals, frame.f_locals, frame.f_lineno, certain=True)

    def _read_main(self) -> None:
        cells = self._main.get("In") if "get_ipython" in self._main else None
        if isinstance(cells, list):
            self.trees = [parse(each) for each in cells]
        elif self._main.get("__file__"):
            self.trees = [tree_of(self._main["__file__"])]
        self.imports: dict[str, Reference] = {}
        for tree in self.trees:
            self.imports |= imports_of(tree, self._main.get("__package__"))
        for number, tree in enumerate(self.trees[:-1]):  # the last is running
            self._walk(tree.body, Scope(f"<cell {number}>", self._main, self.imports, {}), sys.maxsize, True)

    def _frames(self) -> Iterator[types.FrameType]:
        frame = inspect.currentframe()
        while frame:
            if self._is_own(frame.f_globals.get("__name__", "")):
                yield frame
            frame = frame.f_back

    def _read(
        self, code: types.CodeType, names: dict[str, Any], values: Mapping[str, Any], line: int, certain: bool
    ) -> None:
        tree = tree_of(code.co_filename)
        imports = self.imports if names is self._main else imports_of(tree, names.get("__package__"))
        if code.co_name == "<module>":
            self._walk(tree.body, Scope(code.co_filename, names, imports, {}), line, certain)
            return
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and _first_line(node) == code.co_firstlineno:
                imported = imports_of(node, names.get("__package__"))
                local_names = frozenset(code.co_varnames + code.co_cellvars + code.co_freevars) - set(
                    imported
                )
                known = {name: lookup(each) for name, each in imported.items()} | dict(values)
                self._walk(
                    node.body, Scope(code.co_filename, names, imports, known, local_names), line, certain
                )

    def _walk(self, body: Sequence[ast.stmt], scope: Scope, line: int, certain: bool) -> bool | None:
        """Whether the function has returned by the end of `body`, or None if that cannot be told."""
        returned: bool | None = False
        for node in (each for each in body if each.lineno <= line):
            if isinstance(node, _DEFINITIONS) or not (blocks := _blocks(node)):
                self._note(Statement(node, scope, certain))
                if isinstance(node, ast.Return):
                    return True
                continue
            running = [each for each in blocks if each[0].lineno <= line <= (each[-1].end_lineno or 0)]
            inner = scope if running else scope.without(_loop_variables(node))
            for block, is_sure in [(running[0], True)] if running else _taken(node, blocks, scope):
                outcome = self._walk(block, inner, line, certain and is_sure)
                if outcome is False or line != sys.maxsize:  # a function that is running has not returned
                    continue
                if outcome and is_sure:
                    return True
                returned = None
                certain = False
        return returned

    def _note(self, statement: Statement) -> None:
        calls = () if isinstance(statement.node, _DEFINITIONS) else ast.walk(statement.node)
        for call in (each for each in calls if isinstance(each, ast.Call)):
            function = lookup(statement.scope.reference(call.func))
            function = function.__func__ if isinstance(function, types.MethodType) else function
            if not isinstance(function, types.FunctionType) or function.__code__ in self._seen:
                continue
            if self._is_own(function.__globals__.get("__name__", "")):
                self._seen.add(function.__code__)
                values = _parameters(function, call, statement.scope)
                self._read(function.__code__, function.__globals__, values, sys.maxsize, statement.certain)
        self.statements.append(statement)


def _parameters(function: types.FunctionType, call: ast.Call, scope: Scope) -> dict[str, Any]:
    with contextlib.suppress(UnknownError, TypeError):
        positional, keywords = arguments_of(call, scope)
        bound = inspect.signature(function).bind(*positional, **keywords)
        bound.apply_defaults()
        return dict(bound.arguments)
    return {}


def arguments_of(call: ast.Call, scope: Scope) -> tuple[list[Any], dict[str, Any]]:
    positional: list[Any] = []
    for each in call.args:
        positional += scope.value(each.value) if isinstance(each, ast.Starred) else [scope.value(each)]
    keywords: dict[str, Any] = {}
    for keyword in call.keywords:
        value = scope.value(keyword.value)
        keywords |= {keyword.arg: value} if keyword.arg else value
    return positional, keywords


def _first_line(node: ast.FunctionDef) -> int:
    return min([node.lineno, *(each.lineno for each in node.decorator_list)])


def _loop_variables(node: ast.stmt) -> set[str]:
    inner = ast.walk(node) if isinstance(node, (ast.For, ast.While)) else ()
    return {each.id for each in inner if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    own = [getattr(node, name, []) for name in ("body", "orelse", "finalbody")]
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    return [block for block in (*own, *(each.body for each in clauses)) if block]


def _taken(node: ast.stmt, blocks: list[list[ast.stmt]], scope: Scope) -> list[tuple[list[ast.stmt], bool]]:
    """The blocks that may have run, each with whether it surely did."""
    # After `if name not in registry: register(name)`, the condition no longer holds.
    if isinstance(node, ast.If) and not any(isinstance(each, ast.NotIn) for each in ast.walk(node.test)):
        with contextlib.suppress(UnknownError, ValueError, RuntimeError):
            return [(node.body if scope.value(node.test) else node.orelse, True)]
    return [(block, isinstance(node, (ast.With, ast.Try)) and block is node.body) for block in blocks]
