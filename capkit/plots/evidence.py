"""Pictures of how far a result can be trusted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from capkit import evaluation
from capkit.plots.style import GREY, SERIES, label, panels, series_colour


def forest(
    table: pd.DataFrame,
    x: str,
    *,
    row: str = "recipe",
    panel: str = "data",
    colour: str | None = None,
    mark: float | None = None,
    order: Sequence[str] = (),
) -> Figure:
    """A dot at `value` and a line from `low` to `high`, as `Study.means` and `.differences` give.

    `row`, `panel` and `colour` name columns. A value without an interval, such as a paper's, is a
    black diamond. `mark` draws a dotted line, and `order` fixes the order of the colours.
    """
    kinds = table[colour] if colour else pd.Series("", table.index)
    rows, titles = table[row].unique().tolist(), table[panel].unique().tolist()
    bare = [kind for kind in kinds.unique() if table.loc[kinds == kind, "low"].isna().all()]
    inked = [kind for kind in dict.fromkeys([*order, *kinds]) if kind not in bare]
    looks: dict[Any, dict[str, Any]] = {
        kind: {"color": series_colour(number), "marker": "o"} for number, kind in enumerate(inked)
    }
    inked = [kind for kind in inked if (kinds == kind).any()]
    looks = {kind: looks[kind] for kind in inked}
    looks |= {kind: {"color": "black", "marker": "D"} for kind in bare}
    height = 1.35 + len(rows) * (0.12 + 0.1 * len(inked))
    width = 6.5 if len(titles) == 1 else 9.2 / len(titles)
    figure, axes = panels(len(titles), width=width, height=height, sharex=True, sharey=True)
    for kind, look in looks.items():
        shift = 0 if kind in bare else (inked.index(kind) - (len(inked) - 1) / 2) * 0.7 / len(inked)
        for axis, title in zip(axes, titles, strict=True):
            part = table[(kinds == kind) & (table[panel] == title)]
            heights = part[row].map(rows.index).to_numpy(float) + shift
            axis.hlines(heights, part["low"], part["high"], color=look["color"], linewidth=1.2)
            axis.plot(part["value"], heights, linestyle="", ms=4.5, **look)
    for axis, title in zip(axes, titles, strict=True):
        _stripes(axis, len(rows))
        if mark is not None:
            axis.axvline(mark, color="black", linestyle=":", linewidth=1)
        axis.set_yticks(range(len(rows)), [str(name) for name in rows])
        axis.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        label(axis, str(title), x)
    if colour:
        shown = {str(kind): look for kind, look in looks.items()}
        handles = [Line2D([], [], linestyle="", **look) for look in shown.values()]
        figure.legend(handles, shown, loc="outside lower center", ncols=4, frameon=False)
    return figure


def gains_and_costs(table: pd.DataFrame, gain: str, cost: str, *, row: str) -> Figure:
    """For each row, a dot at `value` with a line from `low` to `high`, and beside it an arrow.

    The arrow leads from the cost `before` to the cost `after`, on a logarithmic scale.
    """
    figure, (gains, costs) = panels(2, width=4.6, height=1.1 + 0.24 * len(table), sharey=True)
    heights = np.arange(len(table))
    clear = (table["low"] > 0) | (table["high"] < 0)
    colours = np.where(clear, np.where(table["value"] > 0, SERIES[0], SERIES[1]), GREY).tolist()
    gains.hlines(heights, table["low"], table["high"], colours, linewidth=1.2)
    gains.scatter(table["value"], heights, 20, colours)
    gains.axvline(0, color="black", linestyle=":", linewidth=1)
    costs.hlines(heights, table["before"], table["after"], "black", linewidth=1.2)
    change = table["after"] / table["before"]
    for height, after, ratio in zip(heights, table["after"], change, strict=True):
        marker = ">" if ratio > 1.2 else "<" if ratio < 1 / 1.2 else "o"  # timings drift
        costs.plot(after, height, marker=marker, color="black", ms=4.5)
    costs.set_xscale("log")
    costs.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    costs.xaxis.set_major_formatter("{x:g}")
    costs.xaxis.set_minor_formatter(NullFormatter())
    gains.set_yticks(heights, table[row].astype(str))
    for axis, title, x in ((gains, "What it added", gain), (costs, "What it cost", cost)):
        _stripes(axis, len(table))
        label(axis, title, x)
    return figure


def _stripes(axis: Axes, rows: int) -> None:
    """Shade every other row, with the first at the top."""
    for stripe in range(0, rows, 2):
        axis.axhspan(stripe - 0.5, stripe + 0.5, color="black", alpha=0.04, linewidth=0)
    axis.set_ylim(rows - 0.5, -0.5)


def reliability(pairs: Mapping[str, tuple[ArrayLike, ArrayLike]], bins: int = 10) -> Figure:
    """Accuracy against confidence for each titled (true grades, probabilities).

    A dot's area is its bin's share of the images. Below the diagonal, the grader is too sure.
    """
    figure, axes = panels(len(pairs), height=3.3)
    for axis, (title, pair) in zip(axes, pairs.items(), strict=True):
        table, error = (
            evaluation.reliability(*pair, bins),
            evaluation.calibration_error(*pair, bins),
        )
        axis.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        areas = 600 * table["images"] / np.sum(table["images"])
        axis.scatter(table["confidence"], table["accuracy"], areas, SERIES[0], clip_on=False)
        limits = {"xlim": (0, 1), "ylim": (0, 1)}
        label(axis, f"{title}: ECE {error:.2f}", "confidence", "share correct", **limits)
    return figure
