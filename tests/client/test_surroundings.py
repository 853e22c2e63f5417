"""What a trial finds around its copy of the code: imports, neighbours, git and variables."""

import os
import subprocess
import sys

import pytest

import hpod
from hpod.client.project import prepare
from hpod.model.experiment import Revision
from hpod.model.messages import Blob
from hpod.model.progress import Scoring
from hpod.runtime import workspace
from hpod.runtime.job import Job as RuntimeJob
from hpod.worker.local_revision import LocalRevision
from tests.job import Job


def git(folder, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "start")
    return git(folder, "rev-parse", "HEAD")


def sent(project):
    return set(prepare(project.file).snapshot.entries) - {"train.py", "experiment.yaml", ".gitignore"}


def local_revision(project, environ, **keys):
    found = prepare(project.file, keywords=keys)
    return LocalRevision(
        Revision(0, found.settings.to_dict(), 0, found.snapshot.describe(Blob("", 0, ""))), environ
    )


def test_the_snapshot_holds_what_git_holds(project):
    project(".gitignore", "*.json\nlib/\nassets/**\n!assets/keep.txt\n*.log\n")
    for name in (
        "vocab.json",
        "junk.json",
        "lib/a.py",
        "lib/b.py",
        "assets/keep.txt",
        "assets/x",
        "logs/a.log",
    ):
        project(name)
    project("private/key")
    project("inner/model.py")
    project("inner/other.json")
    commit(project.folder / "inner")
    git(project.folder, "init", "-q")
    git(project.folder, "add", "-f", "vocab.json", "lib/a.py")
    project(".git/info/exclude", "private/\n")
    folders = {"lib", "assets", "logs", "inner"}
    files = {"vocab.json", "lib/a.py", "assets/keep.txt", "inner/model.py", "inner/other.json"}
    assert sent(project) == folders | files
    project(".hpodignore", "!private/\nvocab.json\n")
    assert sent(project) ^ (folders | files) == {"private", "private/key", "vocab.json", ".hpodignore"}


@pytest.mark.parametrize("repository", [".", "..", None])
def test_a_gitignore_that_lists_what_to_keep(project, repository):
    project(".gitignore", "*\n!*/\n!*.py\n!*.yaml\n")
    project("deep/er/model.py")
    project("deep/er/weights.bin")
    if repository:
        git(project.folder / repository, "init", "-q")
    assert sent(project) == {"deep", "deep/er", "deep/er/model.py"}


class Bucket:
    def put(self, name, pieces):
        self.content = list(pieces)
        return Blob(name, 0, "")

    def pieces(self, blob):
        return self.content


@pytest.mark.parametrize(
    ("name", "matters"),
    [
        *(
            (name, False)
            for name in ("notes.md", "README.md", "loss.png", "figures/b.pdf", "plot.py", "a.out")
        ),
        *((name, True) for name in ("prompt.md", "images/2.png", "helper.py", "table.csv", "extra.yaml")),
    ],
)
def test_only_what_a_trial_may_read_keeps_a_search_from_continuing(project, name, matters):
    source = "# See README.md\nload('prompt.md', 'images', 'extra.yaml')\nplt.savefig('figures/a.pdf')\n"
    project("train.py", source + "def train(config): pass\n")
    for each in ("README.md", "prompt.md", "images/1.png", "figures/a.pdf", "helper.py", "table.csv"):
        project(each)
    bucket = Bucket()
    code = prepare(project.file).snapshot.store(bucket, "experiment")
    project(name, "loss.png")
    now = prepare(project.file).snapshot
    assert bool(now.changes_from(code, bucket, only_inputs=True)) == matters
    assert now.changes_from(code, bucket)


def test_a_package_of_the_project_that_is_outside_the_snapshot_is_named(project, monkeypatch):
    project("../pyproject.toml")
    monkeypatch.syspath_prepend(project("../src/far_away/__init__.py").parent.parent)
    project("model.py", "import far_away")
    with pytest.warns(hpod.HpodWarning, match="import far_away from .* set `code` to"):
        prepare(project.file)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"run": None, "command": "python train.py {x}"}], ids=str)
def test_an_editable_install_is_imported_from_the_snapshot(box, keys):
    box.write(".gitignore", "_built.py")
    box.write("src/shapes/_built.py", "SIDES = 4")
    package = box.write("src/shapes/__init__.py", "from ._built import SIDES")
    box.env["PYTHONPATH"] = str(box.project / "src")
    code = """
    import shapes
    train = lambda config: shapes.SIDES
    if __name__ == "__main__":
        hpod.report(loss=shapes.SIDES)
    """
    job = Job(box, code, **keys).submit()
    package.write_text("SIDES = 100")
    job.worker()
    assert job.wait()[0]["score"] == 4


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["process", "reuse"])
def test_the_folders_neighbours_are_within_reach(box, isolation):
    for name in ("datasets", "checkpoint"):
        (box.folder / name).mkdir()
        (box.folder / name / "value").write_text("2")
    code = f"""
    def train(config):
        paths = ["../datasets", "../../{box.folder.name}/datasets", Path(__file__).parents[1] / "checkpoint"]
        return sum(int(Path(each, "value").read_text()) for each in paths)
    """
    job = Job(box, code, trials=2, retries=0, isolation=isolation)
    assert [each["score"] for each in job.run()] == [6, 6]
    assert (box.folder / "datasets/value").exists()


@pytest.mark.slow
@pytest.mark.parametrize("top", [".", ".."])
def test_git_shows_the_commit_of_the_submit_and_cannot_change_the_repository(box, top):
    code = """
    def git(*words):
        return subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@example.org", *words],
                              text=True, capture_output=True).stdout.strip()
    def train(config):
        name = git("describe", "--tags", "--dirty")
        note(head=git("rev-parse", "HEAD"), name=name, dirt=git("status", "-s"))
        Path("train.py").write_text("")
        for line in ("commit -am more", "tag -d v1", "checkout -b other", "push origin other", "clean -ffdx",
                     "reset --hard HEAD~", "config user.name B", "gc --prune=now"):
            git(*line.split())
        return 1
    """
    job = Job(box, code, trials=2)
    box.write(f"{top}/.gitignore", "scratch/\nnotes\n*.log\n")
    box.write(f"{top}/docs/page.md", "text")
    repository = box.project / top
    head = commit(repository)
    git(repository, "tag", "v1")
    git(repository, "remote", "add", "origin", str(repository))
    job.submit()
    git(repository, "commit", "-qm", "later", "--allow-empty")

    def contents():
        files = [*repository.glob(".git/**/*"), repository / "docs/page.md", box.project / "train.py"]
        return {each: each.read_bytes() for each in files if each.is_file()}

    before = contents()
    job.worker(env={"GIT_DIR": str(repository / ".git")})
    job.wait()
    assert [(each["head"], each["name"], each["dirt"]) for each in job.notes()] == [(head, "v1", "")] * 2
    assert contents() == before


def test_errors_that_come_from_the_copy_say_so():
    job = RuntimeJob(Scoring(()), folder="/attempt", code="/absent/code", origin="/absent/project")
    assert "copy of /absent/project" in workspace.hint("No such file or directory: '../datasets/a'", job)
    assert "git works only if" in workspace.hint(
        "Command '['git', 'log']' returned non-zero exit status 128", job
    )
    assert "DATA is not set" in workspace.hint("No such file or directory: '${DATA}/a'", job)
    assert workspace.hint("No such file or directory: 'a'", job) == ""


def test_a_trial_does_not_inherit_its_workers_rank(project):
    ranks = dict.fromkeys(["RANK", "WORLD_SIZE", "SLURM_PROCID", "SLURM_NTASKS", "OMPI_COMM_WORLD_RANK"], "2")
    found = local_revision(project, ranks | {"SLURM_JOB_ID": "7"}, env={"SHARD": "${RANK}"})
    env = dict(found.recipe(1).env)
    assert not ranks.keys() & env.keys()
    assert (env["SLURM_JOB_ID"], env["SHARD"]) == ("7", "2")


def test_a_worker_fills_in_its_variables_in_constants(project):
    config = {"data": {"paths": ["${DATA}/a"]}, "hydra": "${data}", "unset": "${OTHER}"}
    found = local_revision(project, {"DATA": "/mnt/{1}", "data": "no"}, config=config)
    assert found.constants == config | {"data": {"paths": ["/mnt/{1}/a"]}}
    assert found.variables.words(("${DATA}/a", "${x}", "${{DATA}}")) == ("/mnt/{{1}}/a", "${x}", "${{DATA}}")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sh go.sh {x}", "python which.py {x}"])
def test_the_path_in_env_comes_first(box, command):
    other = box.folder / "other"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", other], check=True)
    box.write("go.sh", "python which.py")
    box.write("which.py", "import sys; print(sys.prefix); print('loss=1')")
    env = {"PATH": "${OTHER}/bin" + os.pathsep + "${PATH}"}
    job = Job(box, "", run=None, command=command, metrics={"loss": "loss={float}"}, env=env)
    job.run(env={"OTHER": str(other)})
    assert str(other) in box.hpod("logs", job.name).stdout
