"""Running a project through the command line."""

import shutil

import hpod
from tests.harness import ROOT


def copy_example(box, name):
    ignored = shutil.ignore_patterns("__pycache__", "hpod-results")
    shutil.copytree(ROOT / "examples" / name, box.project, dirs_exist_ok=True, ignore=ignored)


def run(box, *sets, workers=1):
    """Run the project's experiment with these `--set`s, and return its trials with their histories."""
    box.env["OMP_NUM_THREADS"] = "1"  # on a busy machine several threads mostly wait for each other
    options = [word for each in ("seed=1", *sets) for word in ("--set", each)]
    box.hpod("run", "experiment.yaml", "--name", box.id, "--cpu", "--workers", workers, *options)
    results = hpod.load(box.project / "hpod-results" / box.id)
    return [each.to_dict() | {"history": each.history()} for each in results.trials]


def exported(box, pattern):
    folder = box.folder / "exported"
    if not folder.exists():
        box.hpod("export", box.id, folder)
    return sorted(folder.rglob(pattern))
