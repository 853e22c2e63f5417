"""Trials in an environment of their own: what they can import, and that hpod works for them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.environments.wheels import OFFLINE, built, run_uv, virtual_environment, wheel

pytestmark = pytest.mark.slow

_FUNCTION = """
import shapes

def train(config):
    return {"loss": shapes.VERSION}
"""
_SURVEY = """
import importlib, json, subprocess, sys

def seen():
    found = {}
    for name in ("msgpack", "msgspec", "psutil", "cloudpickle", "ruamel", "numpy", "pymongo", "stray"):
        try:
            found[name] = getattr(importlib.import_module(name), "VERSION", "another's")
        except ModuleNotFoundError:
            pass
    return found
"""
_CHECKPOINTING = """
import os, hpod
from survey import seen

def train(config, trial):
    state = {"sum": 0}
    trial.track(state=state)
    for step in trial.steps():
        if step == 3 and trial.attempt == 1:
            os._exit(1)
        state["sum"] += step
        (trial.checkpoint_dir / "weights").write_text(str(step))
        hpod.report(loss=-state["sum"], resumed=trial.attempt, checkpoint=True)
        print("step", step, "of attempt", trial.attempt)
    assert seen() == {"msgpack": 99, "msgspec": 98, "psutil": 97}, seen()

if __name__ == "__main__":
    train({}, hpod.current_trial())
"""


def experiment(box, **keys):
    keys = {"name": box.id, "minimize": "loss", "trials": 1, "retries": 0} | keys
    return box.write("experiment.json", json.dumps(keys)).name


@pytest.mark.parametrize("how", [{"run": "train.py:train"}, {"command": "python train.py"}], ids=str)
def test_code_sees_only_its_own_versions_of_hpods_libraries_and_resumes(box, how):
    for name, version in (("msgpack", 99), ("msgspec", 98), ("psutil", 97)):
        wheel(box.project / "wheels", name, version)
    box.write("requirements.txt", f"{OFFLINE}msgpack\nmsgspec\npsutil\nhpod\n")
    box.write("survey.py", _SURVEY)
    box.write("train.py", _CHECKPOINTING)
    (box.folder / "stray.py").touch()
    file = experiment(box, **how, requirements="requirements.txt", max_steps=4, retries=1)
    box.hpod("run", file, env={"PYTHONPATH": str(box.folder)})
    best = box.json("best", box.id, "--checkpoint", box.folder / "best")
    assert (best["state"], best["score"]) == ("completed", -10)
    assert (box.folder / "best/weights").read_text() == "4"
    logs = box.hpod("logs", box.id, 0).stdout
    assert "step 3 of attempt 2" in logs and "step 1 of attempt 2" not in logs
    assert len(built(box)) == 1


def test_a_package_that_only_the_worker_has_is_not_found(box):
    box.write("train.py", "def train(config):\n    import msgpack\n")
    virtual_environment(box, box.project / ".venv")
    done = box.hpod("try", experiment(box, run="train.py:train", python=".venv"), code=1)
    assert f"No module named 'msgpack' (for {box.project}/.venv/bin/python on" in done.stderr


def test_a_version_names_an_installed_python(box):
    box.env["PATH"] = f"{sys.base_prefix}/bin:{os.defpath}"
    box.write("train.py", "import sys\n\ndef train(config):\n    return sys.version_info.minor\n")
    file = experiment(box, run="train.py:train", python=f"3.{sys.version_info.minor}")
    assert box.json("try", file)["scores"] == {"loss": sys.version_info.minor}


def test_all_of_the_runtime_loads_in_an_empty_environment(box):
    """A library that the runtime comes to need must be added to environments/libraries.py and the bridge."""
    virtual_environment(box, box.project / ".venv")
    code = """
        import importlib, pathlib, pkgutil, sys
        import hpod.runtime

        def train(config):
            for each in pkgutil.walk_packages(hpod.runtime.__path__, "hpod.runtime."):
                if "optuna" not in each.name and ".startup." not in each.name:
                    importlib.import_module(each.name)
            assert "1.0e-05" in hpod.runtime.wandb_setup.sweep_file_text({"lr": 1e-5})
            assert not {"msgpack", "msgspec", "psutil", "ruamel"} & set(sys.modules)
            with open("weights", "w"):
                return len(hpod.runtime.checkpoint.listing.being_written(pathlib.Path(), False))
        """
    box.write("train.py", code)
    assert box.json("try", experiment(box, run="train.py:train", python=".venv"))["scores"] == {"loss": 1}


def test_a_command_finds_the_environments_programs_and_not_the_workers(box):
    program = wheel(box.folder, "shapes", 3, "def main():\n    print('loss', VERSION)\n")
    place = virtual_environment(box, box.folder / "my env", program)
    keys = {"python": "${PLACE}/bin/python", "metrics": {"loss": "loss {float}"}}
    box.env |= {"PLACE": str(place), "PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}"}
    assert box.json("try", experiment(box, command="shapes", **keys))["scores"] == {"loss": 3}
    assert (
        "torchrun cannot be run"
        in box.hpod("try", experiment(box, command="torchrun", **keys), code=1).stderr
    )

    other = virtual_environment(box, box.folder / "other", program)
    box.env["PATH"] = f"{other}/bin:{box.env['PATH']}"
    (place / "bin/shapes").unlink()
    done = box.hpod("try", experiment(box, command="shapes", **keys), code=1)
    assert f"shapes would run in {other}/bin/python, and not in the experiment's environment" in done.stderr


def test_check_try_and_rerun_use_the_environment(box):
    wheel(box.project / "wheels", "shapes", 2)
    box.write("requirements.txt", f"{OFFLINE}shapes\n")
    box.write("train.py", _FUNCTION + "\ndef space():\n    return {'size': [(shapes.VERSION, 1)]}\n")
    keys = {"run": "train.py:train", "requirements": "requirements.txt"}
    assert "built from requirements.txt" in box.hpod("check", experiment(box, **keys)).stdout
    assert not built(box)

    file = experiment(box, **keys, space="train.py:space")
    assert "(2, 1)" in box.json("check", file)["plan"]["space"].replace("[2, 1]", "2, 1")
    assert box.json("try", file)["scores"] == {"loss": 2}
    assert "--debug runs trials in this process" in box.hpod("run", file, "--debug", code=2).stderr
    box.hpod("run", file)
    assert len(built(box)) == 1

    wheel(box.project / "wheels", "shapes", 5)
    assert box.json("try", file)["scores"] == {"loss": 5}
    assert box.json("rerun", box.id, 0)["reproduced"] is True
    script = box.hpod("rerun", box.id, 0, "--print").stdout
    python = script.splitlines()[0].removeprefix("# Run this with ")
    assert subprocess.check_output([python, "-c", script], cwd=box.project, text=True) == "{'loss': 2}\n"


@pytest.mark.parametrize("file", ["pyproject.toml[more]", "uv.lock[more]", "pylock.toml"])
def test_a_projects_dependencies_are_built_once_and_its_own_code_comes_from_the_snapshot(box, file):
    wheel(box.project / "wheels", "shapes", 2)
    wheel(box.project / "wheels", "colours", 30)
    box.write(
        "pyproject.toml",
        """
        [project]
        name = "mine"
        version = "1"
        requires-python = ">=3.10"
        dependencies = ["shapes"]
        optional-dependencies = {more = ["colours"]}
        [tool.uv]
        no-index = true
        find-links = ["wheels"]
        """,
    )
    run_uv(box, "export", "--extra=more", "--python", sys.executable, "--output-file=pylock.toml")
    box.write("train.py", "import mine\n\ndef train(config):\n    return {'loss': mine.LOSS}\n")
    own = "mine.py" if file == "pylock.toml" else "src/mine/__init__.py"
    for own_part in (100, 200):
        box.write(own, f"import colours, shapes\nLOSS = {own_part} + colours.VERSION + shapes.VERSION\n")
        found = box.json("try", experiment(box, run="train.py:train", requirements=file))
        assert found["scores"] == {"loss": own_part + 32}
    assert len(built(box)) == 1


def test_an_editable_install_in_the_environment_leads_to_the_snapshot(box):
    place = virtual_environment(box, box.project / ".venv")
    next(place.glob("lib/*/site-packages")).joinpath("mine.pth").write_text(f"{box.project}/src\n")
    box.write("src/mine/__init__.py", "from mine import _built")
    box.write("src/mine/_built.py", "")
    box.write(".hpodignore", "_built.py")
    code = f"import mine\ndef train(config): return int({str(box.project)!r} in mine.__file__)"
    box.write("train.py", code)
    assert box.json("try", experiment(box, run="train.py:train", python=".venv"))["scores"] == {"loss": 0}


def test_a_function_that_is_passed_from_python(box):
    wheel(box.project / "wheels", "shapes", 2)
    box.write("requirements.txt", f"{OFFLINE}shapes\n")
    script = """
        import hpod

        OFFSET = 40

        def train(config):
            import shapes
            return {"loss": OFFSET + shapes.VERSION}

        print(hpod.run(train, minimize="loss", trials=1, requirements="requirements.txt").best.score)
        """
    assert box.python(box.write("search.py", script)).stdout == "42.0\n"
    wheel(box.project / "wheels", "cloudpickle", 1)
    box.write("requirements.txt", f"{OFFLINE}cloudpickle\n")
    assert "has cloudpickle 1, and pickles need 3" in box.python("search.py", code=1).stderr


def test_listen_hears_a_library_that_only_the_environment_has(box):
    place = virtual_environment(box, box.folder / "venv")
    packages = next(place.glob("lib/*/site-packages"))
    for name in ("tensorboardX", "google", "numpy", "packaging"):
        source = next(filter(os.path.exists, (os.path.join(each, name) for each in sys.path)))
        (packages / name).symlink_to(source)
    box.write(
        "train.py",
        """
        from tensorboardX import SummaryWriter

        def train(config):
            with SummaryWriter("runs") as writer:
                for step in (1, 2, 3):
                    writer.add_scalar("loss", 1 / 2**step, step)

        if __name__ == "__main__":
            train({})
        """,
    )
    for how in ({"run": "train.py:train"}, {"command": "python train.py"}):
        found = box.json("try", experiment(box, **how, python=str(place), listen="tensorboard"))
        assert found["scores"] == {"loss": 0.125}


def create_conda_environment(place, home, package):
    """micromamba lists each one in the home folder, so it gets another, with the same settings and cache."""
    home.mkdir()
    for name in (".condarc", ".mambarc"):
        if (Path.home() / name).exists():
            (home / name).symlink_to(Path.home() / name)
    cache = json.loads(subprocess.check_output(["micromamba", "info", "--json"]))["package cache"][0]
    env = os.environ | {"HOME": str(home), "CONDA_PKGS_DIRS": cache}
    command = ["micromamba", "create", "-qy", "-p", place, "-c", "conda-forge", package]
    subprocess.run(command, env=env, check=True)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
def test_a_conda_environment_with_another_python(box):
    """Python comes from conda-forge, and hpod's compiled libraries for it from the package index."""
    minor = 12 if sys.version_info.minor != 12 else 13
    del box.env["UV_OFFLINE"]
    box.env |= {"CONDA_ENVS_PATH": str(box.folder / "envs")}
    name = f"vision{box.id}"  # hpod finds the user's own environments too
    place = box.folder / "envs" / name
    create_conda_environment(place, box.folder / "conda home", f"python=3.{minor}")
    (place / "etc/conda/activate.d").mkdir(parents=True, exist_ok=True)
    (place / "etc/conda/activate.d/toolkit.sh").write_text("echo hello\nexport TOOLKIT=$CONDA_PREFIX/kit\n")
    box.write(
        "train.py",
        f"""
        import os, sys, hpod

        def train(config):
            assert os.environ["TOOLKIT"] == "{place}/kit"
            hpod.report(loss=sys.version_info.minor)

        if __name__ == "__main__":
            train({{}})
        """,
    )
    for how in ({"run": "train.py:train"}, {"command": "python train.py"}):
        assert box.json("try", experiment(box, **how, python=name))["scores"] == {"loss": minor}
    done = box.hpod("try", experiment(box, run="train.py:train", python=name[1:]), code=1)
    assert f"no conda environment named {name[1:]}. Did you mean {name}?" in done.stderr
    box.write("search.py", f"import hpod\nhpod.run(lambda config: 1, minimize='loss', python={name!r})")
    assert f"but its environment has Python 3.{minor}" in box.python("search.py", code=1).stderr
