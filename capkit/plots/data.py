"""Pictures of a data set, and of its audit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from capkit.data import scales
from capkit.data.audit import knows_patients
from capkit.data.dataset import Dataset
from capkit.data.photographs import prepare
from capkit.evaluation.arrays import to_numpy
from capkit.plots.style import (
    SERIES,
    blank_figure,
    grade_colours,
    grade_key,
    label,
    name_ticks,
    panels,
)
from capkit.utils.messages import unknown_name

if TYPE_CHECKING:
    from capkit import Audit

Shown = str | Path | np.ndarray | None
FINDINGS = ("missing", "unreadable", "dark", "duplicates", "conflicts", "leaks", "patient_leaks")
PAIRS, DARKEST = 2, 2  # how many an audit's picture shows


def photographs(
    rows: Mapping[str, Sequence[Shown]], titles: Sequence[str] = (), *, crop: bool = True
) -> Figure:
    """Draw a grid of photographs.

    Parameters
    ----------
    rows : mapping of str to sequence
        Each row's name and pictures: files, arrays of shape (height, width, 3), or None for a gap.
    titles : sequence of str, optional
        A title for each column.
    crop : bool, default True
        Whether to crop files to the retina.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import capkit
    >>> paths = capkit.load("simulated", n=20).table["path"].tolist()
    >>> figure = capkit.plots.photographs({"eyes": paths[:2]}, ["first", "second"])
    """
    columns = max(len(row) for row in rows.values())
    side = min(2.6, 10.5 / columns)
    figure, axes = panels(columns, len(rows), side, side + 0.25 / len(rows))
    figure.photographic = True
    for axis in axes:
        axis.set(xticks=[], yticks=[], frame_on=False)
    for number, (name, row) in enumerate(rows.items()):
        axes[number * columns].set_ylabel(name, parse_math=False)
        for axis, item in zip(axes[number * columns :], row, strict=False):
            if isinstance(item, str | Path):
                axis.imshow(prepare(item, 320, crop).pixels)
            elif isinstance(item, Image.Image):
                axis.imshow(item)
            elif item is not None:
                axis.imshow(to_numpy(item))
    for axis, title in zip(axes, titles, strict=False):
        axis.set_title(title, fontsize=10.5, parse_math=False)
    return figure


def eyes(data: Dataset, task: str = "dr", *, rows: int = 2, seed: int = 0) -> Figure:
    """Draw a column of training photographs for each grade, chosen at random.

    Parameters
    ----------
    data : Dataset
        As from `capkit.load`.
    task : str, default "dr"
        Whose grades: "dr" or "dme".
    rows : int, default 2
        Photographs of each grade. A rare grade may leave gaps.
    seed : int, default 0
        Fixes the choice.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import capkit
    >>> figure = capkit.plots.eyes(capkit.load("simulated", n=20), rows=1)
    """
    if task not in data.tasks:
        raise unknown_name("task", task, data.tasks)
    names, table = data.grade_names[task], data.table
    table = table[table["split"] == "train"].sample(frac=1, random_state=seed)
    grid: list[list[Shown]] = [[None] * len(names) for _ in range(rows)]
    for grade in range(len(names)):
        for row, path in enumerate(table.loc[table[task] == grade, "path"].head(rows)):
            grid[row][grade] = path
    unnamed = {" " * row: paths for row, paths in enumerate(grid)}  # blank, yet distinct
    figure = photographs(unnamed, scales.titles(names), crop=data.crop)
    figure.suptitle(f"{task.upper()} grades, {data.name}", parse_math=False)
    return figure


def long_tail(data: Dataset) -> Figure:
    """Draw how many training photographs each grade has, for each task.

    Parameters
    ----------
    data : Dataset
        As from `capkit.load`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import capkit
    >>> figure = capkit.plots.long_tail(capkit.load("simulated", n=20))
    """
    figure, axes = panels(len(data.tasks), width=4.8)
    for axis, task in zip(axes, data.tasks, strict=True):
        counts = data.counts(task).loc["train"]
        grades = np.arange(len(counts))
        _bars(axis, x=grades, y=counts.to_numpy(), hue=grades, palette=grade_colours(len(counts)))
        name_ticks(axis.xaxis, scales.titles(data.grade_names[task], "\n"))
        axis.margins(y=0.1)
        label(axis, f"{task.upper()}, {data.name}", "grade", "training photographs")
    return figure


def audit(report: "Audit") -> Figure:
    """Draw an audit: the grades, the size of each finding, and the worst photographs.

    Parameters
    ----------
    report : Audit
        As from `capkit.audit`.

    Returns
    -------
    matplotlib.figure.Figure
        With a strip of duplicates and very dark photographs, if there are any.

    Examples
    --------
    >>> import capkit
    >>> report = capkit.audit(capkit.load("simulated", n=20))
    >>> figure = capkit.plots.audit(report)
    """
    data, task = report.data, report.data.tasks[0]
    worst = _worst_photographs(report, task)
    if worst:
        figure = blank_figure(10.5, 5.4)
        figure.photographic = True
        top, strip = figure.subfigures(2, height_ratios=[3, 2], squeeze=False).flat
        grades_axis, findings_axis = top.subplots(1, 2)
        _draw_strip(strip.subplots(1, 2 * PAIRS + DARKEST), worst, data)
    else:
        figure = top = blank_figure(10.5, 3.2)
        grades_axis, findings_axis = top.subplots(1, 2)
    _draw_grades(grades_axis, data, task)
    _draw_findings(findings_axis, report)
    for axis in (grades_axis, findings_axis):
        axis.spines[["top", "right"]].set_visible(False)
    grade_key(top, data.grade_names[task])
    return figure


def _worst_photographs(report: "Audit", task: str) -> list[tuple[str, dict[Any, Any]]]:
    """Rows of the data's table, each with what is wrong with it."""
    worst = []
    groups = [*report.leaks["group"], *report.conflicts["group"], *report.duplicates["group"]]
    for number, group in enumerate(list(dict.fromkeys(groups))[:PAIRS], 1):
        rows = report.duplicates[report.duplicates["group"] == group]
        unlike_first = rows.iloc[np.argsort(rows.duplicated(["split", task]), kind="stable")]
        worst += [(f"duplicate {number}", row) for row in unlike_first[:2].to_dict("records")]
    worst += [("very dark", row) for row in report.dark[:DARKEST].to_dict("records")]
    return worst


def _draw_strip(
    axes: Sequence[Axes], worst: list[tuple[str, dict[Any, Any]]], data: Dataset
) -> None:
    task = data.tasks[0]
    numbers = scales.own_numbers(data.grade_names[task])
    for axis in axes:
        axis.set_axis_off()
    for axis, (fault, row) in zip(axes, worst, strict=False):
        axis.imshow(prepare(row["path"], 160, data.crop).pixels)
        name = Path(row["path"]).name[-22:]
        title = f"{fault}\n{name}\n{row['split']}, grade {numbers[int(row[task])]}"
        axis.set_title(title, size=8.5, parse_math=False)


def _draw_grades(axis: Axes, data: Dataset, task: str) -> None:
    counts = data.counts(task)
    splits, grades = np.indices(counts.shape).reshape(2, -1)
    heights, colours = counts.to_numpy().ravel(), grade_colours(counts.shape[1])
    _bars(axis, text_size=8, x=splits, y=heights, hue=grades, palette=colours, width=0.9)
    name_ticks(axis.xaxis, counts.index)
    label(axis, "Grades", "split", "photographs")


def _draw_findings(axis: Axes, report: "Audit") -> None:
    sizes = {"faulty rows": len(report.faults)}
    for finding in FINDINGS:
        sizes[finding.replace("_", " ")] = len(getattr(report, finding))
    _bars(axis, padding=2, x=list(sizes.values()), y=list(sizes), color=SERIES[1])
    if not knows_patients(report.data):
        axis.texts[list(sizes).index("patient leaks")].set_text("unknown")
    label(axis, "Findings", "files or rows", xlim=(0, 1.12 * max(4, *sizes.values())))
    axis.locator_params(axis="x", integer=True)


def _bars(axis: Axes, text_size: float = 10, padding: float = 0, **options: Any) -> None:
    """A bar plot with each bar's count written at its end."""
    sns.barplot(errorbar=None, saturation=1, legend=False, ax=axis, **options)
    for bars in axis.containers:
        axis.bar_label(bars, size=text_size, padding=padding)  # type: ignore[arg-type]
