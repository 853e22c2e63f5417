"""What a Trainable class declares, read from its source so that submitting imports none of it."""

from __future__ import annotations

import ast
import contextlib
from pathlib import Path

from hpod.spec.functions import split_reference


def is_distributed(reference: str, folder: Path) -> bool:
    """Whether the class, or a base in the same file, says `distributed = True`."""
    target, name = split_reference(reference)
    stem = target.replace(".", "/")
    for file in [target] if target.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]:
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            tree = ast.parse((folder / file).read_bytes())
            return bool(
                _declared(name, {each.name: each for each in tree.body if isinstance(each, ast.ClassDef)})
            )
    return False


def _declared(name: str, classes: dict[str, ast.ClassDef]) -> bool | None:
    if (found := classes.pop(name, None)) is None:
        return None
    for line in found.body:
        if isinstance(line, (ast.Assign, ast.AnnAssign)) and isinstance(line.value, ast.Constant):
            targets = line.targets if isinstance(line, ast.Assign) else [line.target]
            if any(isinstance(each, ast.Name) and each.id == "distributed" for each in targets):
                return bool(line.value.value)
    inherited = (_declared(base.id, classes) for base in found.bases if isinstance(base, ast.Name))
    return next((each for each in inherited if each is not None), None)
