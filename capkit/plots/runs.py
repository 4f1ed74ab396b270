"""Pictures of training runs and of their predictions."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from capkit import evaluation
from capkit.evaluation.arrays import as_floats, as_grades, to_numpy
from capkit.plots.data import photographs
from capkit.plots.style import (
    GREY,
    SERIES,
    grade_colours,
    grade_key,
    in_words,
    key,
    label,
    legend,
    name_ticks,
    panels,
)
from capkit.plots.tables import draw_heat_map, draw_lines, estimates
from capkit.utils.messages import unknown_name
from capkit.zoo.lesion_probe import LESIONS

if TYPE_CHECKING:
    from capkit.runs.run import Run

LESION_COLOURS = ("#00D9FF", "#1F4FFF", "#22DD22", "#E860FF")  # none is a retina's


def curves(
    history: pd.DataFrame | list[dict],
    groups: Mapping[str, Sequence[str]] | None = None,
    *,
    best: int | None = None,
) -> Figure:
    """Draw a run's history, epoch by epoch.

    Parameters
    ----------
    history : DataFrame or list of dict
        `Run.history`, what `fit` returns, or any table with a column ``epoch``.
    groups : mapping of str to sequence of str, optional
        Each panel's label and columns. By default, the training loss and validation QWK.
    best : int, optional
        The epoch at which to draw a dotted line, such as `Run.best_epoch`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> run = capkit.train("ce", data, preset="smoke", size=32, epochs=2, progress=False)
    >>> figure = capkit.plots.curves(run.history, best=run.best_epoch)
    """
    history = pd.DataFrame(history)
    if groups is None:
        kappas = [name for name in history if name.endswith("_qwk") and name != "val_qwk"]
        groups = {"training loss": ["loss"]} | ({"validation QWK": kappas} if kappas else {})
    rows = 1 if len(groups) <= 3 else 2
    figure, axes = panels(math.ceil(len(groups) / rows), rows, height=2.7)
    for axis, (title, names) in zip(axes, groups.items(), strict=False):
        for name in names:
            if name not in history:
                raise unknown_name("history column", name, history.columns)
        handles = draw_lines(axis, history.set_index("epoch", drop=False)[list(names)], marker=".")
        if best is not None:
            axis.axvline(best, color="black", linestyle=":", linewidth=1)
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        # The axis already says "validation QWK", so its lines are only "DR" and "DME".
        words = [in_words(name).removeprefix(f"{title}, ") for name in names]
        legend(
            axis,
            handles,
            words,
            fontsize=9,
            ncols=max(1, 34 // (max(map(len, words), default=0) + 4)),  # as many as fit
            loc="lower left",
            bbox_to_anchor=(-0.03, 0.98),
            handlelength=1,
            columnspacing=0.7,
            handletextpad=0.3,
        )
        label(axis, x="epoch", y=title)
    for axis in axes[len(groups) :]:
        axis.remove()
    return figure


def confusions(pairs: Mapping[str, tuple[ArrayLike, np.ndarray]]) -> Figure:
    """Draw confusion matrices, shaded by the share of each true grade so that rare ones show.

    Parameters
    ----------
    pairs : mapping of str to (grades, probabilities)
        Each panel's title, true grades (n,) and probabilities (n, C), as `Run.graded` gives.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from capkit import plots
    >>> figure = plots.confusions({"test": ([0, 1, 1], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])})
    """
    figure, axes = panels(len(pairs), height=3.2)
    for axis, (title, (grades, probabilities)) in zip(axes, pairs.items(), strict=True):
        probabilities = as_floats(probabilities)
        counts = evaluation.confusion(grades, probabilities.argmax(1), probabilities.shape[1])
        draw_confusion(axis, counts, title)
    return figure


def draw_confusion(axis: Axes, counts: np.ndarray, title: str, numbers: Sequence[int] = ()) -> None:
    draw_heat_map(axis, counts / counts.sum(1, keepdims=True).clip(1), counts.astype(str))
    for side in (axis.xaxis, axis.yaxis):
        name_ticks(side, numbers or range(len(counts)), first=0.5)
    label(axis, title, "predicted grade", "true grade")


def scores(runs: Mapping[str, "Run"], score: str = "qwk") -> Figure:
    """Draw one score of each run and task, on validation and on test, with 95% intervals.

    Parameters
    ----------
    runs : mapping of str to Run
        Finished runs, by name.
    score : str, default "qwk"
        Any that `capkit.score` gives.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> run = capkit.train("ce", data, preset="smoke", size=32, epochs=1, progress=False)
    >>> figure = capkit.plots.scores({"cross-entropy": run}, "accuracy")
    """
    from capkit.runs.results import warn_of_other_photographs  # which loads the zoo

    warn_of_other_photographs(runs.values(), "test")
    by_run = {name: run.intervals for name, run in runs.items()}
    table = pd.concat(by_run, names=["run"]).reset_index()
    if score not in set(table["score"]):
        raise unknown_name("score", score, table["score"].unique())
    table = table[table["score"] == score].rename(columns={"value": score})
    table["name"] = table["run"] + ", " + table["task"].str.upper()
    return estimates(table, score, row="name", colour="split")


def reliability(pairs: Mapping[str, tuple[ArrayLike, ArrayLike]], bins: int = 10) -> Figure:
    """Draw accuracy against confidence. Below the diagonal, the grader is too sure.

    Parameters
    ----------
    pairs : mapping of str to (grades, probabilities)
        Each panel's title, true grades (n,) and probabilities (n, C), as `Run.graded` gives.
    bins : int, default 10
        The number of equal bins of confidence. A dot's area is its bin's share of the images.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from capkit import plots
    >>> figure = plots.reliability({"test": ([0, 0, 0, 1], [[0.9, 0.1]] * 4)})
    >>> figure.axes[0].get_title()
    'test: ECE 0.15'
    """
    figure, axes = panels(len(pairs), height=3.3)
    for axis, (title, (grades, probabilities)) in zip(axes, pairs.items(), strict=True):
        table = evaluation.reliability(grades, probabilities, bins)
        error = evaluation.calibration_error(grades, probabilities, bins)
        axis.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        areas = 600 * table["images"] / table["images"].sum()
        axis.scatter(table["confidence"], table["accuracy"], areas, SERIES[0], clip_on=False)
        limits = {"xlim": (0, 1), "ylim": (0, 1)}
        label(axis, f"{title}: ECE {error:.2f}", "confidence", "share correct", **limits)
    return figure


def weights_by_epoch(weights: ArrayLike, grades: ArrayLike, names: Sequence[str]) -> Figure:
    """Draw each image's weight in the loss at each epoch, beside each grade's mean.

    Parameters
    ----------
    weights : array-like of shape (epochs, n)
        From 0 to 1.
    grades : array-like of shape (n,)
        Each image's grade.
    names : sequence of str
        The name of every grade.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import torch
    >>> from capkit import plots
    >>> figure = plots.weights_by_epoch(torch.rand(5, 4), [0, 0, 1, 1], ["healthy", "ill"])
    """
    weights, grades = as_floats(weights), as_grades(grades, len(names))
    figure, (each, means) = panels(2, width=4.6, height=3.5)
    easiest_first = weights[:, np.argsort(-weights.mean(0))].T
    image = each.imshow(
        easiest_first, aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="none"
    )
    figure.colorbar(image, ax=each, label="weight")
    label(each, "Every training image", "epoch", "images, easiest first")

    for grade, colour in enumerate(grade_colours(len(names))):
        if grade in grades:
            means.plot(weights[:, grades == grade].mean(1), color=colour, linewidth=2)
    label(means, "Mean of each grade", "epoch", "weight", ylim=(0, 1.02))
    grade_key(figure, names)
    return figure


def activations(pixels: np.ndarray, maps: np.ndarray, titles: Sequence[str] = ()) -> Figure:
    """Draw photographs, and below them where the evidence lies, as `Run.activation_maps` gives.

    Parameters
    ----------
    pixels : array-like of shape (n, height, width, 3)
        The photographs.
    maps : array-like of shape (n, height, width)
        The evidence. Each map is scaled by its own peak, and only its positive part shows.
    titles : sequence of str, optional
        A title for each photograph.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> run = capkit.train("ce", data, preset="smoke", size=32, epochs=1, progress=False)
    >>> figure = capkit.plots.activations(*run.activation_maps(data.table["path"][:2]))
    """
    pictures = [to_numpy(picture) for picture in pixels]
    figure = photographs({"photograph": pictures, "evidence": [None] * len(pictures)}, titles)
    for axis, picture, heat in zip(figure.axes[len(pictures) :], pictures, maps, strict=True):
        draw_evidence(axis, picture, as_floats(heat))
    return figure


def draw_evidence(axis: Axes, picture: np.ndarray, heat: np.ndarray) -> None:
    strength = heat.clip(0) / max(heat.max(), 1e-12)
    axis.imshow(picture[..., 1], cmap="gray")  # green shows lesions best
    axis.imshow(strength, cmap="inferno", vmin=0, vmax=1, alpha=0.75 * strength**0.5)


def lesions(
    pixels: np.ndarray, found: np.ndarray, titles: Sequence[str] = (), *, level: float = 0.4
) -> Figure:
    """Draw photographs, and below them an outline around each lesion that was found.

    Parameters
    ----------
    pixels : array-like of shape (n, size, size, 3)
        From `Run.pixels`.
    found : array-like of shape (n, 4, size, size)
        From `Run.lesions`.
    titles : sequence of str, optional
        A title for each photograph.
    level : float, default 0.4
        The probability at which to draw the outline.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> run = capkit.train("lesions", data, preset="smoke", progress=False)
    >>> paths = data.table["path"][:2]
    >>> figure = capkit.plots.lesions(run.pixels(paths), run.lesions(paths))
    """
    pictures = [to_numpy(picture) for picture in pixels]
    figure = photographs({"photograph": pictures, "lesions found": [None] * len(pictures)}, titles)
    for axis, picture, maps in zip(figure.axes[len(pictures) :], pictures, found, strict=True):
        draw_lesions(axis, picture, as_floats(maps), level)
    key(figure, LESIONS, LESION_COLOURS, linewidth=3)
    return figure


def draw_lesions(axis: Axes, picture: np.ndarray, found: np.ndarray, level: float = 0.4) -> None:
    axis.imshow(picture)
    for probabilities, colour in zip(found, LESION_COLOURS, strict=True):
        if probabilities.min() < level < probabilities.max():
            axis.contour(probabilities, [level], colors=colour, linewidths=0.9)
