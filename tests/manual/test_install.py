"""The wheel, in a new environment outside the checkout, without torch, and as a user who is not root."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

import hpod
from hpod.broker.install import find_mongod
from tests.harness import ROOT, Sandbox

NOBODY = 65534


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_version_and_shell_completion(own):
    assert hpod.__version__ in own.hpod("--version").stdout
    asked = {"_HPOD_COMPLETE": "bash_complete", "COMP_WORDS": "hpod worker --dev", "COMP_CWORD": "2"}
    assert own.hpod(env=asked).stdout.split() == ["plain,--devices", "plain,--device-sharing"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_wheel_built_from_the_sdist_runs_what_init_writes(request):
    folder = Path(tempfile.mkdtemp(prefix="hpod-install-"))
    request.addfinalizer(lambda: shutil.rmtree(folder))
    box = Sandbox(folder)
    request.addfinalizer(box.close)
    source = folder / "source"
    shutil.copytree(ROOT / "hpod", source / "hpod", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", source)
    (wheel,) = (folder / "dist").glob("*.whl")
    shipped = {each.relative_to(source).as_posix() for each in (source / "hpod").rglob("*") if each.is_file()}
    assert shipped <= set(zipfile.ZipFile(wheel).namelist()) and "hpod/py.typed" in shipped

    python, user, env = sys.executable, {}, box.env
    if os.getuid() == 0:
        # Root's own Python and MongoDB may lie where nobody else can read.
        python, user = "/usr/bin/python3", {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        if not os.path.exists(python):
            pytest.skip("as root, this needs a Python that other users can run")
        server = Path(find_mongod(print)).parent.parent
        for part in ("bin", "lib"):
            shutil.copytree(server / part, folder / "mongodb" / part, symlinks=True)
        env = env | {"HOME": str(folder), "HPOD_MONGOD": str(folder / "mongodb/bin/mongod")}
        for each in (folder, box.project):
            os.chown(each, NOBODY, NOBODY)
    run(python, "-m", "venv", "--without-pip", folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    run(*pip, "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)

    def installed(*arguments):
        return run(folder / "venv/bin/hpod", *arguments, cwd=box.project, env=env, **user)

    assert "#SBATCH" in installed("template", "workers.sbatch")
    installed("init")
    assert "The best is trial" in installed("run", "experiment.yaml")
    installed("broker", "stop")
