"""Explorers of soft labels. Each `…_numbers` computes what its explorer draws."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes

from capkit import objectives
from capkit.data.dataset import Dataset
from capkit.data.scales import DR_GRADES
from capkit.evaluation import confusion, grading_costs, score
from capkit.explorers.explorer import Explorer, Scene, caption, draw_cells, draw_map, slider
from capkit.explorers.heads import Eyes, frozen_eyes, train_head
from capkit.plots.style import SERIES, label, name_ticks, panels

MAP_WIDTHS = (0.2, 0.4, 0.7, 1.0, 1.5, 3.0)
LR, PENALTY = 0.01, 0.25  # as in lesson 03
COST_OF_TOO_LOW = 2  # for each grade; one too high costs 1


def soft_label_numbers(
    sigma_left: float, sigma_right: float, grade: int, num_grades: int
) -> dict[str, np.ndarray]:
    """The `target`, and as rows x and y the `left` and `right` half-Gaussians through its bars."""
    target = objectives.soft_labels(torch.tensor(grade), sigma_left, sigma_right, num_grades)
    numbers = {"target": target.numpy()}
    for side, sigma, end in (("left", sigma_left, -0.6), ("right", sigma_right, num_grades - 0.4)):
        x = np.linspace(grade, end, 100)
        y = numbers["target"][grade] * np.exp(-((x - grade) ** 2) / (2 * sigma**2))
        numbers[side] = np.stack([x, y])
    return numbers


def soft_label_head_numbers(eyes: Eyes, sigma_left: float, sigma_right: float) -> dict[str, Any]:
    """Train a head. Gives its validation scores, the mean `cost`, and the `confusion` matrix."""
    size = eyes.num_grades
    features, labels, _ = eyes.split("train")
    targets = objectives.soft_labels(labels, sigma_left, sigma_right, size)
    head = train_head(
        features, size, lambda logits, _: objectives.soft_label_loss(logits, targets), LR, PENALTY
    )
    held_out, _, truth = eyes.split("validation")
    probabilities = head(held_out)[-1].softmax(1)
    counts = confusion(truth, probabilities.argmax(1), size)
    cost = (counts * grading_costs(size, under=COST_OF_TOO_LOW)).sum() / counts.sum()
    return {**score(truth, probabilities), "cost": cost, "confusion": counts}


def soft_labels(names: Sequence[str] = DR_GRADES) -> Explorer:
    """Explore the soft label of a grade, and the two half-Gaussians of widths σℓ and σr over it.

    Parameters
    ----------
    names : sequence of str, optional
        The name of every grade. By default, the five grades of DR.

    Returns
    -------
    Explorer
        With the controls ``sigma_left``, ``sigma_right`` and ``grade``.

    Examples
    --------
    >>> from capkit import explorers
    >>> explorer = explorers.soft_labels(["mild", "moderate", "severe"])
    >>> explorer.controls["sigma_right"].value = 2.0
    """
    figure, (axis,) = panels(width=6.6, height=3.3)
    _label_frame(axis, len(names))
    name_ticks(axis.xaxis, [f"{grade}\n{name}" for grade, name in enumerate(names)])

    def draw(sigma_left: float, sigma_right: float, grade: int) -> None:
        _draw_label(axis, sigma_left, sigma_right, grade, len(names))

    return Explorer(
        Scene(figure, draw),
        **_sigmas(),
        grade=ipywidgets.IntSlider(len(names) // 2, min=0, max=len(names) - 1, description="grade"),
    )


def soft_label_head(data: Dataset, *, preset: str = "laptop", seed: int = 0) -> Explorer:
    """Explore a head on frozen features, retrained whenever a slider for σℓ or σr is let go.

    Two maps show the cost of its errors and its QWK for 36 pairs of widths, and a dot marks the
    sliders' place. An answer costs 2 for each grade too low, and 1 for each grade too high.

    Parameters
    ----------
    data : Dataset
        The head learns its first task. It is scored on the validation split, or else on a quarter
        of the training split, against the grades from before any `Dataset.with_wrong_labels`.
    preset : str, default "laptop"
        Chooses the encoder and the size of the pictures, as in `capkit.train`.
    seed : int, default 0
        Draws the validation split.

    Returns
    -------
    Explorer
        With the controls ``sigma_left`` and ``sigma_right``.

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> explorer = capkit.explorers.soft_label_head(data, preset="smoke")
    """
    eyes = frozen_eyes(data, preset, seed)
    size, retrain = eyes.num_grades, cache(partial(soft_label_head_numbers, eyes))

    figure, (target, matrix, costs, qwks) = panels(2, 2, width=4.3, height=3.0)
    _label_frame(target, size, f"The soft label of grade {size // 2}")
    label(matrix, "The retrained head, on validation eyes", "predicted grade", "true grade")
    matrix.set(xticks=range(size), yticks=range(size))
    matrix.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5 - size / 4))  # room for a caption
    matrix.spines["left"].set_bounds(-0.5, size - 0.5)
    marks = []
    for axis, name, title in ((costs, "cost", "Mean cost of errors"), (qwks, "qwk", "QWK")):
        values = {r: {left: retrain(left, r)[name] for left in MAP_WIDTHS} for r in MAP_WIDTHS}
        marks.append(draw_map(axis, pd.DataFrame(values), low_is_good=name == "cost"))
        label(axis, f"{title}: darker is better", "σr, above the grade", "σℓ, below the grade")

    def draw(sigma_left: float, sigma_right: float) -> None:
        _draw_label(target, sigma_left, sigma_right, size // 2, size)
        found = retrain(sigma_left, sigma_right)
        counts = found["confusion"]  # shaded by share, so that rare grades can be read too
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        draw_cells(matrix, shares, counts, va="center", size=9)
        errors = f"{found['under_grading']:.0%} too low, {found['over_grading']:.0%} too high"
        caption(matrix, f"{errors}\nmean cost {found['cost']:.2f}, QWK {found['qwk']:.2f}")
        for mark in marks:
            mark([sigma_right], sigma_left)

    return Explorer(Scene(figure, draw, slow=True), **_sigmas(continuous_update=False))


def _sigmas(**options: Any) -> dict[str, ipywidgets.FloatSlider]:
    return {
        "sigma_left": slider("σℓ", 0.4, 0.2, 3, **options),
        "sigma_right": slider("σr", 1.2, 0.2, 3, **options),
    }


def _label_frame(axis: Axes, size: int, title: str = "") -> None:
    limits = {"xlim": (-0.6, size - 0.4), "ylim": (0, 1.3), "yticks": [0, 0.25, 0.5, 0.75, 1]}
    label(axis, title, "grade", "target probability", xticks=range(size), **limits)


def _draw_label(axis: Axes, left: float, right: float, grade: int, size: int) -> None:
    numbers = soft_label_numbers(left, right, grade, size)
    target = numbers["target"]
    axis.bar(range(size), target, width=0.5, color="#D9D9D9")
    height = target[grade] * np.exp(-0.5)  # of a Gaussian, one width from its peak
    for side, name, reach, colour, head, align in (
        ("left", "σℓ", -left, SERIES[0], "<", "right"),
        ("right", "σr", right, SERIES[1], ">", "left"),
    ):
        axis.plot(*numbers[side], color=colour, linewidth=2)
        # A width that runs off the scale gets no arrowhead, which would understate it.
        fits = -0.55 < grade + reach < size - 0.45
        look: dict[str, Any] = {"marker": head, "markevery": [1], "ms": 5} if fits else {"ls": ":"}
        axis.plot([grade, grade + reach], [height, height], color=colour, linewidth=1.2, **look)
        # Above the peak, where neither a curve nor the other name can be.
        x, y = grade + np.sign(reach) * 0.08, target[grade] + 0.04
        axis.text(x, y, name, color=colour, ha=align, size=12)
    below, above = target[:grade].sum(), target[grade + 1 :].sum()
    caption(
        axis, f"{below:.0%} below the grade, {target[grade]:.0%} on it, {above:.0%} above", size=10
    )
