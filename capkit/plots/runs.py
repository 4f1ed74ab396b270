"""Pictures of training runs and of their predictions."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from capkit.data.scales import own_numbers
from capkit.evaluation.arrays import as_floats, to_numpy
from capkit.plots import style
from capkit.plots.data import photographs
from capkit.plots.tables import draw_heat_map, draw_lines
from capkit.utils.messages import unknown_name
from capkit.zoo.lesion_probe import LESIONS

LESION_COLOURS = ("#00D9FF", "#1F4FFF", "#22DD22", "#E860FF")  # none is a retina's
ABOVE: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (-0.03, 0.98), "fontsize": 9}
TIGHT: dict[str, Any] = {"handlelength": 1, "columnspacing": 0.7, "handletextpad": 0.3}


def curves(
    history: Any, groups: Mapping[str, Sequence[str]] | None = None, *, best: int | None = None
) -> Figure:
    """Draw `Run.history`, or what `fit` returns, with a dotted line at the epoch `best`.

    `groups` has each panel's label and columns: by default, the loss and the validation QWK.
    """
    history = pd.DataFrame(history).set_index("epoch", drop=False)
    if groups is None:
        kappas = [name for name in history if name.endswith("_qwk") and name != "val_qwk"]
        groups = {"training loss": ["loss"]} | ({"validation QWK": kappas} if kappas else {})
    rows = 1 if len(groups) <= 3 else 2
    figure, axes = style.panels(math.ceil(len(groups) / rows), rows, height=2.7)
    for axis, (title, names) in zip(axes, groups.items(), strict=False):
        if unknown := [name for name in names if name not in history]:
            raise unknown_name("history column", unknown[0], history.columns)
        handles = draw_lines(axis, history[list(names)], marker=".")
        style.dotted(axis.axvline, best)
        axis.locator_params("x", nbins=6, integer=True, min_n_ticks=1)
        # The axis already says "validation QWK", so its lines are only "DR" and "DME".
        words = [style.in_words(name).removeprefix(f"{title}, ") for name in names]
        fitting = max(1, 34 // (max(map(len, words), default=0) + 4))
        style.legend(axis, handles, words, ncols=fitting, **ABOVE, **TIGHT)
        style.label(axis, x="epoch", y=title)
    for axis in axes[len(groups) :]:
        axis.remove()
    return figure


def confusions(pairs: Mapping[str, tuple[Any, Any]]) -> Figure:
    """Draw confusion matrices, shaded by the share of each true grade so that rare ones show.

    Each title has a pair of true grades (n,) and probabilities (n, C), as `Run.graded` gives.
    Probabilities in a table, as columns such as ``dr_p1`` to ``dr_p5``, state the scale, and the
    grades beside them are then in those numbers.
    """
    figure, axes = style.panels(len(pairs), height=3.2)
    for axis, (title, pair) in zip(axes, pairs.items(), strict=True):
        grades, probabilities = pair
        stated, values = _stated_numbers(probabilities), as_floats(probabilities)
        if not np.isfinite(values).all():
            raise ValueError(f"Some probabilities of {title!r} are missing. Leave out those rows.")
        names = getattr(pair, "names", None)
        numbers = stated or (range(values.shape[1]) if names is None else own_numbers(names))
        truth = style.places(grades, numbers, own=bool(stated))
        counts = confusion_matrix(truth, values.argmax(1), labels=range(values.shape[1]))
        draw_confusion(axis, counts, title, numbers)
    return figure


def _stated_numbers(probabilities: Any) -> list[int]:
    columns = getattr(probabilities, "columns", ())
    numbers = [int(found[1]) for name in columns if (found := re.search(r"_p(-?\d+)$", str(name)))]
    if numbers and len(set(numbers)) < len(columns):
        raise ValueError("Give one task's probabilities alone, as in table.filter(like='dr_p').")
    return numbers


def draw_confusion(axis: Axes, counts: np.ndarray, title: str, numbers: Sequence[int] = ()) -> None:
    draw_heat_map(axis, counts / counts.sum(1, keepdims=True).clip(1), counts.astype(str))
    for side in (axis.xaxis, axis.yaxis):
        style.name_ticks(side, numbers or range(len(counts)), first=0.5)
    style.label(axis, title, "predicted grade", "true grade")


def draw_evidence(axis: Axes, picture: np.ndarray, heat: np.ndarray) -> None:
    """Lay the positive part of an activation map, scaled by its peak, over its photograph."""
    strength = heat.clip(0) / max(heat.max(), 1e-12)
    axis.imshow(picture[..., 1], cmap="gray")  # green shows lesions best
    axis.imshow(strength, cmap="inferno", vmin=0, vmax=1, alpha=0.75 * strength**0.5)


def lesions(
    pixels: np.ndarray, found: np.ndarray, titles: Sequence[str] = (), *, level: float = 0.4
) -> Figure:
    """Draw `Run.pixels`, and below them outline where `Run.lesions` is more likely than `level`."""
    pictures = [to_numpy(picture) for picture in pixels]
    figure = photographs({"photograph": pictures, "lesions found": [None] * len(pictures)}, titles)
    for axis, picture, maps in zip(figure.axes[len(pictures) :], pictures, found, strict=True):
        draw_lesions(axis, picture, as_floats(maps), level)
    style.key(figure, LESIONS, LESION_COLOURS, linewidth=3)
    return figure


def draw_lesions(axis: Axes, picture: np.ndarray, found: np.ndarray, level: float = 0.4) -> None:
    axis.imshow(picture)
    for probabilities, colour in zip(found, LESION_COLOURS, strict=True):
        if probabilities.min() < level < probabilities.max():
            axis.contour(probabilities, [level], colors=colour, linewidths=0.9)
