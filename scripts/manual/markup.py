"""Markdown that reads well both as a file and on the site."""

import re
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 110


def paragraph(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def paragraphs(text: str) -> str:
    return "\n\n".join(paragraph(each) for each in text.split("\n\n"))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(paragraph(each, "- ", "  ") for each in items)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]]) if lines[1:] else ""


def code(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def options_as_code(text: str) -> str:
    """Help texts are written for a terminal, where an option needs no backticks."""
    return re.sub(r"`[^`]*`|(?<![\w=-])--[a-z][\w=:-]*", lambda found: f"`{found[0].strip('`')}`", text)
