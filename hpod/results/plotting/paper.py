"""How figures look: sized for a paper's columns, and readable in grey and by the colour-blind."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
GREY = "#9A9A9A"
#: By the legend's words, in its order.
MARKS: dict[str, dict[str, Any]] = {
    "completed": {"marker": "o", "s": 12, "color": BLUE, "alpha": 0.7, "linewidths": 0, "zorder": 3},
    "not run to the end": {
        "marker": "o",
        "s": 9,
        "facecolors": "none",
        "edgecolors": GREY,
        "linewidths": 0.6,
    },
    "breaks a constraint": {"marker": "+", "s": 14, "color": GREY, "linewidths": 0.7},
    "off the scale": {"marker": "d", "s": 10, "color": GREY, "linewidths": 0},
    "failed or no score": {"marker": "x", "s": 12, "color": "black", "linewidths": 0.7},
    "on the front": {
        "marker": "s",
        "s": 18,
        "color": RED,
        "edgecolors": "white",
        "linewidths": 0.4,
        "zorder": 4,
    },
    "baseline": {
        "marker": "D",
        "s": 28,
        "color": GREEN,
        "edgecolors": "white",
        "linewidths": 0.5,
        "zorder": 5,
    },
    "best": {"marker": "*", "s": 90, "color": RED, "edgecolors": "white", "linewidths": 0.5, "zorder": 6},
}
_COLUMN_INCHES = 3.4
_PAGE_INCHES = 7.0
_FONT_POINTS = 8
_LONGEST_LABEL = 72

#: Draws on a matplotlib Axes.
Panel = Callable[[Any], None]


class PaperFigure(Figure):  # type: ignore[misc]
    def savefig(self, *arguments: Any, **options: Any) -> None:
        # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **{"dpi": 300} | options)

    def _repr_png_(self) -> bytes:
        """A notebook shows an ordinary figure only once pyplot has been used."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=130)
        return image.getvalue()


def lay_out(panels: Sequence[Panel]) -> PaperFigure:
    columns = {1: 1, 2: 2, 4: 2}.get(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    width = _COLUMN_INCHES if columns == 1 else _PAGE_INCHES
    height = (2.0 if columns == 3 else 2.4) * rows + 0.3
    with matplotlib.rc_context({"font.size": _FONT_POINTS}):
        figure = PaperFigure(figsize=(width, height), layout="constrained")
        legend: dict[str, Any] = {}
        for place, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(which="both", labelsize=_FONT_POINTS - 1)
            panel(axes)
            for axis in (axes.xaxis, axes.yaxis):
                _tick_short_logarithm(axis)
            handles, labels = axes.get_legend_handles_labels()
            legend = dict(zip(labels, handles, strict=True)) | legend
        if shown := sorted(legend, key=[*MARKS, *legend].index):
            figure.legend(
                [legend[each] for each in shown],
                shown,
                loc="outside upper center",
                ncols=3 if columns == 1 else 7,
                frameon=False,
                fontsize=_FONT_POINTS - 1,
                handlelength=1.2,
                handletextpad=0.3,
                columnspacing=0.9,
            )
    return figure


def _tick_short_logarithm(axis: Any) -> None:
    """Over few decades matplotlib gives one label, or so many that they overlap."""
    low, high = axis.get_view_interval()
    if axis.get_scale() == "log" and high < 300 * low:
        steps = (1, 2, 5) if high < 50 * low and low >= 0.01 else (1, 3)
        axis.set_major_locator(MaxNLocator(4) if high < 10 * low else LogLocator(subs=steps))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())


def label(text: str, width: int = 32) -> str:
    """A user's text, which matplotlib is not to read as a formula."""
    text = "".join(each if each.isprintable() else " " for each in text)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[-_LONGEST_LABEL // 2 :]}"
    return textwrap.fill(text, width).replace("$", r"\$")
