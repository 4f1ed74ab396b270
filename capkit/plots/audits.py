"""The picture of an audit."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from capkit.data.photographs import prepare
from capkit.plots.style import SERIES, grade_colours, grade_key, label, panels

if TYPE_CHECKING:
    from capkit.auditing import Audit

PAIRS, DARKEST = 2, 2


def audit(report: "Audit") -> Figure:
    """Counts by split and grade, the size of each finding, and the worst duplicates and darkest."""
    data, task = report.data, report.data.tasks[0]
    shown = []
    worst_first = [*report.leaks["group"], *report.conflicts["group"], *report.duplicates["group"]]
    for number, group in enumerate(list(dict.fromkeys(worst_first))[:PAIRS], 1):
        rows = report.duplicates[report.duplicates["group"] == group]
        unlike_first = rows.iloc[np.argsort(rows.duplicated(["split", task]), kind="stable")]
        shown += [(f"duplicate {number}", row) for row in unlike_first[:2].to_dict("records")]
    shown += [("very dark", row) for row in report.dark[:DARKEST].to_dict("records")]

    figure, (placeholder,) = panels(width=10.5, height=5.4 if shown else 3.2)
    placeholder.remove()
    top, *below = figure.subfigures(
        1 + bool(shown), height_ratios=[3, 2][: 1 + bool(shown)], squeeze=False
    ).flat
    counted, found = top.subplots(1, 2)
    counts, names = data.counts(task), data.grade_names[task]
    for grade, colour in enumerate(grade_colours(len(names))):
        places = np.arange(len(counts)) + (grade - (len(names) - 1) / 2) * 0.9 / len(names)
        counted.bar_label(
            counted.bar(places, counts.iloc[:, grade], 0.9 / len(names), color=colour), size=8
        )
    counted.set_xticks(range(len(counts)), counts.index)
    label(counted, "Grades", "split", "photographs")
    kinds = ("missing", "unreadable", "dark", "duplicates", "conflicts", "leaks", "patient_leaks")
    sizes = {"faulty rows": len(report.faults)} | {
        k.replace("_", " "): len(getattr(report, k)) for k in kinds
    }
    found.bar_label(found.barh(list(sizes), list(sizes.values()), color=SERIES[1]), padding=2)
    label(found, "Findings", "files or rows", xlim=(0, 1.12 * max(4, *sizes.values())))
    found.invert_yaxis()
    found.locator_params(axis="x", integer=True)
    for axis in (counted, found):
        axis.spines[["top", "right"]].set_visible(False)
    grade_key(figure, names)
    for strip in below:
        figure.photographic = True
        axes = strip.subplots(1, 2 * PAIRS + DARKEST)
        for axis in axes:
            axis.set_axis_off()
        for axis, (why, row) in zip(axes, shown, strict=False):
            axis.imshow(prepare(row["path"], 160, data.crop).pixels)
            name = Path(row["path"]).name[-22:]
            axis.set_title(
                f"{why}\n{name}\n{row['split']}, grade {row[task]}", size=8.5, parse_math=False
            )
    return figure
