"""Figures, and results in a notebook."""

import math
import sys
from xml.etree import ElementTree

import pytest

import hpod
from tests.results.simulated import LR, falling, off, search

KINDS = ["$a^$ <b>", "b", "c"]


@pytest.fixture(scope="module")
def found():
    def loss(config):
        end = math.nan if config["lr"] > 0.04 else 1e30 if config["lr"] > 0.015 else 1 + off(config)
        return falling(end + KINDS.index(config["$kind_$"]))

    return search(loss, {"lr": LR, "$kind_$": KINDS}, 40, max_steps=16, searcher="qmc")


def marks(axes):
    return {each.get_label(): each.get_offsets().tolist() for each in axes.collections}


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_each_format_is_written_with_users_text_as_it_is(found, tmp_path):
    found.plot(output=tmp_path / "new/all.pdf")
    pdf = (tmp_path / "new/all.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    found.plot("parameters", str(tmp_path / "one.SVG"))
    assert ElementTree.parse(tmp_path / "one.SVG").getroot().tag.endswith("svg")
    assert found.plot("importance", tmp_path / "one.png")._repr_png_()[:4] == b"\x89PNG"
    assert (tmp_path / "one.png").read_bytes()[:4] == b"\x89PNG"


def test_every_trial_is_drawn_and_wild_ones_do_not_stretch_the_axis(found):
    axes = found.plot("parameters").axes[0]
    drawn = marks(axes)
    assert drawn.pop("best") == [[found.best.params["lr"], found.best.score]]
    assert sorted(x for each in drawn.values() for x, _ in each) == sorted(
        each.params["lr"] for each in found.trials
    )
    assert len(drawn["failed or no score"]) == sum(each.score is None for each in found.trials) > 0
    assert drawn["off the scale"] and axes.get_ylim()[1] < 20
    assert axes.get_xscale() == "log"


def test_progress_ends_at_the_best_and_its_curve_is_marked(found):
    [line] = found.plot("progress").axes[0].lines
    assert line.get_xydata()[-1].tolist() == [sum(each.step for each in found.trials), found.best.score]
    [best] = [each for each in found.plot("curves").axes[0].lines if each.get_label() == "best"]
    assert list(best.get_ydata()) == [each["metrics"]["loss"] for each in found.best.history()]


def test_the_front():
    results = search(
        lambda c: {"loss": off(c), "speed": c["lr"]}, {"lr": LR}, minimize="loss", maximize="speed"
    )
    front = marks(results.plot("front").axes[0])["on the front"]
    assert sorted(front) == sorted([each.scores["loss"], each.scores["speed"]] for each in results.pareto)
    assert results.plot("parameters", objective="speed").axes[0].get_ylabel() == "speed"


@pytest.mark.parametrize(
    "arguments, said",
    [
        ({"kind": "curve"}, "Did you mean curves"),
        ({"kind": "a.pdf"}, "output="),
        ({"kind": "front"}, "one objective"),
        ({"output": "a.docx"}, ".pdf, .svg, .png"),
        ({"objective": "lose"}, "which has loss"),
    ],
)
def test_a_wrong_request_says_what_there_is(found, arguments, said):
    with pytest.raises(hpod.InputError, match=said):
        found.plot(**arguments)


def test_a_missing_matplotlib_is_named(found, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(hpod.HpodError, match="needs matplotlib"):
        found.plot()


def test_a_notebook_shows_the_findings_and_the_leaders_as_text(found):
    page = ElementTree.fromstring(found._repr_html_())
    assert [each.text for each in page.iter("li")] == found.explain().lines
    first = [each.text for each in page.find("table/tbody/tr")]
    assert first[0] == str(found.best.number) and KINDS[0] in first


@pytest.mark.slow
def test_the_command_draws_a_real_experiment(sample, tmp_path):
    assert sample.hpod("plot", sample.id, "--output", tmp_path / "a.png").stdout.startswith("Wrote")
    assert (tmp_path / "a.png").read_bytes()[:4] == b"\x89PNG"
    assert hpod.load(sample.exported).explain().lines == sample.json("explain", sample.id)["lines"]


def test_the_baseline_is_marked_also_outside_the_space():
    results = search(lambda c: falling(abs(c["lr"] - 0.01)), {"lr": LR}, 12, max_steps=16, baseline={"lr": 0})
    progress, curves, *_, parameter = results.plot().axes
    assert marks(parameter)["baseline"] == [[0, 0.01]] and parameter.get_xlim()[0] < 0
    assert len(marks(progress)["baseline"]) == 1
    assert "baseline" in [each.get_label() for each in curves.lines]
    assert "completed (baseline)" in results._repr_html_()
