import json

import pytest

from hpod.model.errors import InputError
from hpod.spec.loading import load_file, locate
from hpod.spec.values import identity

CLEAN = "name: café run\ncommand: train {args}\nminimize: loss\nspace:\n  lr: [1e-05, 0.1]\n"
AS_JSON = {"name": "café run", "command": "train {args}", "minimize": "loss", "space": {"lr": [1e-05, 0.1]}}


@pytest.mark.filterwarnings("ignore:.*Python takes for true")
def test_scalars_follow_yaml_1_2(load):
    config = load(
        "config: {a: [1e-4, no, on, off, 12:00:00, 2024-01-01, None, 'None', 010, True, 10_000]}"
    ).config
    expected = [1e-4, "no", "on", "off", "12:00:00", "2024-01-01", None, "None", 10, True, 10000]
    assert identity(config["a"]) == identity(expected)


def test_priors_work_where_yaml_would_cut_them(load):
    space = load("""
        space:
          a: {prior: uniform(0, 1)}   # or normal(0, 1)
          b: {x: grid([1, 2]), y: loguniform(1, 8, discrete=True)}
          c: choices({a: 3, b: 1})
          d: "choices(['#(', 'x: y'])"
    """).space
    assert space.to_dict() == {
        "a": "uniform(0, 1)",
        "b.x": "grid([1, 2])",
        "b.y": "loguniform(1, 8, discrete=True)",
        "c": 'choices(["a", "b"], weights=[3, 1])',
        "d": 'choices(["#(", "x: y"])',
    }


def test_anchors_and_merges(load):
    config = load("config:\n  a: &base {x: 1, y: !!float 2}\n  b: {<<: *base, x: 3}\n").config
    assert config == {"a": {"x": 1, "y": 2.0}, "b": {"x": 3, "y": 2.0}}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.yaml", CLEAN.encode("utf-8-sig")),
        ("a.yaml", CLEAN.replace("\n", "\r\n").encode("utf-16")),
        ("a.yaml", CLEAN.encode("utf-16-be")),
        ("mes expériences.yml", f"---\n{CLEAN}---\n".encode()),
        ("a.json", json.dumps(AS_JSON, indent="\t").encode("utf-8-sig")),
        ("a.json", json.dumps(AS_JSON | {"$schema": "x"}, separators=(",", ":")).encode()),
    ],
    ids=range(6),
)
def test_files_as_people_save_them(tmp_path, name, data):
    (tmp_path / "clean.yaml").write_text(CLEAN, encoding="utf-8")
    (tmp_path / name).write_bytes(data)
    assert load_file(tmp_path / name) == load_file(tmp_path / "clean.yaml")


BOMB = "config:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trials: 1\ntrials: 2", "e.yaml:4: trials: is a duplicate of the key on line 3"),
        ("space:\n\tlr: [1]", "e.yaml:4: not valid YAML"),
        ("space:\n\tlr: [1]", "no tab"),
        ("name: \u201cx\u201d", "e.yaml:3: name: \u201c is a curly quote"),
        ("space:\n\u00a0\u00a0lr: [1]", "no-break"),
        ("space:\n  lr: [1, 2\ntrials: 3", "e.yaml:4: not valid YAML"),
        ("name: a\x01", "e.yaml:3: there is a control character"),
        ("name: !!python/object/apply:os.getcwd []", "the tag !!python/object/apply:os.getcwd"),
        ("config: &a {b: *a}", "names no anchor"),
        ('"\\ud800": 1', "plain text"),
        ("---\ntrials: 3", "second document"),
        (BOMB, "aliases expanded"),
        ("config: " + "[" * 200, "nest 32 deep"),
        ("#" * 2**20, "larger than 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_named(refusal, text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", b'{"trials": 1,\n"trials": 2}', "a.json:2: trials: is a duplicate"),
        ("a.json", b'{"minimize": "x",\n"trails": 2}', "a.json:2: trails: unknown key"),
        ("a.json", b'{\n"trials": 1,}', "a.json:2: not valid JSON"),
        ("a.json", b"[" * 5000, "nest 32 deep"),
        ("a.yaml", CLEAN.encode("cp1252"), "a.yaml:1: .*Save the file as UTF-8"),
        ("a.yaml", b"# nothing\n", "is empty"),
        ("a.yaml", b"method: grid\nparameters: {}", "hpod import"),
        ("a.yaml", None, "No such file"),
        ("a.json", b"", "is empty"),
        ("a.toml", b"trials = 1", "is YAML or JSON"),
    ],
    ids=range(10),
)
def test_bad_files_are_named(tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        load_file(tmp_path / name)


def test_locate_finds_a_key_or_the_one_around_it(load):
    load("searcher: tpe\nspace:\n  opt:\n    lr: [1]")
    places = [locate("e.yaml", key) for key in ("space.opt.lr", "searcher.name", "seed")]
    assert places == ["e.yaml:6", "e.yaml:3", "e.yaml"]
