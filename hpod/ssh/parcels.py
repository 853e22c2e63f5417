"""What the other machine is sent: this very hpod, and the packages that a worker needs.

Both are put together here, so that the other machine needs neither pip nor the internet.
"""

from __future__ import annotations

import asyncio
import hashlib
import io
import sys
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import uv

import hpod
from hpod.model.errors import HpodError

#: The part of hpod's requirements that a worker and its trials import.
WORKER = (
    "cloudpickle>=3.0",
    "msgpack>=1.0.5",
    "msgspec>=0.19",
    "nvidia-ml-py>=12.535.77",
    "platformdirs>=4",
    "psutil>=5.9",
    "pymongo>=4.10",
    "ruamel.yaml>=0.18",
)
#: What it needs besides for an experiment's own environment. These are most of the bytes.
ENVIRONMENTS = ("packaging>=22", "py-rattler>=0.15", "tomli>=2; python_version < '3.11'", "uv>=0.10")


@dataclass(frozen=True)
class Parcel:
    name: str  # the same for the same content
    pack: Callable[[], Awaitable[bytes]]


def code() -> Parcel:
    """Read at once, so that every machine gets the same even if a checkout is edited meanwhile."""
    files = _read(Path(hpod.__file__).parent, "hpod/")
    digests = [(name, hashlib.sha256(content).digest()) for name, (content, _) in files.items()]
    return Parcel(f"hpod-{hpod.__version__}-{_digest(digests)}", lambda: asyncio.to_thread(_archive, files))


def packages(facts: Mapping[str, Any], requirements: tuple[str, ...]) -> Parcel:
    """For the machine and the Python that `arrival` has described."""
    python = facts["python"]
    platform = _platform(facts["system"], facts["processor"], facts["glibc"])
    name = f"packages-{python}-{platform}-{_digest(requirements)}"
    return Parcel(name, lambda: _fetch(requirements, python, platform))


def _platform(system: str, processor: str, glibc: str) -> str:
    """As uv names it."""
    processor = {"arm64": "aarch64"}.get(processor, processor)
    if system == "darwin":
        return f"{processor}-apple-darwin"
    if system != "linux":
        raise HpodError(f"It runs {system}, and a worker needs Linux or macOS.")
    if not glibc:
        return f"{processor}-unknown-linux-musl"
    is_recent = [int(each) for each in glibc.split(".")[:2]] >= [2, 28]
    return f"{processor}-manylinux_2_{28 if is_recent else 17}"


async def _fetch(requirements: tuple[str, ...], python: str, platform: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="hpod-packages-") as folder:
        command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--target", folder, "--only-binary=:all:"]
        command += ["--python", sys.executable, "--python-version", python, "--python-platform", platform]
        # In a folder of its own, where the settings of the user's project do not apply.
        process = await asyncio.create_subprocess_exec(
            *command, *requirements, cwd=folder, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE
        )
        try:
            _, output = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            raise HpodError(
                f"The packages of a worker for Python {python} on {platform} could not be fetched. This "
                "machine fetches them with uv, to which UV_DEFAULT_INDEX names a mirror. uv said:\n"
                + output.decode(errors="replace").strip()
            )
        return await asyncio.to_thread(lambda: _archive(_read(Path(folder), "")))


def _read(folder: Path, prefix: str) -> dict[str, tuple[bytes, int]]:
    """Each file's content and mode."""
    return {
        prefix + path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mode & 0o777)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.parent.name != "__pycache__"
    }


def _archive(files: Mapping[str, tuple[bytes, int]]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:
        for name, (content, mode) in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = mode
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
