"""hpod is in no package index, so pip must never be told to look for it by its name alone."""

import re
import sys

import pytest

from hpod.model.errors import HpodError
from hpod.torch import sources
from tests.harness import ROOT

BY_NAME_ALONE = re.compile(r"""pip install (-\S+ )*['"]?hpod(?![\w-]|(\[.*?\])? @ )""")


def test_no_page_or_error_advises_installing_hpod_by_name():
    files = [
        *ROOT.glob("*.md"),
        *ROOT.glob("*/*.md"),
        *ROOT.glob("hpod/**/*.py"),
        *ROOT.glob("examples/*/*.*"),
    ]
    assert BY_NAME_ALONE.search("pip install -U 'hpod[all]'")
    assert [each for each in files if BY_NAME_ALONE.search(each.read_text(errors="replace"))] == []


def test_a_missing_package_is_named_as_pip_knows_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    with pytest.raises(HpodError, match=r"Run: pip install scikit-learn$"):
        sources.digits()
