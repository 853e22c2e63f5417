"""Reads YAML and JSON into plain data, noting the line of every key.

Values are built here from the YAML parser's events, so no tag can construct an object.
"""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from hpod.model.errors import InputError
from hpod.model.units import format_size
from hpod.spec import typing_slips
from hpod.spec.limits import MAX_EXPANDED_CHARACTERS, MAX_FILE_BYTES, MAX_NESTING, MAX_VALUES
from hpod.spec.places import Places
from hpod.spec.values import CURLY_QUOTES, QUOTED, read_word, refuse_lookalikes

# YAML would cut `uniform(0, 1)` or `choices({a: 1})` at its punctuation. Inside such a call these
# characters are swapped for Unicode non-characters while the parser reads, and then swapped back.
_PUNCTUATION = ",[]{}:#"
_STAND_INS = "".join(map(chr, range(0xFDD0, 0xFDD7)))
_HIDE = str.maketrans(_PUNCTUATION, _STAND_INS)
_SHOW = str.maketrans(_STAND_INS, _PUNCTUATION)
_CALL = re.compile(r"(?:^|[:-] +|[\[,] *)[A-Za-z_][\w.]* ?\(")
_BRACKET = re.compile(rf"{QUOTED}|[()\"']")
_INSIDE_VALUE = re.compile(r"config\.|space\..*\[|initial(\[\d+\])?\.")
_UNDER_VALUES = re.compile(r"(space|config|initial|parameters)[.\[]")  # the last is a W&B sweep's
_UNDER_PRIORS = re.compile(r"(space|parameters)\.[^\[]*")
_NO_SPACE_AFTER_COLON = re.compile(r"\s*[\w.]+:[^\s:]+")
_COLON = re.compile(r"\s*:")
_TAG = "tag:yaml.org,2002:"
_TAGS: dict[str, Callable[[str], Any]] = {f"{_TAG}str": str, f"{_TAG}int": int, f"{_TAG}float": float}
_UNTAGGED = (None, *(_TAG + name for name in ("map", "seq", "bool", "null")))


class DocumentError(InputError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line = line
        self.problem = problem


def read_document(
    path: Path, verbatim: Collection[str] = (), read_bare: Callable[[str], Any] = read_word
) -> tuple[Any, Places]:
    """The data in a file. Under the top-level keys in `verbatim`, numbers stay the text they were."""
    builder = _Builder(verbatim, read_bare)
    try:
        text = _read_text(path)
        value = builder.json(text) if path.suffix.lower() == ".json" else builder.yaml(text, "")
    except DocumentError as error:
        raise InputError(f"{path}:{error.line}: {error.problem}") from None
    return value, Places(str(path), builder.lines)


def read_value(
    text: str, key: str, verbatim: Collection[str] = (), read_bare: Callable[[str], Any] = read_word
) -> Any:
    """One YAML value, as if it stood under the dotted `key`."""
    return _Builder(verbatim, read_bare).yaml(text, key)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: is larger than {format_size(MAX_FILE_BYTES)}. Keep data in its own file.")
    try:
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DocumentError(line, "the text is not UTF-8 or UTF-16. Save the file as UTF-8.") from None


def _hide_calls(line: str) -> str:
    pieces = []
    done = 0
    while call := _CALL.search(line, done):
        depth = 0
        for bracket in _BRACKET.finditer(line, call.end() - 1):
            depth += {"(": 1, ")": -1}.get(bracket[0], 0)
            if depth == 0 or bracket[0] in "\"'":
                break
        if depth:
            break
        pieces += [line[done : call.end()], line[call.end() : bracket.end()].translate(_HIDE)]
        done = bracket.end()
    return "".join(pieces) + line[done:]


def _syntax_error(text: str, line: int, problem: str, advice: str) -> DocumentError:
    source = "".join(text.split("\n")[line - 1 : line])
    try:
        refuse_lookalikes(source.partition(" #")[0])
    except InputError as error:
        return DocumentError(line, str(error))
    return DocumentError(line, f"{problem}. {advice}")


class _Builder:
    def __init__(self, verbatim: Collection[str], read_bare: Callable[[str], Any]) -> None:
        self.lines: dict[str, int] = {}
        self._verbatim = verbatim
        self._read_bare = read_bare
        self._events: Iterator[Any] = iter(())
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, and what it adds to the counts
        self._values = self._characters = 0
        self._text = ""

    def json(self, text: str) -> Any:
        if not text.strip():
            return None
        # JSON is also YAML, whose parser finds the lines, the duplicate keys and the excesses.
        try:
            self._build(text.replace("\t", " "), "")
        except YAMLError:
            self.lines.clear()
        except DocumentError:
            self._load_json(text)
            raise
        return self._load_json(text)

    def _load_json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            advice = "JSON has double quotes, no comments and no trailing commas."
            raise _syntax_error(text, error.lineno, f"not valid JSON: {error.msg}", advice) from None
        except RecursionError:
            raise DocumentError(1, f"values may nest {MAX_NESTING} deep. Flatten them.") from None
        except ValueError:
            raise DocumentError(1, "a number has too many digits. Put it in quotes.") from None

    def yaml(self, text: str, key: str) -> Any:
        try:
            return self._build("\n".join(map(_hide_calls, text.split("\n"))), key)
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise DocumentError(line, "there is a control character. Save the file as plain text.") from None
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            unclosed = error.context_mark and re.search("flow|quoted|simple key", error.context or "")
            line = (error.context_mark if unclosed else mark).line + 1
            advice = "Check the indentation and brackets, and quote a value that holds any of : [ ] { } ,"
            if any(map(_NO_SPACE_AFTER_COLON.match, text.split("\n")[max(line - 2, 0) : line])):
                advice = "Put a space after the colon that ends a key, on this line or the one above."
            if "\t" in "".join(text.split("\n")[mark.line : mark.line + 1]):
                line = mark.line + 1
                advice = "YAML allows no tab here: use spaces."
            problem = f"not valid YAML: {error.problem or error.context}".translate(_SHOW)
            raise _syntax_error(text, line, problem, advice) from None

    def _build(self, text: str, key: str) -> Any:
        self._text = text
        self._events = iter(YAML(typ="safe", pure=True).parse(text))
        found = None
        try:
            for event in self._events:
                if isinstance(event, events.NodeEvent):
                    value = self._node(event, key, 0)
                    if found is not None and value is not None:
                        self._fail(event, "", "a second document starts here. Remove the --- above it.")
                    found = found if value is None else value
        except (AssertionError, OverflowError, UnicodeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            # The parser fails in these ways on a %YAML version or an escape that is out of range.
            raise DocumentError(1, f"not valid YAML: {error}.") from None
        return found

    def _fail(self, event: Any, key: str, problem: str) -> NoReturn:
        raise DocumentError(event.start_mark.line + 1, f"{key}: {problem}" if key else problem)

    def _count(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED_CHARACTERS:
            self._fail(
                event,
                "",
                f"with its aliases expanded the file holds more than {MAX_VALUES} values or "
                f"{format_size(MAX_EXPANDED_CHARACTERS)} of text. Keep data in its own file.",
            )

    def _node(self, event: Any, key: str, depth: int) -> Any:
        if depth > MAX_NESTING:
            self._fail(event, "", f"values may nest {MAX_NESTING} deep. Flatten them.")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                self._fail(event, key, f"*{event.anchor} names no anchor above it. If it is text, quote it.")
            value, values, characters = self._anchors[event.anchor]
            self._count(event, values, characters)
            if depth + _depth(value) > MAX_NESTING:
                self._fail(event, "", f"values may nest {MAX_NESTING} deep. Flatten them.")
            return copy.deepcopy(value)
        values = self._values
        characters = self._characters
        self._count(event, 1, 0)
        if isinstance(event, events.ScalarEvent):
            value = self._scalar(event, key, re.split(r"[.\[]", key)[0] in self._verbatim)
        elif event.tag not in _UNTAGGED:
            self._refuse_tag(event, key)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._sequence(event, key, depth)
        else:
            value = self._mapping(key, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._characters - characters
        return value

    def _sequence(self, start: Any, key: str, depth: int) -> list[Any]:
        values: list[Any] = []
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            place = f"{key}[{len(values)}]"
            self.lines[place] = event.start_mark.line + 1
            values.append(self._node(event, place, depth + 1))
        if start.flow_style:
            self._check_commas(start, key, self._text[start.start_mark.index : event.end_mark.index])
        return values

    def _check_commas(self, event: Any, key: str, written: str) -> None:
        if _UNDER_VALUES.match(key):
            try:
                typing_slips.check_commas(written, is_prior=bool(_UNDER_PRIORS.fullmatch(key)))
            except InputError as error:
                self._fail(event, key, str(error))

    def _refuse_tag(self, event: Any, key: str) -> NoReturn:
        tag = str(event.tag).replace(_TAG, "!!")
        self._fail(event, key, f"the tag {tag} is not supported here. Write a plain value.")

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any, key: str, verbatim: bool) -> Any:
        text = event.value.translate(_SHOW)
        self._count(event, 0, len(text))
        if event.tag in _TAGS:
            try:
                return _TAGS[event.tag](text)
            except ValueError:
                self._refuse_tag(event, key)
        if event.tag not in _UNTAGGED:
            self._refuse_tag(event, key)
        if event.style:
            return text
        try:
            dash_in_number = re.match(r"([\d.]+[eE])?[\u2212\u2013][\d.]", text)
            quote = text[:1] if text[:1] in CURLY_QUOTES else ""
            edges = dash_in_number[0] if dash_in_number else quote
            refuse_lookalikes(edges + "".join(re.findall("[\u00a0\u202f\u200b\ufeff]", text)))
        except InputError as error:
            self._fail(event, key, str(error))
        if _CALL.match(text):
            self._check_commas(event, key, text)
        value = self._read_bare(text)
        return text if verbatim and value is not None else value

    def _name(self, event: Any, parent: str) -> Any:
        """A key is text or a whole number, except inside a choice or a constant, where it is any value."""
        name = self._scalar(event, parent, False)
        if isinstance(name, str):
            return str(name)
        return name if type(name) is int or _INSIDE_VALUE.match(parent) else event.value

    def _mapping(self, parent: str, depth: int) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        lines: dict[Any, int] = {}
        for event in self._until_end():
            if not isinstance(event, events.ScalarEvent):
                self._fail(event, parent, "a key must be a word. If this value is text, quote it.")
            name = self._name(event, parent)
            key = f"{parent}.{name}" if parent else str(name)
            if name == "<<" and not event.style:
                value = self._node(next(self._events), parent, depth + 1)
                for each in value if isinstance(value, list) else [value]:
                    if not isinstance(each, dict):
                        self._fail(event, parent, "<< merges mappings. Give it an alias of one.")
                    merged = each | merged
                continue
            if name in mapping:
                self._fail(event, key, f"is a duplicate of the key on line {lines[name]}. Remove one.")
            lines[name] = self.lines[key] = event.start_mark.line + 1
            mapping[name] = self._node(next(self._events), key, depth + 1)
            is_alone = not _COLON.match(self._text, event.end_mark.index)  # as in {a:1}
            if is_alone and mapping[name] is None and ":" in event.value and not event.style:
                self._fail(event, parent, f"{name} is read as one word. Put a space after the colon.")
        return merged | mapping


def _depth(value: Any) -> int:
    if not isinstance(value, (dict, list)):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
