"""The generated pages of the manual."""

from pathlib import Path

from scripts.manual import commands, keys, python

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {"commands.md": commands.blocks, "keys.md": keys.blocks, "python.md": python.blocks}
_NOTICE = "<!-- Written by scripts/reference from the code. Change the code, and run that again. -->"


def generate(name: str) -> str:
    return "\n\n".join(filter(None, [_NOTICE, *PAGES[name]()])) + "\n"
