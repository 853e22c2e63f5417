"""The arguments of a `command` experiment's program."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from hpod.model.kinds import as_json
from hpod.runtime.job import Folders, Job
from hpod.spec.command import build_command


def build(job: Job) -> list[str]:
    assert job.command is not None
    folders = Folders(job.folder)
    config_file = folders.root / f"config-{job.rank}.json"
    config_file.write_text(config_text(job.config, indent=1), encoding="utf-8")
    folders.files.mkdir(exist_ok=True)
    paths = {
        "config_file": config_file,
        "trial.dir": folders.files,
        "trial.checkpoint_dir": folders.checkpoint,
    }
    values = {name: str(value) for name, value in (paths | {"trial.seed": job.seed}).items()}
    resume = job.resume if folders.tracked.exists() else ()
    return build_command((*job.command, *resume), job.config, values, job.booleans)


def config_text(config: Mapping[str, Any], indent: int | None) -> str:
    # YAML 1.1 readers, which scripts often use on it, take 1e-05 for text but 1.0e-05 for a number.
    text = json.dumps(as_json(config), indent=indent)
    return re.sub(r'("(?:\\.|[^"\\])*")|(?<![\d.])(\d+)(?=e[-+])', _with_point, text)


def _with_point(match: re.Match[str]) -> str:
    return match[1] or f"{match[2]}.0"
