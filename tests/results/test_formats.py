import math

import pytest

from hpod.results import formats, layout, lines
from hpod.results.source import Report


@pytest.mark.parametrize("text", ["=A1", "+A1", "-A1", "@SUM(1)", "\t=1", " =1", "-1+2"])
def test_a_formula_stays_text(text):
    assert formats.cell(text) == f"'{text}"


@pytest.mark.parametrize("value", [-1, "-1e-3", "a=b", "", None, True])
def test_other_values_are_left_alone(value):
    assert formats.cell(value) is value


def test_parquet_takes_columns_of_any_content(tmp_path):
    import pyarrow.parquet

    columns = {
        "mixed": [1, True, "1"],
        "huge": [2**70, 1, None],
        "empty": [{}, {}, {}],
        "number": [1, 0.5, None],
    }
    rows = [{name: values[index] for name, values in columns.items()} for index in range(3)]
    formats.write_table(tmp_path / "t.parquet", rows, list(columns))
    assert pyarrow.parquet.read_table(tmp_path / "t.parquet").to_pydict() == {
        "mixed": ["1", "true", '"1"'],
        "huge": [str(2**70), "1", None],
        "empty": ["{}"] * 3,
        "number": [1, 0.5, None],
    }


def test_a_result_line_gives_back_metrics_of_any_name():
    metrics = {
        "a": 1,
        "a/b": math.inf,
        "step": 7,
        "hpod/x": 2,
        "config": "c",
        "done/really": [1],
        "\ud800": None,
    }
    report = Report(3, metrics, 1.5, 1, 4)
    line = lines.result_line(report, lines.Texts(metrics), lines.Texts({"step": 3, "done": False}), "{}")
    assert layout.read_result_line(line) == report
    assert [layout.read_result_line(each) for each in (line[:-9], "", "[]", "{}")] == [None] * 4
