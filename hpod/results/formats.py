"""Tables as files and data frames."""

from __future__ import annotations

import contextlib
import csv
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from hpod.model.errors import InputError, import_extra
from hpod.model.kinds import KINDS, as_json

_SUFFIXES = (".csv", ".json", ".jsonl", ".parquet", ".pkl", ".pickle")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def cell(value: Any) -> Any:
    """A value for a CSV file. Text that a spreadsheet would run as a formula gets a quote in front."""
    value = as_json(value)
    if isinstance(value, (list, dict)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def strict(value: Any) -> Any:
    """With null for the numbers that JSON lacks."""
    if kind := KINDS.get(type(value)):
        value = kind.shown(value)
    if isinstance(value, Mapping):
        return {str(name): strict(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def open_text(path: Path, mode: str) -> IO[str]:
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` when it is whole."""
    draft = path.with_name(f".{os.getpid()}.{path.suffix[1:]}.part")
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def frame(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> Any:
    pandas = import_extra("pandas", "pandas", "A data frame")
    return pandas.DataFrame([[row.get(name) for name in columns] for row in rows], columns=list(columns))


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: the ending chooses the format. Use one of {', '.join(_SUFFIXES)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")


def write_table(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    check_destination(path)
    suffix = path.suffix.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        if suffix == ".parquet":
            _write_parquet(draft, list(rows), columns)
        elif suffix in (".pkl", ".pickle"):
            frame(rows, columns).to_pickle(draft)
        else:
            with open_text(draft, "w") as file:
                _write_text(file, suffix, rows, columns)


def _write_text(
    file: IO[str], suffix: str, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]
) -> None:
    if suffix == ".csv":
        writer = csv.writer(file)
        writer.writerow(map(cell, columns))
        writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
        return
    lines = (json.dumps({name: strict(row.get(name)) for name in columns}) for row in rows)
    if suffix == ".jsonl":
        file.writelines(f"{each}\n" for each in lines)
    else:
        file.write("[\n" + ",\n".join(lines) + "\n]\n")


def _write_parquet(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    arrow = import_extra("pyarrow", "pyarrow", "A Parquet file")
    parquet = import_extra("pyarrow.parquet", "pyarrow", "A Parquet file")

    def array(values: list[Any]) -> Any:
        kinds = {type(each) for each in values} - {type(None)}
        if kinds <= {int, float} or (len(kinds) == 1 and dict not in kinds):
            with contextlib.suppress(arrow.ArrowException, OverflowError, UnicodeError):
                return arrow.array(values)
        # A Parquet column has one type, so a mixed one holds JSON, which keeps 1, true and "1" apart.
        return arrow.array([None if each is None else json.dumps(each) for each in values])

    names = [name.encode(errors="backslashreplace").decode() for name in columns]
    parquet.write_table(
        arrow.table([array([as_json(row.get(name)) for row in rows]) for name in columns], names), path
    )
