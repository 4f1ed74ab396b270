"""One model's page of the atlas: where it puts each image, and the ways to colour the dots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from capkit.data.scales import titles
from capkit.plots.style import DOTS, GREY, SERIES, grade_colours, label, legend, line_handles

DIVERGING = ("#b2440a", "#f0a05a", "#b4b4b4", "#62b0e0", "#0a5ca8")
ERRORS = ("2 or more too low", "1 too low", "correct", "1 too high", "2 or more too high")
DIFFICULTIES = ("below 0.1 (hard)", "0.1 to 0.3", "0.3 to 0.6", "0.6 to 0.9", "above 0.9 (easy)")
HARD_TO_EASY = ("#8c1070", "#d6456c", "#f58f5e", "#e3c47c", "#b4b4b4")
LEANS = ("σℓ over twice σr", "σℓ wider", "within 10%", "σr wider", "σr over twice σℓ")


@dataclass
class Map:
    """Every array has a row for each image. The site builds these from recorded arrays."""

    title: str
    names: Sequence[str]
    splits: Sequence[str]
    truth: np.ndarray  # from 0, and negative where the grade is unknown
    probabilities: np.ndarray
    points: dict[str, np.ndarray]  # (n, 2), under "pca" and, once it is computed, "tsne"
    explained: float  # the share of the variance in the two principal components
    sigma: np.ndarray | None = None  # σℓ and σr
    prior: np.ndarray | None = None  # draws, in the plane of the principal components
    decodes: bool = False

    def colourings(self) -> dict[str, tuple[np.ndarray, Sequence[str], Sequence[str]]]:
        """For each: every image's level, or else −1, and the levels' names and colours."""
        predicted, known = self.probabilities.argmax(1), self.truth >= 0
        scale = titles(self.names), [*map(to_hex, grade_colours(len(self.names)))]
        found: dict[str, Any] = {"predicted": (predicted, *scale)}
        if known.any():
            p_t = self.probabilities[np.arange(len(known)), self.truth.clip(0)]
            error = (predicted - self.truth).clip(-2, 2) + 2
            ease = np.digitize(p_t, [0.1, 0.3, 0.6, 0.9])
            found["grade"] = np.where(known, self.truth, -1), *scale
            found["error"] = np.where(known, error, -1), ERRORS, DIVERGING
            found["difficulty"] = np.where(known, ease, -1), DIFFICULTIES, HARD_TO_EASY
        if self.sigma is not None:
            lean = np.digitize(self.sigma[:, 1] / self.sigma[:, 0], [1 / 2, 1 / 1.1, 1.1, 2])
            found["lean"] = lean, LEANS, DIVERGING
        return found

    def for_the_page(self) -> dict[str, Any]:
        return vars(self) | {"colourings": self.colourings()}

    def draw(self, axis: Axes, view: str, colour: str, prior: bool) -> None:
        """A still picture. It has only the dots, so that a saved notebook holds no photograph."""
        small = np.array(self.splits) == "train"
        levels, names, colours = self.colourings().get(colour, (np.full(len(small), -1), [], []))
        shades, (x, y) = np.array([*colours, GREY])[levels], self.points[view].T
        for rows, size, alpha in ((small, 7, 0.6), (~small, 22, 1)):
            axis.scatter(x[rows], y[rows], size, shades[rows], alpha=alpha, lw=0)
        words = f"PCA, with {self.explained:.0%} of the variance" if view == "pca" else "t-SNE"
        words += "\nsmall dots: training images" if small.any() else ""
        if prior and view == "pca" and self.prior is not None:
            axis.plot(*self.prior.T, "+", color=SERIES[1], alpha=0.3, ms=3, mew=0.7)
            words += "\ncrosses: draws from the prior"
        label(axis, self.title, words, xticks=[], yticks=[], aspect="equal", adjustable="datalim")
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18), "ncols": 2, "fontsize": 9}
        legend(axis, line_handles(colours, **DOTS), names, **below)
