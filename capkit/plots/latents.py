"""Pictures of latent vectors and their priors."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from torch import Tensor
from torch.distributions import Distribution

from capkit.plots.style import (
    GREY,
    SERIES,
    as_array,
    grade_colours,
    grade_key,
    key,
    label,
    panels,
    series_colour,
)


def densities(samples: Tensor, fits: Mapping[str, Distribution]) -> Figure:
    """A histogram of `samples` (n,) under each one-dimensional distribution's density."""
    figure, (axis,) = panels(width=7.5, height=3.2)
    low, high = np.quantile(as_array(samples), [0.001, 0.995])
    grid = torch.linspace(low - (high - low) / 6, high, 400)
    axis.hist(as_array(samples), grid[::5].tolist(), density=True, color="#D5D5D5", label="samples")
    for number, (name, fit) in enumerate(fits.items()):
        dashes = ("-", "-", "--")[number % 3]  # so that a curve lying on another still shows
        axis.plot(grid, fit.log_prob(grid).exp(), dashes, color=series_colour(number), label=name)
    label(axis, x="value", y="density")
    axis.legend(frameon=False)
    return figure


def quantiles(z: Tensor, fits: Mapping[str, Distribution], coordinates: Sequence[int]) -> Figure:
    """Q–Q plots of some columns of `z` (n, d) against distributions of batch shape (d,)."""
    figure, axes = panels(len(coordinates), height=3.4)
    levels = (torch.arange(len(z))[:, None] + 0.5) / len(z)
    for number, fit in enumerate(fits.values()):
        expected = fit.icdf(levels)
        for axis, column in zip(axes, coordinates, strict=True):
            seen = as_array(z[:, column].sort().values)
            axis.plot(expected[:, column], seen, ".", color=series_colour(number), ms=3)
    for axis, column in zip(axes, coordinates, strict=True):
        middle = float(z[:, column].median())
        axis.axline((middle, middle), slope=1, color=GREY, linewidth=1)
        label(axis, f"coordinate {column}", "fitted quantile", "latent's quantile")
    key(figure, list(fits), SERIES, marker="o", linestyle="")
    return figure


def clouds(
    points: Mapping[str, ArrayLike],
    grades: ArrayLike | None = None,
    names: Sequence[str] = (),
    *,
    behind: ArrayLike | None = None,
    unit: str = "z",
    shared: bool = True,
) -> Figure:
    """A panel for each titled (n, 2) array, coloured by grade, over grey points `behind`."""
    width = min(3.4, 10.5 / len(points))
    figure, axes = panels(len(points), 1, width, width + 0.4, sharex=shared, sharey=shared)
    colours = SERIES[0] if grades is None else grade_colours(len(names))[as_array(grades)]
    for axis, (title, cloud) in zip(axes, points.items(), strict=True):
        if behind is not None:
            axis.scatter(
                as_array(behind)[:, 0], as_array(behind)[:, 1], s=8, color="#C8C8C8", linewidths=0
            )
        axis.scatter(
            as_array(cloud)[:, 0], as_array(cloud)[:, 1], s=11, color=colours, linewidths=0
        )
        label(axis, title, f"{unit} 1", f"{unit} 2")
    if grades is not None:
        grade_key(figure, names)
    return figure
