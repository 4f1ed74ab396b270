"""Charts of any table, and of how far its estimates can be trusted."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capkit.evaluation.arrays import as_floats
from capkit.plots import style


def lines(
    table: pd.DataFrame, y: str, *, title: str = "", log_x: bool = False, level: float | None = None
) -> Figure:
    """Draw each column against the index, whose name labels the x axis. `level` is dotted."""
    figure, (axis,) = style.panels(width=6.6, height=3.3)
    handles = draw_lines(axis, table, marker="o", markersize=4)
    style.dotted(axis.axhline, level)
    if log_x:
        axis.set_xscale("log")
        axis.set_xticks(table.index, [f"{value:g}" for value in table.index])
        axis.minorticks_off()
    style.label(axis, title, style.in_words(table.index.name or ""), style.in_words(y))
    style.legend(figure, handles, map(style.in_words, table.columns), loc="outside right center")
    return figure


def draw_lines(axis: Axes, table: pd.DataFrame, **look: Any) -> list[Any]:
    """A line for each column against the index, broken where a value is missing."""
    x = table.index.infer_objects()
    if x.dtype.kind not in "biufmM":
        style.name_ticks(axis.xaxis, x)
        x = range(len(x))
    axis.set_prop_cycle(color=style.SERIES)
    return [axis.plot(x, as_floats(column.tolist()), **look)[0] for _, column in table.items()]


def matrices(tables: dict[str, pd.DataFrame], *, digits: int = 2, signed: bool = False) -> Figure:
    """Draw named tables as heat maps on one scale. With `signed`, negative values are blue."""
    figure, axes = style.panels(len(tables), width=3.6, height=3.3)
    arrays = [table.to_numpy(dtype=float) for table in tables.values()]
    largest = max(np.abs(values[np.isfinite(values)]).max(initial=0) for values in arrays) or 1.0
    for axis, (title, table), values in zip(axes, tables.items(), arrays, strict=True):
        draw_heat_map(axis, values / largest, np.char.mod(f"%.{digits}f", values), signed)
        style.name_ticks(axis.xaxis, table.columns, first=0.5)
        style.name_ticks(axis.yaxis, table.index, first=0.5)
        style.label(axis, title, str(table.columns.name or ""), str(table.index.name or ""))
    return figure


def draw_heat_map(axis: Axes, shades: np.ndarray, texts: np.ndarray, signed: bool = False) -> None:
    """`shades` run from 0 to 1, or from −1 if `signed`. The first cell's centre is at 0.5."""
    axis.pcolormesh(shades, cmap="RdBu_r" if signed else "Blues", vmin=-1 if signed else 0, vmax=1)
    for row, column in np.argwhere(~np.isnan(shades)):
        ink = "white" if abs(shades[row, column]) > 0.55 else "black"
        axis.text(column + 0.5, row + 0.5, texts[row, column], c=ink, **style.CENTRED)
    axis.set(ylim=(len(shades), 0), frame_on=False)


def estimates(table: pd.DataFrame, value: str, *, row: str, colour: str, **fixed: Any) -> Figure:
    """Draw a dot for each line of a tidy table, such as each seed, and a bar at their mean.

    `value`, `row` and `colour` name columns. `fixed` goes to ``Axes.set``, as in ``xlim=(0, 1)``.
    """
    table = table.dropna(subset=[row, colour])
    rows, kinds = table[row].unique().tolist(), table[colour].unique().tolist()
    figure, (axis,) = style.panels(width=7.5, height=1.2 + len(rows) * (0.2 + 0.22 * len(kinds)))
    colours = style.series_colours(len(kinds))
    for (name, kind), part in table.groupby([row, colour], sort=False, observed=True):
        middle = rows.index(name) + _spread(len(kinds), 0.8)[kinds.index(kind)]
        heights = middle + _spread(len(part), min(0.2 * len(part), 0.6) / len(kinds))
        values, ink = pd.Series(as_floats(part[value].tolist())), colours[kinds.index(kind)]
        axis.scatter(values, heights, 25, ink, linewidth=0)
        if len(part) > 1:
            axis.plot(values.mean(), middle, "|", color=ink, ms=15, mew=2)
    _name_rows(axis, rows)
    style.label(axis, x=style.in_words(value), **fixed)
    style.key(figure, [style.in_words(kind) for kind in kinds], colours, **style.DOTS)
    return figure


def forest(
    table: pd.DataFrame,
    x: str,
    *,
    row: str = "recipe",
    panel: str = "data",
    colour: str | None = None,
    mark: float | None = None,
) -> Figure:
    """Draw ``value`` from ``low`` to ``high``, as `Study.means` and `Study.differences` give them.

    `x` labels the axis, `mark` is dotted, and `row`, `panel` and `colour` name columns.
    A value that has no interval, such as a paper's, is a dot alone.
    """
    kinds = table[colour] if colour else pd.Series("", table.index)
    rows, titles, names = (part.unique().tolist() for part in (table[row], table[panel], kinds))
    colours, height = style.series_colours(len(names)), 1.35 + len(rows) * (0.12 + 0.1 * len(names))
    width = min(6.5, 9.2 / len(titles))
    figure, axes = style.panels(len(titles), 1, width, height, sharex=True, sharey=True)
    for axis, title in zip(axes, titles, strict=True):
        for name, ink, shift in zip(names, colours, _spread(len(names), 0.7), strict=True):
            part = table[(kinds == name) & (table[panel] == title)]
            heights = pd.Index(rows).get_indexer(part[row]) + shift
            axis.hlines(heights, part["low"], part["high"], ink, linewidth=1.2)
            axis.plot(part["value"], heights, color=ink, ms=4.5, **style.DOTS)
        style.dotted(axis.axvline, mark)
        _name_rows(axis, rows)
        axis.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
        style.label(axis, style.in_words(title), style.in_words(x))
    if colour:
        style.key(figure, [style.in_words(name) for name in names], colours, **style.DOTS)
    return figure


def _spread(count: int, width: float) -> np.ndarray:
    """Even offsets around zero. Random jitter would draw from the reader's random numbers."""
    return (np.arange(count) - (count - 1) / 2) * width / count


def _name_rows(axis: Axes, names: list[Any]) -> None:
    """Put the first at the top, and shade every other one."""
    for stripe in range(0, len(names), 2):
        axis.axhspan(stripe - 0.5, stripe + 0.5, color="black", alpha=0.04, linewidth=0)
    style.name_ticks(axis.yaxis, map(style.in_words, names))
    axis.set_ylim(len(names) - 0.5, -0.5)
