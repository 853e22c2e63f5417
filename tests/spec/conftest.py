import textwrap

import pytest

from hpod.model.errors import InputError
from hpod.spec.loading import load_file


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads an experiment file that has the given text from line 3 on."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("def train(config): ...\n")

    def load(text="", *sets, head="run: train.py:train\nminimize: loss\n", **keywords):
        (tmp_path / "e.yaml").write_text(head + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return load_file("e.yaml", sets, keywords)

    return load


@pytest.fixture
def refusal(load):
    def refusal(*arguments, **keywords):
        with pytest.raises(InputError) as caught:
            load(*arguments, **keywords)
        return str(caught.value)

    return refusal
