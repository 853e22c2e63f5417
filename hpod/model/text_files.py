"""The text of a file that a user has written."""

from __future__ import annotations

from pathlib import Path

from hpod.model.errors import InputError


def read_text(path: Path) -> str:
    """The caller puts the file's name in front of the error."""
    data = path.read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(error.object.count(b"\n", 0, error.start)) from None
    if "\0" in text:  # valid UTF-8, but no text holds it
        raise _not_text(text.count("\n", 0, text.index("\0")))
    return text


def _not_text(lines_above: int) -> InputError:
    return InputError(f"line {lines_above + 1} is not UTF-8 text. Save the file as UTF-8.")
