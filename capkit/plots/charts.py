"""Plain charts of tables and arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from capkit.plots.style import GREY, SERIES, as_array, key, label, panels, series_colour


def lines(
    table: pd.DataFrame, y: str, *, title: str = "", log_x: bool = False, level: float | None = None
) -> Figure:
    """A line for each column against the index, whose name labels the x axis."""
    figure, (axis,) = panels(width=6.6, height=3.3)
    for number, name in enumerate(table):
        axis.plot(table.index, table[name], "o-", color=series_colour(number), ms=4, label=name)
    if level is not None:
        axis.axhline(level, color=GREY, linestyle=":")
    if log_x:
        axis.set_xscale("log")
        axis.set_xticks(table.index, [f"{value:g}" for value in table.index])
        axis.minorticks_off()
    label(axis, title, str(table.index.name or ""), y)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def histograms(samples: Mapping[str, ArrayLike], x: str, *, mark: float | None = None) -> Figure:
    """Overlaid histograms on shared bins, with a dotted line at `mark`."""
    figure, (axis,) = panels(width=6.6)
    arrays = {name: as_array(values) for name, values in samples.items()}
    bins = np.histogram_bin_edges(np.concatenate(list(arrays.values())), 30).tolist()
    for number, (name, values) in enumerate(arrays.items()):
        axis.hist(values, bins, color=series_colour(number), alpha=0.6, label=name)
    if mark is not None:
        axis.axvline(mark, color="black", linestyle=":")
    label(axis, x=x, y="count")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def matrices(
    tables: Mapping[str, pd.DataFrame], *, digits: int = 2, signed: bool = False
) -> Figure:
    """Tables as heat maps on one scale, with their values written in."""
    figure, axes = panels(len(tables), width=3.6, height=3.3)
    top = max(float(np.nanmax(np.abs(table.to_numpy()))) for table in tables.values()) or 1.0
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        values = table.to_numpy(dtype=float)
        heat_map(axis, values / top, np.char.mod(f"%.{digits}f", values), signed)
        axis.set_xticks(range(table.shape[1]), [str(name) for name in table.columns])
        axis.set_yticks(range(table.shape[0]), [str(name) for name in table.index])
        label(axis, title, str(table.columns.name or ""), str(table.index.name or ""))
    return figure


def heat_map(axis: Axes, shades: np.ndarray, texts: np.ndarray, signed: bool = False) -> None:
    """`shades` run from 0 to 1, or from −1 if `signed`."""
    colours = "RdBu_r" if signed else "Blues"
    axis.imshow(shades, cmap=colours, vmin=-float(signed), vmax=1, aspect="auto")
    for (row, column), shade in np.ndenumerate(shades):
        ink = "white" if abs(shade) > 0.55 else "black"
        axis.text(column, row, str(texts[row, column]), ha="center", va="center", color=ink, size=9)


def estimates(table: pd.DataFrame, value: str, *, row: str, colour: str, **fixed: Any) -> Figure:
    """A dot for each line of a tidy `table`, such as each seed, and a bar at their mean.

    If the table has the columns `low` and `high`, each dot gets that interval.
    """
    rows, colours = table[row].unique().tolist(), table[colour].unique().tolist()
    figure, (axis,) = panels(width=7.5, height=1.2 + len(rows) * (0.2 + 0.22 * len(colours)))
    for (name, kind), part in table.groupby([row, colour]):
        number = colours.index(kind)
        middle = rows.index(name) + (number - (len(colours) - 1) / 2) * 0.8 / len(colours)
        heights = middle + (np.arange(len(part)) - (len(part) - 1) / 2) * 0.2 / len(colours)
        ink = series_colour(number)
        axis.plot(part[value], heights, "o", color=ink, ms=4)
        if "low" in part:
            axis.hlines(heights, part["low"], part["high"], color=ink, linewidth=0.8)
        if len(part) > 1:
            axis.plot(part[value].mean(), middle, "|", color=ink, ms=15, mew=2)
    axis.set_yticks(range(len(rows)), [str(name) for name in rows])
    axis.grid(axis="x", alpha=0.3)
    label(axis, x=value, ylim=(len(rows) - 0.5, -0.5), **fixed)
    key(figure, [str(name) for name in colours], SERIES, marker="o", linestyle="")
    return figure
