"""The manual builds as a site, in which every link and anchor leads somewhere."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT

pytestmark = pytest.mark.slow


def build(site, *options):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site, *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_it_builds_strictly_and_fetches_nothing(tmp_path):
    built = build(tmp_path)
    assert built.returncode == 0, built.stderr
    for page in tmp_path.rglob("*.html"):
        assert not re.findall(r'<(?:script|link|img)\b[^>]*="(?:https?:)?//[^"]*', page.read_text()), page
    for sheet in tmp_path.rglob("*.css"):
        assert not re.findall(r"""(?:url\(|@import )["']?(?:https?:)?//""", sheet.read_text()), sheet
    assert "<code>examples/http_searcher</code>" in (tmp_path / "extending.html").read_text()
    assert 'href="design.html"' in (tmp_path / "contributing.html").read_text()


def test_links_that_lead_nowhere_and_a_page_outside_the_navigation_fail_the_build(tmp_path):
    docs = shutil.copytree(ROOT / "docs", tmp_path / "docs")
    with open(docs / "limits.md", "a") as page:
        page.write("\n[a](design.md#no-anchor) [b](no-page.md) [c](../examples/no_example)\n")
    (docs / "forgotten.md").write_text("# Forgotten\n")
    settings = tmp_path / "mkdocs.yml"
    settings.write_text(f"INHERIT: {ROOT}/mkdocs.yml\nhooks: [{ROOT}/scripts/manual/site.py]\n")
    built = build(tmp_path / "site", "--config-file", settings)
    warnings = "".join(re.findall(r"^WARNING.*(?:\n .*)*", built.stderr, re.MULTILINE))
    assert built.returncode != 0
    for fault in ("#no-anchor", "no-page.md", "examples/no_example", "forgotten.md"):
        assert fault in warnings, built.stderr
