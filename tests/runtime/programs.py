"""An experiment whose program prints its metrics."""

from tests.job import Job


def program(box, code, arguments="", **keys):
    defaults = {"run": None, "space": None, "metrics": {"loss": "loss={float}"}}
    return Job(box, code, command=f"python train.py {arguments}", **defaults | keys)


def best(job, *options):
    """What `hpod best` prints, and the folder of its checkpoint."""
    folder = job.box.folder / "winner"
    return job.box.hpod("best", job.name, "--checkpoint", folder, *options).stdout, folder
