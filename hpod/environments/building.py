"""Building a virtual environment with uv, once for each content of the files that describe it."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from hpod.environments import cache, tools
from hpod.environments.inputs import Inputs
from hpod.spec.requirements import Format, Requirements

#: uv's variables that change what is installed.
_DECIDING = re.compile(
    r"UV_(\w*INDEX(_URL|_STRATEGY)?|FIND_LINKS|TORCH_BACKEND|CONSTRAINT|OVERRIDE|\w*NEWER)"
)


def build(
    requirements: Requirements, files: Mapping[str, Path], python: str | None, variables: Mapping[str, str]
) -> str:
    """The path of its interpreter. `python` is a version, or the path of the interpreter to start from."""
    inputs = Inputs(requirements, files)
    python = python or _default_python(inputs)
    names = inputs.names()
    content = [(name, hashlib.sha256(files[name].read_bytes()).hexdigest()) for name in names]
    settings = sorted((name, value) for name, value in variables.items() if _DECIDING.fullmatch(name))
    base = os.path.realpath(python) if os.path.isabs(python) else python
    key = cache.key(requirements.file, requirements.extras, content, base, settings)

    def fill(folder: Path) -> None:
        # The copy stays, since an editable package is imported from there.
        for name in names:
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(files[name], folder / "source" / name)
        _install(requirements, python, folder, variables)

    link = cache.root() / key
    if link.exists() and not (link / "venv/bin/python").exists():  # the interpreter behind it was removed
        link.unlink(missing_ok=True)
    return str(cache.once(link, fill) / "venv/bin/python")


def _default_python(inputs: Inputs) -> str:
    if inputs.pinned_python:
        return inputs.pinned_python
    try:
        suits = platform.python_version() in SpecifierSet(inputs.requires_python or "", prereleases=True)
    except InvalidSpecifier:  # uv will say what is wrong with it
        suits = True
    return sys.executable if suits else str(inputs.requires_python)


def _install(requirements: Requirements, python: str, folder: Path, variables: Mapping[str, str]) -> None:
    purpose = f"the environment could not be built from {requirements.file}"
    venv = folder / "venv"
    source = folder / "source"
    where = source if requirements.format is Format.REQUIREMENTS else source / requirements.folder
    tools.run_uv(purpose, ["venv", "--quiet", "--no-project", f"--python={python}", venv], variables, where)
    options = [
        "--quiet",
        f"--python={venv / 'bin/python'}",
        *(f"--extra={each}" for each in requirements.extras),
    ]
    # Trials get their worker's hpod. A package of that name in an index would be somebody else's.
    if requirements.format is Format.UV_LOCK:
        arguments = ["sync", "--frozen", "--no-install-project", "--no-install-package=hpod", *options]
    else:
        arguments = ["pip", "install", f"--requirements={source / requirements.file}", *options]
        if requirements.format is not Format.PYLOCK:
            (folder / "excluded.txt").write_text("hpod\n")
            arguments.append(f"--excludes={folder / 'excluded.txt'}")
    tools.run_uv(purpose, arguments, {**variables, "UV_PROJECT_ENVIRONMENT": str(venv)}, where)
