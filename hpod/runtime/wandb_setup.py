"""What W&B's client needs to take a trial for a run of a sweep, with or without an account."""

from __future__ import annotations

import io
import netrc
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hpod.model.kinds import as_json
from hpod.model.names import flatten
from hpod.runtime.checkpoint import listing
from hpod.runtime.job import Job
from hpod.spec.wandb_names import sweep_name

_KEPT = "wandb-files"
_CHOSEN = ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE")


def sweep_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The values as `wandb.config` holds them."""
    return {
        sweep_name(name): sweep_config(value) if isinstance(value, dict) else value
        for name, value in as_json(dict(config)).items()
    }


def sweep_file_text(config: Mapping[str, Any]) -> str:
    """The file that WANDB_SWEEP_PARAM_PATH names."""
    from ruamel.yaml import YAML

    writer = YAML(typ="safe", pure=True)
    writer.version = (1, 1)  # as W&B reads it, for which 1e-05 is text and `no` is false
    text = io.StringIO()
    writer.dump({name: {"value": value} for name, value in sweep_config(config).items()}, text)
    return text.getvalue()


def brief(job: Job, env: Mapping[str, str]) -> dict[str, Any]:
    config = sweep_config(job.config)
    dotted = {name: value for name, value in flatten(config, ".").items() if name not in config}
    return {"config": config, "dotted": dotted, "has_no_account": not _has_account(env)}


def environment(job: Job, env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add to `env`."""
    path = Path(job.folder, f"sweep-{job.rank}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(sweep_file_text(job.config), encoding="utf-8")
    variables = {"WANDB_SWEEP_PARAM_PATH": str(path)}
    if not _has_account(env):
        variables |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    if {**env, **variables}.get("WANDB_MODE") == "offline" and "WANDB_NAME" not in env:
        # Only W&B's server makes up names, and scripts build paths from them.
        variables["WANDB_NAME"] = f"trial-{job.number}"
    return variables


def keep_models(job: Job) -> None:
    """Scripts save into `run.dir` for W&B to upload. That lies under wandb/, of which nothing is kept."""
    for files in sorted(Path(job.work).glob("wandb/*run-*/files")):
        for path in list(files.rglob("*")):
            name = path.relative_to(files)
            if path.is_file() and not path.is_symlink() and listing.likeness(str(name)) >= listing.MODEL:
                target = Path(job.work, _KEPT, name)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)


def _has_account(env: Mapping[str, str]) -> bool:
    """Whether the user has logged in, or has chosen a mode."""
    if any(map(env.get, _CHOSEN)):
        return True
    try:
        hosts = netrc.netrc(os.path.expanduser(env.get("NETRC") or "~/.netrc")).hosts
    except (OSError, netrc.NetrcParseError):
        return False
    return any("wandb" in each or each == urlsplit(env.get("WANDB_BASE_URL", "")).netloc for each in hosts)
