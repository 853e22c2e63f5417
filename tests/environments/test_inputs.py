"""Which files decide an environment, and what is refused at submit."""

import pytest

from hpod.client.project import prepare
from hpod.environments.inputs import Inputs
from hpod.model.errors import InputError
from hpod.spec.requirements import parse_requirements

_FILES = ("train.py", "deps/base.txt", "deps/pins.txt", "wheels/a.whl", "my lib/setup.py", "my lib/code.py")
_LIBRARY = ["my lib/code.py", "my lib/setup.py"]


def project(folder, files):
    for name, content in (dict.fromkeys(_FILES, "") | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {str(each.relative_to(folder)): each for each in folder.rglob("*") if each.is_file()}


@pytest.mark.parametrize(
    ("text", "others"),
    [
        ("torch>=2 ; python_version > '3.9'  # see docs/x\nnumpy==1 \\\n  --hash=sha256:00", []),
        (
            "x @ git+https://example.org/x@v1\n-f /wheels\n-i https://example.org/simple\n-e ${HOME}/x",
            [],
        ),
        ("-r deps/base.txt  # shared", ["deps/base.txt", "deps/pins.txt"]),
        ("--requirement=deps/base.txt\r\n".encode("utf-16"), ["deps/base.txt", "deps/pins.txt"]),
        ("\ufeff-cdeps/pins.txt", ["deps/pins.txt"]),
        ("--find-links wheels", ["wheels/a.whl"]),
        ("wheels/a.whl[fast] ; sys_platform == 'linux'", ["wheels/a.whl"]),
        ("a @ file://${PROJECT_ROOT}/wheels/a.whl", ["wheels/a.whl"]),
        ('-e "./my lib"', _LIBRARY),
        ("lib @ file:my%20lib", _LIBRARY),
        ("-e .[train]", _FILES),
    ],
)
def test_a_requirements_file_depends_on_what_it_names(tmp_path, text, others):
    files = project(tmp_path, {"r.txt": text, "deps/base.txt": "-c pins.txt\n-r base.txt"})
    assert Inputs(parse_requirements("r.txt"), files).names() == sorted(["r.txt", *others])


@pytest.mark.parametrize(
    ("text", "others"),
    [
        ("[project]\ndependencies = ['a']\n[project.urls]\npath = 'x'", []),
        ("[project]\nname = 'a'\n[tool.uv.sources]\nlib = {path = 'my lib'}", _LIBRARY),
        ("[project]\ndynamic = ['dependencies']", _FILES),
        ("[tool.poetry.dependencies]\na = '1'", _FILES),
    ],
)
def test_a_project_depends_on_its_code_only_where_that_decides(tmp_path, text, others):
    files = project(tmp_path, {"pyproject.toml": text})
    assert Inputs(parse_requirements("pyproject.toml"), files).names() == sorted(["pyproject.toml", *others])


@pytest.mark.parametrize(
    ("keys", "files", "error"),
    [
        ("requirements: environment.yml", {}, r"yaml:3: requirements: .* name it with `python`"),
        ("requirements: poetry.lock", {}, "poetry export"),
        ("requirements: requirement.txt", {"requirements.txt": ""}, "Did you mean requirements.txt"),
        ("requirements: ../r.txt", {}, "not a relative path inside the code folder"),
        ("requirements: r.txt[gpu]", {"r.txt": ""}, "only pyproject.toml and uv.lock have extras"),
        ("requirements: r.txt", {"r.txt": "-e ../lib"}, r"r.txt needs ../lib, .*\(outside the code folder\)"),
        ("requirements: r.txt", {"r.txt": "-r no.txt"}, r"r.txt needs no.txt, .*\(missing\)"),
        ("requirements: r.txt", {"r.txt": "wheels/a.whl", ".hpodignore": "wheels"}, "Add the line !wheels"),
        ("requirements: uv.lock", {"uv.lock": ""}, "uv.lock needs pyproject.toml"),
        ("requirements: pyproject.toml", {"pyproject.toml": "["}, "pyproject.toml is not valid TOML"),
        ("requirements: pyproject.toml", {"pyproject.toml": "[[project]]"}, "project must be a table"),
        (
            "requirements: pyproject.toml",
            {"pyproject.toml": "[project]\nrequires-python = 3.10"},
            "project.requires-python must be text in quotes",
        ),
        (
            "requirements: r.txt",
            {"r.txt": "", ".python-version": "3.12".encode("utf-16")},
            ".python-version: line 1 is not UTF-8",
        ),
        ("python: environment.yml", {}, "yaml:3: python: names an interpreter"),
    ],
)
def test_refusals(tmp_path, keys, files, error):
    project(tmp_path, files | {"experiment.yaml": f"run: train.py:train\nminimize: loss\n{keys}\n"})
    with pytest.raises(InputError, match=error):
        prepare(tmp_path)


@pytest.mark.parametrize("text", ["3.12\r\n", "\ufeff# for torch\n 3.12", "cpython@3.12", "python3.12"])
def test_a_pinned_python_is_read_as_uv_reads_it(tmp_path, text):
    files = project(tmp_path, {"r.txt": "", ".python-version": text})
    assert Inputs(parse_requirements("r.txt"), files).pinned_python == "3.12"


def test_a_version_is_kept_as_it_was_written(tmp_path):
    project(tmp_path, {"experiment.yaml": "run: train.py:train\nminimize: loss\npython: 3.10\n"})
    assert prepare(tmp_path).settings.python == "3.10"
    assert prepare(tmp_path, ["python=3.20"]).settings.python == "3.20"


@pytest.mark.slow
def test_a_change_in_an_included_file_makes_a_new_experiment(box):
    keys = f"run: train.py:train\nminimize: loss\npool: {box.id}\nrequirements: r.txt\n"
    project(box.project, {f"{box.id}.yaml": keys, "r.txt": "-r notes.txt", "notes.txt": "a==1"})
    box.hpod("submit", f"{box.id}.yaml")
    box.write("notes.txt", "a==2")
    assert "code: notes.txt changed" in box.hpod("submit", f"{box.id}.yaml").stdout
    for name in (box.id, f"{box.id}-2"):
        box.hpod("cancel", name)
