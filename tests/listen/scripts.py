"""Experiments on scripts that log through another library."""

from tests.isolation import isolated
from tests.job import Job


def script(box, code, **keys):
    """An experiment whose script does not import hpod, unless its code does."""
    job = Job(box, code, **{"run": None, "command": "python train.py {args}", "space": None} | keys)
    path = box.project / "train.py"
    path.write_text(path.read_text().replace("import hpod\n", "", 1))
    return job


def rehearse(box, code, options="", **keys):
    """What `hpod try` sees, with the steps' numbers under `numbers`."""
    (seen,) = isolated(box, f"try {script(box, code, **keys).file} --cpu {options} --json")
    return seen | {"numbers": [each["step"] for each in seen["steps"]]}
