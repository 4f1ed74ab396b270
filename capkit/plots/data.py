"""Pictures of a data set, and of its audit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL.Image import Image

import capkit
from capkit.data import scales
from capkit.data.photographs import prepare
from capkit.evaluation.arrays import to_numpy
from capkit.plots import style
from capkit.utils.messages import unknown_name

PAIRS, DARKEST = 2, 2  # how many an audit's picture shows


def photographs(
    rows: Mapping[str, Sequence[Any]], titles: Sequence[str] = (), *, crop: bool = True
) -> Figure:
    """Draw a grid of photographs, from each row's name and pictures, with `titles` for the columns.

    A picture is a file, an image, an array of shape (height, width, 3), or None for a gap.
    With `crop`, files are cropped to the retina.
    """
    columns = max(len(row) for row in rows.values())
    side = min(2.6, 10.5 / columns)
    figure, axes = style.panels(columns, len(rows), side, side + 0.25 / len(rows))
    figure.photographic = True
    for axis in axes:
        axis.set(xticks=[], yticks=[], frame_on=False)
    for number, (name, row) in enumerate(rows.items()):
        axes[number * columns].set_ylabel(name, parse_math=False)
        for axis, item in zip(axes[number * columns :], row, strict=False):
            if isinstance(item, str | Path):
                axis.imshow(prepare(item, 320, crop).pixels)
            elif item is not None:
                axis.imshow(item if isinstance(item, Image) else to_numpy(item))
    for axis, title in zip(axes, titles, strict=False):
        axis.set_title(title, fontsize=10.5, parse_math=False)
    return figure


def eyes(data: "capkit.Dataset", task: str = "dr", *, rows: int = 2, seed: int = 0) -> Figure:
    """Draw a column of random training photographs for each grade. A rare grade may leave gaps."""
    if task not in data.tasks:
        raise unknown_name("task", task, data.tasks)
    names = data.grade_names[task]
    table = data.table.query("split == 'train'").sample(frac=1, random_state=seed)
    columns = [iter(table["path"][table[task] == number]) for number in scales.own_numbers(names)]
    # The rows' names are blank, yet distinct.
    grid = {" " * row: [next(paths, None) for paths in columns] for row in range(rows)}
    figure = photographs(grid, scales.titles(names), crop=data.crop)
    figure.suptitle(f"{task.upper()} grades, {data.name}", parse_math=False)
    return figure


def long_tail(data: "capkit.Dataset") -> Figure:
    """Draw how many training photographs each grade has, for each task."""
    figure, axes = style.panels(len(data.tasks), width=4.8)
    for axis, task in zip(axes, data.tasks, strict=True):
        _draw_counts(axis, data.counts(task).loc["train"], data.grade_names[task])
        style.label(axis, f"{task.upper()}, {data.name}", "grade", "training photographs")
    return figure


def audit(report: "capkit.Audit") -> Figure:
    """Draw each split's grades, above a few of the duplicates and very dark photographs."""
    data, task = report.data, report.data.tasks[0]
    counts, worst = data.counts(task), _worst_photographs(report, task)
    figure = style.blank_figure(10.5, 5.4 if worst else 3.2)
    figure.photographic = bool(worst)
    parts = figure.subfigures(2 if worst else 1, squeeze=False).flat
    for place, (split, row) in enumerate(counts.iterrows(), 1):
        axis = parts[0].add_subplot(1, len(counts), place)
        _draw_counts(axis, row, data.grade_names[task])
        style.label(axis, f"Grades: {split}", y="photographs")
    for place, (fault, eye) in enumerate(worst, 1):
        axis = parts[1].add_subplot(1, 2 * PAIRS + DARKEST, place, xticks=[], yticks=[])
        axis.imshow(prepare(eye["path"], 160, data.crop).pixels)
        title = f"{fault}\n{Path(eye['path']).name[-22:]}\n{eye['split']}, grade {eye[task]}"
        axis.set_title(title, size=8.5, parse_math=False)
    return figure


def _worst_photographs(report: "capkit.Audit", task: str) -> list[tuple[str, dict[Any, Any]]]:
    """Rows of the data's table, each with what is wrong with it."""
    worst = []
    groups = pd.concat([report.leaks, report.conflicts, report.duplicates])["group"].unique()
    for number, group in enumerate(groups[:PAIRS], 1):
        rows = report.duplicates[report.duplicates["group"] == group]
        unlike_first = rows.iloc[rows.duplicated(["split", task]).argsort(kind="stable")]
        worst += [(f"duplicate {number}", row) for row in unlike_first[:2].to_dict("records")]
    return worst + [("very dark", row) for row in report.dark[:DARKEST].to_dict("records")]


def _draw_counts(axis: Axes, counts: pd.Series, names: Sequence[str]) -> None:
    axis.bar_label(axis.bar(range(len(names)), counts, color=style.grade_colours(len(names))))
    style.name_ticks(axis.xaxis, scales.titles(names, "\n"))
    axis.spines[["top", "right"]].set_visible(False)
    axis.locator_params("y", integer=True)
    axis.tick_params(labelsize=8.5)
    axis.margins(y=0.1)
