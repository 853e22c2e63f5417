"""Small packages for uv to install, so that no index is needed."""

import subprocess
import sys
import zipfile

import uv

OFFLINE = "--no-index\n--find-links wheels\n"
#: A build backend that needs nothing. It waits while the file `hold` exists, and fails if `fail` does.
_BACKEND = """
import os, pathlib, time, zipfile

def build_wheel(folder, *_, **__):
    gate = pathlib.Path(os.environ["GATE"])
    with (gate / "builds").open("a") as log:
        print(os.getpid(), file=log)
    while (gate / "hold").exists():
        time.sleep(0.05)
    if (gate / "fail").exists():
        raise SystemExit("the compiler has caught fire")
    with zipfile.ZipFile(f"{folder}/gated-1-py3-none-any.whl", "w") as wheel:
        wheel.write("gated.py")
        wheel.writestr("gated-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: gated\\nVersion: 1\\n")
        wheel.writestr("gated-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("gated-1.dist-info/RECORD", "")
    return "gated-1-py3-none-any.whl"
"""


def wheel(folder, name, version, code=""):
    """Its module has `VERSION`. With a function `main`, it has a program of its name too."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", f"VERSION = {version}\n{code}")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
        if "def main" in code:
            archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
    return path


def gated_package(box):
    """A local package in `gated/`, whose build obeys the files in the folder that is returned."""
    box.write("gated/backend.py", _BACKEND)
    box.write("gated/gated.py", "VERSION = 7\n")
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    box.write("gated/pyproject.toml", f'{backend}[project]\nname = "gated"\nversion = "1"\n')
    gate = box.folder / "gate"
    gate.mkdir()
    box.env["GATE"] = str(gate)
    return gate


def run_uv(box, *arguments):
    subprocess.run([uv.find_uv_bin(), "-q", *map(str, arguments)], cwd=box.project, env=box.env, check=True)


def virtual_environment(box, folder, *wheels):
    run_uv(box, "venv", "--no-project", "--python", sys.executable, folder)
    if wheels:
        run_uv(box, "pip", "install", "--python", folder / "bin/python", *wheels)
    return folder


def built(box):
    """The environments that hpod has built."""
    return {each.resolve() for each in (box.folder / "environments").glob("*/venv")}
