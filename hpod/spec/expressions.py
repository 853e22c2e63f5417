"""The expression language of `when`, `constraints`, `stop` and `--filter`.

Logic is three-valued. None stands for unknown, which is what comes of a missing name, a NaN, or
arithmetic and ordering on the wrong type.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from hpod.model.errors import InputError
from hpod.model.kinds import KINDS, as_json
from hpod.spec.arithmetic import calculate, is_same_but_for_rounding
from hpod.spec.limits import MAX_EXPRESSION_CHARACTERS, MAX_NESTING
from hpod.spec.values import QUOTED, WORDS, brief, is_number, refuse_lookalikes, unquote

_Term = Callable[[Mapping[str, Any]], Any]

_NAME = r"[^\W\d][\w./]*"
_KEYWORDS = ("and", "or", "not", "in")
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<word>{_NAME}) | (?P<name>`[^`]+`) | (?P<text>{QUOTED})
    | (?P<sign>\*\*|//|[<>=!]=|[-+*/%<>()\[\],]) | (?P<stray>&&|\|\||\S))""",
    re.VERBOSE,
)
_ADVICE = {
    "=": "Use == to compare.",
    **dict.fromkeys(("&", "&&"), "Use the word and."),
    **dict.fromkeys(("|", "||"), "Use the word or."),
    "!": "Use the word not.",
    "^": "Use ** for a power.",
    "is": "Use == or !=, as in x == null.",
    "(": "There are no functions to call.",
    **dict.fromkeys("\"'`", "Close the quote."),
}


@dataclass(frozen=True)
class Expression:
    text: str
    names: frozenset[str] = field(compare=False, repr=False)
    _term: _Term = field(compare=False, repr=False)

    def holds(self, values: Mapping[str, Any]) -> bool:
        """True only if it is known to be true."""
        return _truth(self._term(values)) is True

    def fails(self, values: Mapping[str, Any]) -> bool:
        """True only if it is known to be false."""
        return _truth(self._term(values)) is False

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return parse_expression, (self.text,)


def parse_expression(text: str) -> Expression:
    if not isinstance(text, str):
        raise InputError(f"expected an expression, got {brief(text)}. Write one like width >= 64.")
    if len(text) > MAX_EXPRESSION_CHARACTERS:
        raise InputError(f"an expression may have {MAX_EXPRESSION_CHARACTERS} characters. Split it up.")
    parser = _Parser(text.strip())
    term = parser.whole()
    return Expression(text.strip(), frozenset(parser.names), term)


def quote_name(name: str) -> str:
    """The name as an expression must spell it."""
    return name if re.fullmatch(_NAME, name) and name not in (*_KEYWORDS, *WORDS) else f"`{name}`"


def _null(values: Mapping[str, Any]) -> None:
    """The literal. It is told apart from other terms, since only a comparison with it can find a null."""


def _comparable(value: Any) -> Any:
    """A path as text and a duration in seconds, which is how an expression writes them."""
    return as_json(value) if type(value) in KINDS else value


def _unknown(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _truth(value: Any) -> bool | None:
    return bool(value) if isinstance(value, (int, float)) and not _unknown(value) else None


def _negate(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _combine(truths: Sequence[bool | None], decisive: bool) -> bool | None:
    """`or` when True is decisive, `and` when False is."""
    return decisive if decisive in truths else None if None in truths else not decisive


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        return len(left) == len(right) and all(map(_same, left, right))
    if is_number(left) and is_number(right):
        return bool(left == right) or is_same_but_for_rounding(left, right)
    return isinstance(left, bool) == isinstance(right, bool) and (left == right) is True


def _equal(left: Any, right: Any) -> bool | None:
    if _unknown(left) or _unknown(right):
        return None
    return _same(left, right)


def _member(item: Any, group: Any) -> bool | None:
    if isinstance(group, str):
        return item in group if isinstance(item, str) else None
    if not isinstance(group, (list, tuple)):
        return None
    if item is None and None in group:
        return True
    return None if _unknown(item) else any(_equal(item, each) for each in group)


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], bool | None]:
    def order(left: Any, right: Any) -> bool | None:
        numbers = is_number(left) and is_number(right) and not _unknown(left) and not _unknown(right)
        if numbers and is_same_but_for_rounding(left, right):
            right = left
        texts = isinstance(left, str) and isinstance(right, str)
        return bool(compare(left, right)) if numbers or texts else None

    return order


_COMPARISONS: dict[str, Callable[[Any, Any], bool | None]] = {
    "==": _equal,
    "!=": lambda left, right: _negate(_equal(left, right)),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": _member,
    "not in": lambda item, group: _negate(_member(item, group)),
}


def _comparison(sign: str, left: _Term, right: _Term) -> _Term:
    if sign in ("==", "!=") and _null in (left, right):
        return lambda values: (left(values) is right(values)) == (sign == "==")
    compare = _COMPARISONS[sign]
    return lambda values: compare(left(values), right(values))


def _joined(terms: Sequence[_Term], decisive: bool) -> _Term:
    if len(terms) == 1:
        return terms[0]
    return lambda values: _combine([_truth(term(values)) for term in terms], decisive)


class _Parser:
    """Recursive descent with Python's precedence. Chains are loops, so only nesting uses the stack."""

    def __init__(self, text: str) -> None:
        self.names: set[str] = set()
        self._text = text
        tokens = [(str(match.lastgroup), match[0].lstrip()) for match in _TOKEN.finditer(text)]
        self._tokens = [("end", ""), *reversed(tokens)]
        self._depth = 0

    def whole(self) -> _Term:
        term = self._either()
        if self._tokens[-1][0] != "end":
            self._fail("an operator")
        return term

    def _fail(self, expected: str) -> NoReturn:
        token = self._tokens[-1][1]
        refuse_lookalikes(token[:1])
        advice = _ADVICE.get(token, 'Write it like lr < 0.1 and name == "sgd"; backticks quote odd names.')
        raise InputError(f"expected {expected} in {brief(self._text)}, found {token or 'the end'}. {advice}")

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop()[1] if self._tokens[-1][1] in wanted else None

    def _nested(self, parse: Callable[[], _Term]) -> _Term:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise InputError(f"an expression may nest {MAX_NESTING} deep. Simplify it.")
        term = parse()
        self._depth -= 1
        return term

    def _either(self) -> _Term:
        terms = [self._both()]
        while self._take("or"):
            terms.append(self._both())
        return _joined(terms, True)

    def _both(self) -> _Term:
        terms = [self._negation()]
        while self._take("and"):
            terms.append(self._negation())
        return _joined(terms, False)

    def _negation(self) -> _Term:
        if not self._take("not"):
            return self._comparisons()
        term = self._nested(self._negation)
        return lambda values: _negate(_truth(term(values)))

    def _comparisons(self) -> _Term:
        left, links = self._sum(), []
        while sign := self._take(*_COMPARISONS, "not"):
            if sign == "not":
                sign = "not in" if self._take("in") else self._fail("in")
            right = self._sum()
            links.append(_comparison(sign, left, right))
            left = right
        return _joined(links or [left], False)

    def _sum(self) -> _Term:
        return self._chain(lambda: self._chain(self._signed, "*", "/", "//", "%"), "+", "-")

    def _chain(self, operand: Callable[[], _Term], *signs: str) -> _Term:
        first, rest = operand(), []
        while sign := self._take(*signs):
            rest.append((sign, operand()))

        def work_out(values: Mapping[str, Any]) -> Any:
            result = first(values)
            for sign, term in rest:
                result = calculate(sign, result, term(values))
            return result

        return work_out if rest else first

    def _signed(self) -> _Term:
        if sign := self._take("-", "+"):
            term = self._nested(self._signed)
            return lambda values: calculate(sign, 0, term(values))
        base = self._atom()
        if not self._take("**"):
            return base
        exponent = self._nested(self._signed)
        return lambda values: calculate("**", base(values), exponent(values))

    def _atom(self) -> _Term:
        if opening := self._take("(", "["):
            return self._brackets(")" if opening == "(" else "]")
        kind, token = self._tokens[-1]
        if kind not in ("number", "word", "name", "text") or token in _KEYWORDS:
            self._fail("a name or a value")
        self._tokens.pop()
        constant: Any
        if kind == "number":
            digits = token.replace("_", "")
            constant = int(digits) if digits.isdigit() and len(digits) < 400 else float(digits)
        elif kind == "text":
            constant = unquote(token)
        elif token in WORDS:
            constant = WORDS[token]
        else:
            name = token.strip("`")
            self.names.add(name)
            return lambda values: _comparable(values.get(name))
        return _null if constant is None else lambda values: constant

    def _brackets(self, closing: str) -> _Term:
        items: list[_Term] = []
        comma = True
        while not self._take(closing):
            if not comma:
                self._fail(closing)
            items.append(self._nested(self._either))
            comma = bool(self._take(","))
        if closing == ")" and len(items) == 1 and not comma:
            return items[0]
        # An unknown item becomes NaN, which equals nothing; as None it would pass for the literal null.
        return lambda values: [
            math.nan if (value := item(values)) is None and item is not _null else value for item in items
        ]
