"""Settings that hold for a whole process, read from this one however they were made."""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hpod.runtime import adapters, script_steps
from hpod.runtime.script_steps import Later, Reference

#: What it sets, and the call that does so.
Setting = tuple[str, partial[Any]]

# The module, its getter and setter, and the value that needs no setting.
_SWITCHES = (
    ("sys", "getrecursionlimit", "setrecursionlimit", "1000"),
    ("torch", "get_default_dtype", "set_default_dtype", "torch.float32"),
    ("torch", "get_float32_matmul_precision", "set_float32_matmul_precision", "highest"),
    ("torch", "get_deterministic_debug_mode", "set_deterministic_debug_mode", "0"),
    ("torch", "is_anomaly_enabled", "set_anomaly_enabled", "False"),
)
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


def of_libraries() -> Iterator[Setting]:
    for name, getter, setter, default in _SWITCHES:
        try:
            value = getattr(sys.modules[name], getter)()
        except (KeyError, AttributeError, RuntimeError):
            continue
        if str(value) != default:
            yield _call(name, setter, value)
    if (numpy := sys.modules.get("numpy")) and numpy.geterr() != _NUMPY_ERRORS:
        yield _call("numpy", "seterr", **numpy.geterr())
    if (decimal := sys.modules.get("decimal")) and _terms(decimal.getcontext()) != _terms(decimal.Context()):
        yield _call("decimal", "setcontext", decimal.getcontext())
    if processes := sys.modules.get("multiprocessing"):
        method = processes.get_start_method(allow_none=True)
        if method not in (None, processes.get_all_start_methods()[0]):
            yield _call("multiprocessing", "set_start_method", method, force=True)


def covers(setter: str) -> bool:
    """Whether `of_libraries` sees what a call of it did."""
    return setter in {f"{module}.{name}" for module, _, name, _ in _SWITCHES}


def _terms(context: Any) -> tuple[Any, ...]:
    return context.prec, context.rounding, dict(context.traps)


def _call(module: str, function: str, *arguments: Any, **keywords: Any) -> Setting:
    return f"{module}.{function}", partial(
        script_steps.call, Reference(module, (function,)), arguments, keywords
    )


def after_imports(is_own: Callable[[str], bool]) -> Iterator[Setting]:
    """Libraries add loggers and warning filters of their own as they are imported."""
    filters = [
        (action, _pattern(message), kind.__module__, kind.__qualname__, _pattern(module), line)
        for action, message, kind, module, line in warnings.filters
        if isinstance(kind, type)
    ]
    yield "warning filters", partial(script_steps.filter_warnings, filters)
    for logger in (logging.root, *list(logging.root.manager.loggerDict.values())):
        if type(logger) in (logging.Logger, logging.RootLogger):
            assert isinstance(logger, logging.Logger)
            yield from _logger(logger, is_own)
    for kind, adapter in adapters._registered.items():
        register = partial(adapters.register_state_adapter, kind, adapter.save, adapter.load, override=True)
        yield f"state adapter for {kind.__name__}", register


def _pattern(given: Any) -> str:
    return "" if given is None else f"{given}$" if isinstance(given, str) else str(given.pattern)


def _logger(logger: logging.Logger, is_own: Callable[[str], bool]) -> Iterator[Setting]:
    is_root = logger is logging.root
    top = logger.name.partition(".")[0]
    attributes: dict[str, Any] = {}
    if logger.level != (logging.WARNING if is_root else logging.NOTSET):
        attributes["level"] = logger.level
    if logger.disabled:
        attributes["disabled"] = True
    if is_root or top not in sys.modules or is_own(top) or is_own(logger.name):
        if handlers := [each for handler in logger.handlers for each in _handler(handler, is_own)]:
            attributes["handlers"] = handlers
        if not logger.propagate:
            attributes["propagate"] = False
        if logger.filters:
            attributes["filters"] = logger.filters
    elif top in ("hpod", "pymongo"):
        return
    if attributes or (is_root and logging.root.manager.disable):
        loggers = {"" if is_root else logger.name: attributes}
        yield (
            f"logger {logger.name}",
            partial(script_steps.configure_loggers, logging.root.manager.disable, loggers),
        )


def _handler(handler: logging.Handler, is_own: Callable[[str], bool]) -> Iterator[Later]:
    basics = {"level": handler.level, "formatter": handler.formatter, "filters": handler.filters}
    stream = getattr(handler, "stream", None)
    standard = "stdout" if stream is sys.stdout else "stderr" if stream is sys.stderr else None
    if isinstance(handler, logging.FileHandler):
        yield Later(script_steps.file_handler, handler.baseFilename, handler.encoding, basics)
    elif is_own(type(handler).__module__) and (standard or stream is None):
        state = {name: value for name, value in vars(handler).items() if name not in ("lock", "stream")}
        yield Later(script_steps.handler, type(handler), state, standard)
    elif standard or not isinstance(handler, (logging.StreamHandler, logging.NullHandler)):
        # One that draws on a terminal or talks to a server is replaced by the trial's log.
        yield Later(script_steps.handler, logging.StreamHandler, basics, standard or "stderr")
