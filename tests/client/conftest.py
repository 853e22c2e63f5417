import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with a valid experiment, and a function that adds files to it."""
    folder = tmp_path / "project"
    monkeypatch.setenv("HPOD_HOME", str(tmp_path / "home"))

    def write(name, text=""):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    write.folder = folder
    write.file = write("experiment.yaml", "run: train.py:train\nminimize: loss\nspace: {x: [1, 2]}\n")
    write("train.py", "def train(config):\n    return config['x']\n")
    return write
