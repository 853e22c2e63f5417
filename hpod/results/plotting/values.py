"""A parameter's values along the horizontal axis."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator

from hpod.model.progress import finite
from hpod.results.plotting.paper import GREY, label
from hpod.spec.priors import Choices, Prior, Uniform
from hpod.spec.values import is_number, write_value


def place_values(axes: Any, values: Mapping[int, Any], prior: Prior | None) -> dict[int, float]:
    """Sets up the axis for the values, which are by trial, and returns their places on it."""
    places = {
        number: place
        for number, each in values.items()
        if is_number(each) and (place := finite(each)) is not None
    }
    if isinstance(prior, Uniform):
        _show_range(axes, prior, list(places.values()))
    elif isinstance(prior, Choices) or len(places) < len(values):
        return _list_on_axis(axes, values, prior)
    return places


def _show_range(axes: Any, prior: Uniform, places: Sequence[float]) -> None:
    if prior.log and min(places, default=1) > 0:
        axes.set_xscale("log")
    elif prior.log:  # such as a baseline without weight decay
        axes.set_xscale("symlog", linthresh=prior.low)
    elif prior.discrete:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.update_datalim([(prior.low, 1), (prior.high, 1)], updatey=False)
    for bound in (prior.low, prior.high):
        axes.axvline(bound, color=GREY, linestyle=":", linewidth=0.7, label="bound")


def _list_on_axis(axes: Any, values: Mapping[int, Any], prior: Prior | None) -> dict[int, float]:
    """Each value gets a tick, around which its trials are scattered."""
    every = [*(prior.values if isinstance(prior, Choices) else ()), *values.values()]
    every = sorted(every) if all(map(is_number, every)) else every
    ticks = {text: place for place, text in enumerate(dict.fromkeys(map(write_value, every)))}
    are_words = all(isinstance(each, str) for each in every)
    texts = [label(each[1:-1] if are_words else each, 18) for each in ticks]
    is_crowded = len(texts) * max(map(len, texts)) > 28
    axes.set_xticks(range(len(ticks)), texts, **({"rotation": 40, "ha": "right"} if is_crowded else {}))
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    jitter = random.Random(0)
    return {number: ticks[write_value(each)] + jitter.uniform(-0.2, 0.2) for number, each in values.items()}
