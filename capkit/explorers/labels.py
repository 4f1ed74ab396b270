"""Explorers of soft labels."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes

from capkit import Dataset, objectives
from capkit.data.scales import DR_GRADES, own_numbers, titles
from capkit.evaluation import confusion, grading_costs, score
from capkit.explorers.explorer import Explorer, Scene, caption, draw_cells, draw_map, slider
from capkit.explorers.eyes import Eyes
from capkit.explorers.heads import head_eyes, train_head
from capkit.plots.style import SERIES, label, name_ticks, panels

MAP_WIDTHS = (0.2, 0.4, 0.7, 1.0, 1.5, 3.0)
LR, PENALTY = 0.01, 0.25  # as in lesson 03
COST_OF_TOO_LOW = 2  # for each grade; one too high costs 1


def soft_label_head_numbers(training: Eyes, held_out: Eyes, left: float, right: float) -> dict:
    """Train a head. Gives its validation scores, the mean `cost`, and the `confusion` matrix."""
    size, truth = len(training.names), held_out.truth
    targets = objectives.soft_labels(training.grades, left, right, size)
    head = train_head(training, lambda z, _: objectives.soft_label_loss(z, targets), LR, PENALTY)
    probabilities = head(held_out.inputs)[-1].softmax(1)
    counts = confusion(truth, probabilities.argmax(1), size)
    cost = (counts * grading_costs(size, under=COST_OF_TOO_LOW)).sum() / counts.sum()
    return {**score(truth, probabilities), "cost": cost, "confusion": counts}


def soft_labels(names: Sequence[str] = DR_GRADES) -> Explorer:
    """Explore the soft label of a grade, and the two half-Gaussians of widths σℓ and σr over it."""
    figure, (axis,) = panels(width=6.6, height=3.3)
    _label_frame(axis, len(names))
    name_ticks(axis.xaxis, titles(names, "\n"))

    def draw(sigma_left: float, sigma_right: float, grade: int) -> None:
        _draw_label(axis, sigma_left, sigma_right, grade, len(names))

    grade = ipywidgets.IntSlider(len(names) // 2, min=0, max=len(names) - 1, description="grade")
    return Explorer(Scene(figure, draw), **_sigmas(), grade=grade)


def soft_label_head(data: Dataset, *, preset: str = "laptop", seed: int = 0) -> Explorer:
    """Explore a head on frozen features, retrained whenever a slider for σℓ or σr is let go.

    Two maps show the cost of its errors and its QWK for 36 pairs of widths, and a dot marks the
    sliders' place. An answer costs 2 for each grade too low, and 1 for each grade too high.

    The head learns the first task of `data`, and is scored on the validation split or else on a
    quarter of the training split, against the grades from before any `Dataset.with_wrong_labels`.
    """
    eyes, numbers = head_eyes(data, preset, seed), own_numbers(data.grade_names[data.tasks[0]])
    size, retrain = len(numbers), cache(partial(soft_label_head_numbers, *eyes))

    figure, (target, matrix, costs, qwks) = panels(2, 2, width=4.3, height=3.0)
    _label_frame(target, size, f"The soft label of grade {numbers[size // 2]}")
    label(matrix, "The retrained head, on validation images", "predicted grade", "true grade")
    for side in (target.xaxis, matrix.xaxis, matrix.yaxis):
        name_ticks(side, numbers)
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
    """The bars of a soft label, and the two half-Gaussians that pass through them."""
    target = objectives.soft_labels(torch.tensor(grade), left, right, size).numpy()
    axis.bar(range(size), target, width=0.5, color="#D9D9D9")
    height = target[grade] * np.exp(-0.5)  # of a Gaussian, one width from its peak
    for end, name, reach, colour, head, align in (
        (-0.6, "σℓ", -left, SERIES[0], "<", "right"),
        (size - 0.4, "σr", right, SERIES[1], ">", "left"),
    ):
        xs = np.linspace(grade, end, 100)
        axis.plot(xs, target[grade] * np.exp(-(((xs - grade) / reach) ** 2) / 2), c=colour, lw=2)
        # A width that runs off the scale gets no arrowhead, which would understate it.
        fits = -0.55 < grade + reach < size - 0.45
        look: dict[str, Any] = {"marker": head, "markevery": [1], "ms": 5} if fits else {"ls": ":"}
        axis.plot([grade, grade + reach], [height, height], color=colour, linewidth=1.2, **look)
        # Above the peak, where neither a curve nor the other name can be.
        x, y = grade + np.sign(reach) * 0.08, target[grade] + 0.04
        axis.text(x, y, name, color=colour, ha=align, size=12)
    below, above = target[:grade].sum(), target[grade + 1 :].sum()
    caption(axis, f"{below:.0%} below the grade, {target[grade]:.0%} on it, {above:.0%} above", 10)
