"""Charts of any table, and of how far its estimates can be trusted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from capkit.evaluation.arrays import as_floats
from capkit.plots.style import (
    DOTS,
    GREY,
    SERIES,
    in_words,
    key,
    label,
    legend,
    name_ticks,
    panels,
    series_colours,
)

TIMING_DRIFT = 1.2  # a cost that changes by less than this factor gets no arrowhead


def lines(
    table: pd.DataFrame, y: str, *, title: str = "", log_x: bool = False, level: float | None = None
) -> Figure:
    """Draw a line for each column of a table, against its index.

    Parameters
    ----------
    table : DataFrame
        Numbers. The index's name labels the x axis.
    y : str
        The label of the y axis.
    title : str, optional
        Written above the chart.
    log_x : bool, default False
        Whether the x axis is logarithmic.
    level : float, optional
        The height of a dotted line.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from capkit import plots
    >>> table = pd.DataFrame({"ce": [0.5, 0.7], "daw": [0.6, 0.7]}, index=[10, 100])
    >>> figure = plots.lines(table.rename_axis("images"), "QWK", log_x=True)
    """
    figure, (axis,) = panels(width=6.6, height=3.3)
    handles = draw_lines(axis, table, marker="o", markersize=4)
    if level is not None:
        axis.axhline(as_floats(level).item(), color=GREY, linestyle=":")
    if log_x:
        axis.set_xscale("log")
        axis.set_xticks(table.index, [f"{value:g}" for value in table.index])
        axis.minorticks_off()
    if not pd.api.types.is_numeric_dtype(table.index):
        for text in axis.get_xticklabels():
            text.set_parse_math(False)
    label(axis, title, in_words(table.index.name or ""), in_words(y))
    legend(figure, handles, map(in_words, table.columns), loc="outside right center")
    return figure


def draw_lines(axis: Axes, table: pd.DataFrame, **look: Any) -> list[Line2D]:
    """A line for each column against the index, broken where a value is missing."""
    index = table.index.infer_objects()
    x = index.to_numpy() if index.dtype.kind in "biufmM" else [str(name) for name in index]
    axis.set_prop_cycle(color=SERIES)
    return [axis.plot(x, as_floats(column.tolist()), **look)[0] for _, column in table.items()]


def matrices(
    tables: Mapping[str, pd.DataFrame], *, digits: int = 2, signed: bool = False
) -> Figure:
    """Draw tables as heat maps on one scale, with their values written in.

    Parameters
    ----------
    tables : mapping of str to DataFrame
        Each panel's title and numbers. The names of the index and columns label the axes.
    digits : int, default 2
        Decimal places.
    signed : bool, default False
        Whether to shade negative values blue and positive ones red.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from capkit import plots
    >>> figure = plots.matrices({"Cosines": pd.DataFrame([[1, -0.3], [-0.3, 1]])}, signed=True)
    """
    figure, axes = panels(len(tables), width=3.6, height=3.3)
    arrays = [table.to_numpy(dtype=float) for table in tables.values()]
    largest = max(np.abs(values[np.isfinite(values)]).max(initial=0) for values in arrays) or 1.0
    for axis, (title, table), values in zip(axes, tables.items(), arrays, strict=True):
        draw_heat_map(axis, values / largest, np.char.mod(f"%.{digits}f", values), signed)
        name_ticks(axis.xaxis, table.columns, first=0.5)
        name_ticks(axis.yaxis, table.index, first=0.5)
        label(axis, title, str(table.columns.name or ""), str(table.index.name or ""))
    return figure


def draw_heat_map(axis: Axes, shades: np.ndarray, texts: np.ndarray, signed: bool = False) -> None:
    """`shades` run from 0 to 1, or from −1 if `signed`. The first cell's centre is at 0.5."""
    sns.heatmap(
        shades,
        cmap="RdBu_r" if signed else "Blues",
        vmin=-1 if signed else 0,
        vmax=1,
        annot=texts,
        fmt="",
        annot_kws={"size": 9},
        cbar=False,
        xticklabels=False,
        yticklabels=False,
        ax=axis,
    )


def estimates(table: pd.DataFrame, value: str, *, row: str, colour: str, **fixed: Any) -> Figure:
    """Draw a dot for each line of a tidy table, such as each seed, and a bar at their mean.

    Parameters
    ----------
    table : DataFrame
        If it has the columns ``low`` and ``high``, each dot gets that interval.
    value : str
        The column of numbers.
    row, colour : str
        The columns that give each dot its row and its colour.
    **fixed
        Passed to ``Axes.set``, such as ``xlim=(0, 1)``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from capkit import plots
    >>> table = pd.DataFrame({"QWK": [0.6, 0.7, 0.7, 0.8], "loss": ["ce", "ce", "daw", "daw"]})
    >>> figure = plots.estimates(table.assign(task="DR"), "QWK", row="task", colour="loss")
    """
    table = table.dropna(subset=[row, colour])
    row_numbers, rows = pd.factorize(table[row])
    kind_numbers, kinds = pd.factorize(table[colour])
    figure, (axis,) = panels(width=7.5, height=1.2 + len(rows) * (0.2 + 0.22 * len(kinds)))
    colours = series_colours(len(kinds))

    middles = row_numbers + _dodge(kind_numbers, len(kinds), 0.8 / len(kinds))
    values, inks = pd.Series(as_floats(table[value].tolist())), np.take(colours, kind_numbers)
    groups = values.groupby(middles)
    sizes = groups.transform("size")
    # Evenly spread, since seaborn's jitter would draw from the reader's random numbers.
    step = np.minimum(0.2, 0.6 / sizes) / len(kinds)  # many seeds must still fit their own strip
    heights = middles + _dodge(groups.cumcount(), sizes, step)

    axis.scatter(values, heights, 25, inks, linewidth=0)
    if "low" in table:
        axis.hlines(heights, table["low"], table["high"], inks.tolist(), linewidth=0.8)
    for middle, dots in groups:
        if len(dots) > 1:
            axis.plot(dots.mean(), middle, "|", color=inks[dots.index[0]], ms=15, mew=2)
    name_ticks(axis.yaxis, map(in_words, rows))
    axis.grid(axis="x", alpha=0.3)
    label(axis, x=in_words(value), ylim=(len(rows) - 0.5, -0.5), **fixed)
    key(figure, [in_words(kind) for kind in kinds], colours, **DOTS)
    return figure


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
    """Draw estimates with their intervals, as `Study.means` and `Study.differences` give them.

    Parameters
    ----------
    table : DataFrame
        Has the columns ``value``, ``low`` and ``high``. A colour's worth of values without
        intervals, such as a paper's, is drawn as black diamonds.
    x : str
        The label of the x axis.
    row, panel : str, default "recipe" and "data"
        The columns that give each estimate its row and its panel.
    colour : str, optional
        The column that gives its colour.
    mark : float, optional
        Where to draw a dotted line.
    order : sequence of str, optional
        Values of `colour` in a fixed order, so that they keep their colours between figures.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from capkit import plots
    >>> gain = {"recipe": "daw", "data": "idrid", "value": 0.02, "low": -0.01, "high": 0.05}
    >>> figure = plots.forest(pd.DataFrame([gain]), "QWK less ce's", mark=0)
    """
    kinds = table[colour] if colour else pd.Series("", table.index)
    rows, titles = table[row].unique().tolist(), table[panel].unique().tolist()
    present = kinds.unique().tolist()
    bare = [kind for kind in present if table.loc[kinds == kind, "low"].isna().all()]
    ordered = [kind for kind in dict.fromkeys([*order, *present]) if kind not in bare]
    colours = dict(zip(ordered, series_colours(len(ordered)), strict=True))
    coloured = [kind for kind in ordered if kind in present]
    shifts = {one: _dodge(n, len(coloured), 0.7 / len(coloured)) for n, one in enumerate(coloured)}
    looks: dict[Any, Any] = {kind: {"color": colours[kind], "marker": "o"} for kind in coloured}
    looks |= {kind: {"color": "black", "marker": "D"} for kind in bare}

    height = 1.35 + len(rows) * (0.12 + 0.1 * len(coloured))
    width = 6.5 if len(titles) == 1 else 9.2 / len(titles)
    figure, axes = panels(len(titles), width=width, height=height, sharex=True, sharey=True)
    for axis, title in zip(axes, titles, strict=True):
        # The intervals are given, and seaborn draws only those that it has computed itself.
        for kind, look in looks.items():
            part = table[(kinds == kind) & (table[panel] == title)]
            heights = part[row].map(rows.index).to_numpy(float) + shifts.get(kind, 0)
            axis.hlines(heights, part["low"], part["high"], color=look["color"], linewidth=1.2)
            axis.plot(part["value"], heights, linestyle="", ms=4.5, **look)
        if mark is not None:
            axis.axvline(as_floats(mark).item(), color="black", linestyle=":", linewidth=1)
        _striped_rows(axis, [in_words(name) for name in rows])
        axis.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        label(axis, in_words(title), in_words(x))
    if colour:
        handles = [Line2D([], [], linestyle="", **look) for look in looks.values()]
        legend(figure, handles, map(in_words, looks), loc="outside lower center", ncols=4)
    return figure


def gains_and_costs(table: pd.DataFrame, gain: str, cost: str, *, row: str) -> Figure:
    """Draw what each change added to a score, beside what it cost.

    Parameters
    ----------
    table : DataFrame
        The gain is in ``value``, ``low`` and ``high``, and is grey if that interval holds zero.
        An arrow leads from the cost ``before`` to the cost ``after``, on a logarithmic scale.
    gain, cost : str
        The labels of the two x axes.
    row : str
        The column that names each change.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from capkit import plots
    >>> change = {"value": 0.03, "low": 0.01, "high": 0.05, "before": 2, "after": 8}
    >>> table = pd.DataFrame([change]).assign(change="448 px")
    >>> figure = plots.gains_and_costs(table, "QWK", "minutes", row="change")
    """
    figure, (gains, costs) = panels(2, width=4.6, height=1.1 + 0.24 * len(table), sharey=True)
    heights = np.arange(len(table))

    colours = np.select([table["low"] > 0, table["high"] < 0], SERIES[:2], GREY).tolist()
    gains.hlines(heights, table["low"], table["high"], colours, linewidth=1.2)
    gains.scatter(table["value"], heights, 20, colours)
    gains.axvline(0, color="black", linestyle=":", linewidth=1)

    costs.hlines(heights, table["before"], table["after"], "black", linewidth=1.2)
    ratios = table["after"] / table["before"]
    markers = np.select([ratios > TIMING_DRIFT, ratios < 1 / TIMING_DRIFT], [">", "<"], "o")
    for height, after, marker in zip(heights, table["after"], markers, strict=True):
        costs.plot(after, height, marker=marker, color="black", ms=4.5)
    costs.set_xscale("log")
    costs.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    costs.xaxis.set_major_formatter("{x:g}")
    costs.xaxis.set_minor_formatter(NullFormatter())

    for axis, title, x in ((gains, "What it added", gain), (costs, "What it cost", cost)):
        _striped_rows(axis, table[row].tolist())
        label(axis, title, x)
    return figure


def _dodge(number: Any, count: Any, step: float) -> Any:
    """The offset of the `number`th of `count` things that lie `step` apart, centred on zero."""
    return (number - (count - 1) / 2) * step


def _striped_rows(axis: Axes, names: Sequence[object]) -> None:
    """Name the rows, with the first at the top, and shade every other one."""
    for stripe in range(0, len(names), 2):
        axis.axhspan(stripe - 0.5, stripe + 0.5, color="black", alpha=0.04, linewidth=0)
    name_ticks(axis.yaxis, names)
    axis.set_ylim(len(names) - 0.5, -0.5)
