"""One look for every picture, without touching the reader's own matplotlib settings."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette, for things that are not grades.
SERIES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#8C8C8C"


def grade_colours(num_grades: int) -> np.ndarray:
    """Dark for the mildest to light for the worst: the order survives colour blindness."""
    return colormaps["viridis"](np.linspace(0, 0.92, num_grades))


def series_colour(number: int) -> str:
    return SERIES[number % len(SERIES)]


class Picture(Figure):
    """A Figure that a notebook can show and that pyplot does not hold on to."""

    photographic = False  # JPEG keeps a notebook of photographs small

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        kind, file = "jpeg" if self.photographic else "png", io.BytesIO()
        self.savefig(file, format=kind)
        return {f"image/{kind}": file.getvalue()}


def panels(
    columns: int = 1, rows: int = 1, width: float = 3.3, height: float = 3.0, **options: Any
) -> tuple[Picture, list[Axes]]:
    """A figure and its axes, row by row. `width` and `height` are one panel's, in inches."""
    figure = Picture(figsize=(columns * width, rows * height), dpi=96, layout="constrained")
    FigureCanvasAgg(figure)
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def label(axis: Axes, title: str = "", x: str = "", y: str = "", **fixed: Any) -> None:
    """Name a panel and its axes. Limits given as `xlim` and `ylim` stay fixed."""
    axis.set_title(title, fontsize=10.5)
    axis.set(xlabel=x, ylabel=y, **fixed)


def key(
    figure: Figure, names: Sequence[str], colours: Sequence[Any] | np.ndarray, **look: Any
) -> None:
    """A legend under the panels, where it hides nothing."""
    handles = [Line2D([], [], color=colour, **look) for colour in colours[: len(names)]]
    columns = min(len(names), int(figure.get_figwidth() / 1.5))
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)


def grade_key(figure: Figure, names: Sequence[str]) -> None:
    numbered = [f"{grade} {name}" for grade, name in enumerate(names)]
    key(figure, numbered, grade_colours(len(names)), marker="o", linestyle="")


def as_array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if hasattr(values, "detach") else np.asarray(values)
