"""Reads `name(value, key=value)`, the form in which priors are written. Nothing is evaluated."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from hpod.model.errors import InputError
from hpod.model.kinds import KINDS_BY_NAME
from hpod.spec.limits import MAX_NESTING, MAX_VALUES
from hpod.spec.values import QUOTED, brief, read_word, refuse_lookalikes, unquote

# A colon is part of a bare word (12:00:00, pkg:Class) unless a space or a bracket follows it.
_BARE = r"""[^\s,=:()\[\]{}"'](?:[^,=:()\[\]{}"']|:(?![\s\[{("']))*"""
_TOKEN = re.compile(rf"(?P<text>{QUOTED})|(?P<word>{_BARE})|(?P<sign>\S)")
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_KIND_ADVICE = {"range": "Use uniform(a, b, discrete=True), which includes b, or list the numbers."}


def parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """The name, the positional values and the keyword values."""
    return _Parser(text).call()


def parse_value(text: str) -> Any:
    """One value, written as it would be inside a prior."""
    return _Parser(text).value()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        tokens = [(str(match.lastgroup), match[0].strip()) for match in _TOKEN.finditer(text)]
        self._tokens = [("end", ""), *reversed(tokens)]

    def call(self) -> tuple[str, list[Any], dict[str, Any]]:
        name = self._tokens.pop()[1]
        self._expect("(")
        positional: list[Any] = []
        keywords: dict[str, Any] = {}
        for _ in self._items(")"):
            if self._tokens[-1][0] == "word" and self._tokens[-2][1] == "=":
                keyword = self._tokens.pop()[1]
                self._expect("=")
                self._put(keywords, keyword, self._value(0))
            elif keywords:
                self._fail("name=value")
            else:
                positional.append(self._value(0))
        if self._tokens[-1][0] != "end":
            self._fail("nothing more")
        return name, positional, keywords

    def value(self) -> Any:
        value = self._value(0)
        if self._tokens[-1][0] != "end":
            self._fail("nothing more")
        return value

    def _fail(self, expected: str) -> NoReturn:
        raise InputError(
            f"expected {expected} in {brief(self._text)}, found {self._tokens[-1][1] or 'the end'}. "
            "A prior holds only numbers, words, quoted text, lists and mappings."
        )

    def _take(self, sign: str) -> bool:
        found = self._tokens[-1] == ("sign", sign)
        if found:
            self._tokens.pop()
        return found

    def _expect(self, sign: str) -> None:
        if not self._take(sign):
            self._fail(sign)

    def _items(self, closing: str) -> Iterator[None]:
        while not self._take(closing):
            yield
            if not self._take(","):
                self._expect(closing)
                return

    def _put(self, mapping: dict[Any, Any], key: Any, value: Any) -> None:
        try:
            hash(key)
        except TypeError:
            raise InputError(f"{brief(key)} cannot be a key. Use choices([...], weights=[...]).") from None
        if key in mapping:
            raise InputError(f"{key} is given twice in {brief(self._text)}. Remove one.")
        mapping[key] = value

    def _value(self, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise InputError(f"a prior may nest {MAX_NESTING} deep. Simplify it.")
        kind, token = self._tokens[-1]
        if kind not in ("text", "word") and token not in _CLOSING:
            self._fail("a value")
        self._tokens.pop()
        if kind == "text":
            return unquote(token)
        if kind == "word" and token in KINDS_BY_NAME and self._take("("):
            return self._built(token, depth)
        if kind == "word":
            refuse_lookalikes(token)
            return float(token) if token in ("inf", "-inf") else read_word(token)
        if token != "{":
            return [self._value(depth + 1) for _ in self._items(_CLOSING[token])]
        mapping: dict[Any, Any] = {}
        for _ in self._items("}"):
            key = self._key(depth + 1)
            self._put(mapping, key, self._value(depth + 1))
        return mapping

    def _built(self, name: str, depth: int) -> Any:
        """Such as `tuple([1, 2])`, after its opening bracket."""
        arguments = [self._value(depth + 1) for _ in self._items(")")]
        expected = str if name.endswith("Path") else list
        if len(arguments) == 1 and isinstance(arguments[0], expected):
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                value = KINDS_BY_NAME[name].build(arguments[0])
                if not isinstance(value, range) or len(value) <= MAX_VALUES:
                    return value
        advice = _KIND_ADVICE.get(name, 'Write values like tuple([1, 2]) or Path("data").')
        raise InputError(f"{name} cannot be read in {brief(self._text)}. {advice}")

    def _key(self, depth: int) -> Any:
        kind, token = self._tokens[-1]
        if kind == "word" and ":" in token and self._tokens[-2][1] != ":":  # {a:1}
            key, _, rest = token.partition(":")
            self._tokens[-1:] = [("word", rest), ("sign", ":"), ("word", key.strip())]
        value = self._value(depth)
        self._expect(":")
        return value
