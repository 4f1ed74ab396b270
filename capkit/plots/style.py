"""One look for every picture, without touching the reader's own matplotlib settings.

Names come from users, so the helpers here never read text between dollar signs as mathematics.
"""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from capkit.data.scales import titles
from capkit.evaluation.arrays import as_floats

# Okabe and Ito's palette, for things that are not grades.
SERIES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#8C8C8C"
DOTS: dict[str, Any] = {"marker": "o", "linestyle": ""}
CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "size": 9}
WORDS = {  # for the columns of a history, and for scores
    "qwk": "QWK",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "macro_precision": "macro precision",
    "macro_recall": "macro recall",
    "auc_ovr": "AUC, one against the rest",
    "auc_ovo": "AUC, one against one",
    "under_grading": "graded too low",
    "over_grading": "graded too high",
    "nll": "cross-entropy",
    "ce": "cross-entropy",
    "loss": "loss",
    "recon": "reconstruction",
    "mmd": "MMD²",
    "kl": "KL",
    "maoc": "MAOC",
    "ag": "soft-label loss",
    "soft": "soft-label loss",
    "orm": "regression",
    "regression": "regression",
    "daw": "DAW",
    "gce": "GCE",
    "focal": "focal loss",
    "corn": "CORN",
    "auxiliary": "auxiliary loss",
    "gamma": "γ",
    "sigma_left": "σℓ",
    "sigma_right": "σr",
    "label_peak": "share on the true grade",
    "lr": "learning rate",
    "dr": "DR",
    "dme": "DME",
}


def in_words(column: object) -> str:
    """One of capkit's column names as a reader would say it. Any other name stays as it is."""
    name = str(column)
    parts = re.fullmatch(r"(val_|weight_)?(?:(dr|dme)_|grade_)?(.+?)(?:_(dr|dme)|_grade)?", name)
    if parts is None or parts[3] not in WORDS:
        return name
    opening = {"val_": "validation ", "weight_": "weight of "}.get(parts[1], "")
    task = parts[2] or parts[4]
    return opening + WORDS[parts[3]] + (f", {WORDS[task]}" if task else "")


def grade_colours(num_grades: int) -> list[Any]:
    """Dark for the mildest to light for the worst: the order survives colour blindness."""
    return [tuple(rgba) for rgba in colormaps["viridis"](np.linspace(0, 0.92, num_grades))]


def places(grades: Any, numbers: Sequence[int], own: bool = False) -> np.ndarray:
    """Each grade's place on the scale `numbers`, in which a table's column is written.

    An array or a tensor counts from 0, unless `own` says that it is in those numbers too.
    """
    numbers = numbers if own or hasattr(grades, "iloc") else range(len(numbers))
    matches = as_floats(grades)[..., None] == np.array(numbers)
    if matches.ndim != 2 or not matches.any(1).all():
        raise ValueError(f"Grades must be a list of the numbers {', '.join(map(str, numbers))}.")
    return matches.argmax(1)


def series_colours(count: int) -> list[str]:
    return [SERIES[number % len(SERIES)] for number in range(count)]


class Picture(Figure):
    """A Figure that a notebook can show and that pyplot does not hold on to."""

    photographic = False  # JPEG keeps a notebook of photographs small

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        kind = "jpeg" if self.photographic else "png"
        file = io.BytesIO()
        self.savefig(file, format=kind)
        return {f"image/{kind}": file.getvalue()}


def blank_figure(width: float, height: float) -> Picture:
    figure = Picture(figsize=(width, height), dpi=96, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def panels(
    columns: int = 1, rows: int = 1, width: float = 3.3, height: float = 3.0, **options: Any
) -> tuple[Picture, list[Axes]]:
    """A figure and its axes, row by row. `width` and `height` are one panel's, in inches."""
    figure = blank_figure(columns * width, rows * height)
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def label(axis: Axes, title: str = "", x: str = "", y: str = "", **fixed: Any) -> None:
    """Name a panel and its axes. Limits given as `xlim` and `ylim` stay fixed."""
    axis.set_title(title, fontsize=10.5, parse_math=False)
    axis.set_xlabel(x, parse_math=False)
    axis.set_ylabel(y, parse_math=False)
    axis.set(**fixed)


def dotted(draw: Callable[..., Any], at: Any) -> None:
    """Mark a value, if there is one, with `axis.axhline` or `axis.axvline`."""
    if at is not None:
        draw(as_floats(at).item(), color="black", linestyle=":", linewidth=1)


def name_ticks(side: Axis, names: Iterable[object], first: float = 0) -> None:
    """Write `names` along `axis.xaxis` or `axis.yaxis`, one unit apart."""
    texts = [str(name) for name in names]
    side.set_ticks(first + np.arange(len(texts)), texts, parse_math=False)


def legend(
    owner: Figure | SubFigure | Axes, handles: Sequence[Any], names: Iterable[Any], **options: Any
) -> None:
    # Named afterwards, because matplotlib 3.9 drops an entry that begins with an underscore.
    made = owner.legend(handles, [""] * len(handles), frameon=False, **options)
    for text, name in zip(made.get_texts(), names, strict=False):
        text.set(text=str(name), parse_math=False)


def line_handles(colours: Iterable[Any], **look: Any) -> list[Line2D]:
    return [Line2D([], [], color=colour, **look) for colour in colours]


def key(
    figure: Figure | SubFigure, names: Sequence[object], colours: Sequence[Any], **look: Any
) -> None:
    """A legend under the panels, where it hides nothing."""
    handles = line_handles(colours[: len(names)], **look)
    columns = min(len(names), int(figure.bbox.width / figure.dpi / 1.5))
    legend(figure, handles, names, loc="outside lower center", ncols=columns)


def grade_key(figure: Figure | SubFigure, names: Sequence[str]) -> None:
    key(figure, titles(names), grade_colours(len(names)), **DOTS)
