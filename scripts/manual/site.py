"""Hooks of MkDocs, which let pages link to the rest of the repository as they do when read as files."""

import logging
import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).parents[2]
#: Pages that live outside docs/, by their place in the site.
_BORROWED = {"index.md": "README.md", "contributing.md": "CONTRIBUTING.md", "workers.md": "workers/README.md"}
_CODE_OR_LINK = re.compile(
    r"^```.*?^```|\[(?P<text>[^\[\]]*)\]\((?!\w+:)(?P<path>[^)#\s]+)(?P<anchor>#[^)\s]*)?\)",
    re.MULTILINE | re.DOTALL,
)
_log = logging.getLogger("mkdocs.hpod")


def on_files(files: Files, config: Any) -> Files:
    for place, source in _BORROWED.items():
        files.append(File.generated(config, place, abs_src_path=str(_ROOT / source)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """A link to a page leads to its place in the site. One to an example or to code names its path."""
    here = page.file.src_uri
    source = _BORROWED.get(here, f"docs/{here}")
    places = {origin: place for place, origin in _BORROWED.items()}

    def rewrite(link: re.Match[str]) -> str:
        if link["path"] is None:
            return link[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link["path"]))
        if target in places or target.startswith("docs/"):
            place = places.get(target, target.removeprefix("docs/"))
            path = posixpath.relpath(place, posixpath.dirname(here) or ".")
            return f"[{link['text']}]({path}{link['anchor'] or ''})"
        if not (_ROOT / target).exists():
            _log.warning("%s links to %s, which is not in the repository.", source, target)
        return f"`{target}`" if link["text"].strip("`/") == target else f"{link['text']} (`{target}`)"

    return _CODE_OR_LINK.sub(rewrite, markdown)
