"""Every key of the experiment file shows in `help`, in a notebook and in an editor."""

import inspect
import pydoc
import subprocess
import sys

import pytest

import hpod
from hpod.spec.keywords import Keys
from hpod.spec.settings import FORMS
from tests.harness import ROOT


def test_every_key_is_a_typed_keyword():
    assert set(Keys.__annotations__) == set(FORMS), "give each key its type in hpod/spec/keywords.py"


def test_every_key_has_a_meaning():
    unexplained = [key for key, form in FORMS.items() if not form.meaning.endswith(".")]
    assert not unexplained, "give these a sentence as `meaning` in hpod/spec/settings.py"


@pytest.mark.parametrize("function", [hpod.run, hpod.Client.submit])
def test_help_and_the_signature_show_every_key(function):
    text = " ".join(pydoc.plain(pydoc.render_doc(function)).split())
    for key, form in FORMS.items():
        assert key in inspect.signature(function).parameters
        assert f"{key}: {form.meaning}" in text


def test_an_unknown_keyword_is_answered_with_the_nearest_key(box):
    script = "import hpod; hpod.connect().submit({'command': 'true', 'minimize': 'loss'}, max_step=3)"
    assert "max_step: unknown key. Did you mean max_steps?" in box.python("-c", script, code=1).stderr


@pytest.mark.slow
def test_a_type_checker_knows_the_keys(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import hpod\n"
        "hpod.run(print, space={'x': [1, 2]}, minimize='loss', time_budget='5m', max_steps=None)\n"
        "hpod.run(print, max_step=3)\n"
        "hpod.connect().submit('experiment.yaml', retries='two')\n"
    )
    checked = subprocess.run([sys.executable, "-m", "mypy", script], cwd=ROOT, capture_output=True, text=True)
    misspelt, mistyped = (line for line in checked.stdout.splitlines() if ": error: " in line)
    assert 'script.py:3: error: Unexpected keyword argument "max_step"' in misspelt
    assert 'script.py:4: error: Argument "retries"' in mistyped
