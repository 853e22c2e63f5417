"""The expression language of `when`, `constraints`, `stop` and `--filter`.

Logic is three-valued. None stands for unknown, which is what comes of a missing name, a NaN, or
arithmetic and ordering on the wrong type.
"""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from hpod.model.errors import InputError
from hpod.spec.arithmetic import CALCULATIONS, NUMBERS, is_same_but_for_rounding
from hpod.spec.limits import MAX_EXPRESSION_CHARACTERS, MAX_NESTING
from hpod.spec.terms import Constant, Name, Step, Term, call, chain
from hpod.spec.values import QUOTED, WORDS, brief, is_number, refuse_lookalikes, unquote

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
    _term: Term = field(compare=False, repr=False)

    def holds(self, values: Mapping[str, Any]) -> bool:
        """True only if it is known to be true."""
        return _truth(self._term.of_row(values)) is True

    def fails(self, values: Mapping[str, Any]) -> bool:
        """True only if it is known to be false."""
        return _truth(self._term.of_row(values)) is False

    def where(self, columns: Mapping[str, Sequence[Any]], size: int) -> list[int]:
        """The rows for which it holds, of a table that has a column for each of its names."""
        values = self._term.of_columns(columns, size)
        return [row for row, each in enumerate(values) if each is True or (each and _truth(each))]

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


# The literal. It is told apart from other terms, since only a comparison with it can find a null.
_NULL = Constant(None)
# The first lines of the functions below are short cuts for these, which fill most of a large table.
_GIVEN_NUMBERS = frozenset({int, float})
_GIVEN = _GIVEN_NUMBERS | {str}


def _unknown(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _truth(value: Any) -> bool | None:
    if type(value) is bool:
        return value
    return bool(value) if isinstance(value, (int, float)) and not _unknown(value) else None


def _not(value: Any) -> bool | None:
    return None if (truth := _truth(value)) is None else not truth


def _connective(decisive: bool) -> Callable[[Any, Any], bool | None]:
    """`or` when True is decisive, `and` when False is."""

    def connect(left: Any, right: Any) -> bool | None:
        if type(left) is bool and type(right) is bool:
            return decisive if left is decisive else right
        truths = _truth(left), _truth(right)
        return decisive if decisive in truths else None if None in truths else not decisive

    return connect


_OR = _connective(True)
_AND = _connective(False)


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        return len(left) == len(right) and all(map(_same, left, right))
    if is_number(left) and is_number(right):
        return bool(left == right) or is_same_but_for_rounding(left, right)
    return isinstance(left, bool) == isinstance(right, bool) and (left == right) is True


def _equal(left: Any, right: Any) -> bool | None:
    if type(left) in _GIVEN and type(right) in _GIVEN and left == left and right == right:
        return left == right  # type: ignore[no-any-return]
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


def _member_of(group: list[Any]) -> Callable[[Any, Any], bool | None]:
    """For a list of numbers and words, which may be long."""
    members = set(group)

    def member(item: Any, group: Any) -> bool | None:
        return item in members if type(item) in _GIVEN and item == item else _member(item, group)

    return member


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool | None]:
    def order(left: Any, right: Any) -> bool | None:
        if type(left) in _GIVEN_NUMBERS and type(right) in _GIVEN_NUMBERS and left == left and right == right:
            return compare(left, right)
        if (type(left) in NUMBERS and type(right) in NUMBERS) or (is_number(left) and is_number(right)):
            if left != left or right != right:
                return None
            return bool(compare(left, left if is_same_but_for_rounding(left, right) else right))
        return compare(left, right) if isinstance(left, str) and isinstance(right, str) else None

    return order


_COMPARISONS: dict[str, Callable[[Any, Any], bool | None]] = {
    "==": _equal,
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": _member,
}
_OPPOSITES = {"!=": "==", "not in": "in"}


def _comparison(sign: str, left: Term, right: Term) -> Term:
    if sign in _OPPOSITES:
        return call(_not, _comparison(_OPPOSITES[sign], left, right))
    if sign == "==" and (left is _NULL or right is _NULL):
        return call(operator.is_, left, right)
    group = right.value if isinstance(right, Constant) else None
    if sign == "in" and isinstance(group, list) and _GIVEN.issuperset(map(type, group)):
        return call(_member_of(group), left, right)
    return call(_COMPARISONS[sign], left, right)


def _joined(terms: Sequence[Term], connect: Callable[[Any, Any], bool | None]) -> Term:
    return chain(terms[0], [(connect, each) for each in terms[1:]])


def _listed(nulls: Sequence[bool], *items: Any) -> list[Any]:
    """An unknown item becomes NaN, which equals nothing; as None it would pass for the literal null."""
    return [math.nan if item is None and not null else item for item, null in zip(items, nulls, strict=True)]


class _Parser:
    """Recursive descent with Python's precedence. Chains are loops, so only nesting uses the stack."""

    def __init__(self, text: str) -> None:
        self.names: set[str] = set()
        self._text = text
        tokens = [(str(match.lastgroup), match[0].lstrip()) for match in _TOKEN.finditer(text)]
        self._tokens = [("end", ""), *reversed(tokens)]
        self._depth = 0

    def whole(self) -> Term:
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

    def _nested(self, parse: Callable[[], Term]) -> Term:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise InputError(f"an expression may nest {MAX_NESTING} deep. Simplify it.")
        term = parse()
        self._depth -= 1
        return term

    def _either(self) -> Term:
        terms = [self._both()]
        while self._take("or"):
            terms.append(self._both())
        return _joined(terms, _OR)

    def _both(self) -> Term:
        terms = [self._negation()]
        while self._take("and"):
            terms.append(self._negation())
        return _joined(terms, _AND)

    def _negation(self) -> Term:
        if not self._take("not"):
            return self._comparisons()
        return call(_not, self._nested(self._negation))

    def _comparisons(self) -> Term:
        left = self._sum()
        links = []
        while sign := self._take(*_COMPARISONS, "!=", "not"):
            if sign == "not":
                sign = "not in" if self._take("in") else self._fail("in")
            right = self._sum()
            links.append(_comparison(sign, left, right))
            left = right
        return _joined(links or [left], _AND)

    def _sum(self) -> Term:
        return self._chain(lambda: self._chain(self._signed, "*", "/", "//", "%"), "+", "-")

    def _chain(self, operand: Callable[[], Term], *signs: str) -> Term:
        first = operand()
        steps: list[Step] = []
        while sign := self._take(*signs):
            steps.append((CALCULATIONS[sign], operand()))
        return chain(first, steps)

    def _signed(self) -> Term:
        if sign := self._take("-", "+"):
            return call(CALCULATIONS[sign], Constant(0), self._nested(self._signed))
        base = self._atom()
        return call(CALCULATIONS["**"], base, self._nested(self._signed)) if self._take("**") else base

    def _atom(self) -> Term:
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
            return Name(name)
        return _NULL if constant is None else Constant(constant)

    def _brackets(self, closing: str) -> Term:
        items: list[Term] = []
        comma = True
        while not self._take(closing):
            if not comma:
                self._fail(closing)
            items.append(self._nested(self._either))
            comma = bool(self._take(","))
        if closing == ")" and len(items) == 1 and not comma:
            return items[0]
        return call(functools.partial(_listed, [each is _NULL for each in items]), *items)
