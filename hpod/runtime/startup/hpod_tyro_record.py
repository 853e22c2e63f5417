"""tyro has a parser of its own, so its booleans are described here as argparse's would be."""

from __future__ import annotations

import contextlib
import functools
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every Python that the program runs
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any


def attach(tyro: Any, write: Callable[[dict[str, Any]], None]) -> None:
    cli = getattr(tyro, "cli", None)
    if cli is None:
        return

    @functools.wraps(cli)
    def recording(*arguments: Any, **keywords: Any) -> Any:
        result = cli(*arguments, **keywords)
        # Given a function, tyro has run it, and the result says nothing about the arguments.
        if arguments and type(result) is arguments[0] and keywords.get("args") is None:
            with contextlib.suppress(Exception):
                context = {
                    "argv": sys.argv,
                    "arguments": sys.argv[1:],
                    "is_strict": True,
                    "by_library": False,
                }
                write({**context, "left_over": [], "uses": [], "actions": list(_switches(result, ""))})
        return result

    tyro.cli = recording


def _switches(options: Any, prefix: str) -> Iterator[dict[str, Any]]:
    """Only a value that is still its default: `__post_init__` may have set any other."""
    for name, field in getattr(options, "__dataclass_fields__", {}).items():
        value = getattr(options, name, None)
        yield from _switches(value, f"{prefix}{name}.")
        if isinstance(value, bool) and value is field.default:
            yield {
                "options": [f"--{prefix}{name}".replace("_", "-"), f"--{prefix}no-{name}".replace("_", "-")],
                "dest": prefix + name,
                "kind": "BooleanOptionalAction",
                "nargs": 0,
                "converter": "str",
                "const": None,
                "default": value,
                "has_value": True,
                "value": value,
            }
