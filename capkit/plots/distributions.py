"""Pictures of samples, of latent vectors and of their priors."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from capkit.data.scales import own_numbers
from capkit.evaluation.arrays import as_floats
from capkit.plots import style


def histograms(samples: Mapping[str, ArrayLike], x: str, *, mark: float | None = None) -> Figure:
    """Overlay named samples' histograms on shared bins, with a dotted line at `mark`."""
    figure, (axis,) = style.panels(width=6.6)
    arrays = [as_floats(values).ravel() for values in samples.values()]
    bins = np.histogram_bin_edges(np.concatenate(arrays), 30).tolist()
    for values, colour in zip(arrays, style.series_colours(len(arrays)), strict=True):
        axis.hist(values, bins, color=colour, alpha=0.6)
    style.dotted(axis.axvline, mark)
    style.label(axis, x=x, y="count")
    style.legend(figure, axis.containers, samples, loc="outside right center")
    return figure


def densities(samples: torch.Tensor, fits: Mapping[str, Any]) -> Figure:
    """Draw a histogram, without its farthest tails, under the densities that were fitted to it.

    `fits` names distributions, or a model's `prior`. For samples of shape (n, d), the d columns
    are pooled in the histogram, and their densities are averaged to match.
    """
    figure, (axis,) = style.panels(width=7.5, height=3.2)
    values = as_floats(samples).ravel()
    low, high = np.quantile(values, [0.001, 0.995])
    grid = torch.linspace(low - (high - low) / 6, high, 400)
    axis.hist(values, grid[::5].tolist(), density=True, color="#D5D5D5")
    for number, (name, fit) in enumerate(fits.items()):
        if isinstance(fit, torch.nn.Module):  # a model's prior, which may be on a GPU
            fit = copy.deepcopy(fit).cpu().distribution
        density = as_floats(fit.log_prob(grid[:, None]).exp())
        if (count := density.shape[1]) not in (1, values.size // len(samples)):
            raise ValueError(f"{name} has {count} coordinates, so give samples (n, {count}).")
        dashes = "--" if number % 3 == 2 else "-"  # so that a curve lying on another still shows
        axis.plot(grid, density.mean(1), dashes, color=style.series_colours(len(fits))[number])
    style.label(axis, x="value", y="density")
    style.legend(axis, [*axis.containers, *axis.lines], ["samples", *fits])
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
    """Draw named clouds of shape (n, d) side by side, coloured by `grades` on the scale `names`.

    More than two coordinates are drawn along each cloud's first two principal components.
    `behind` is grey points under every cloud, such as draws from a prior. `unit` names the axes,
    and `shared` gives all panels the same limits.
    """
    width = min(3.4, 10.5 / len(points))
    figure, axes = style.panels(len(points), 1, width, width + 0.4, sharex=shared, sharey=shared)
    colours: Any = style.SERIES[0]
    if grades is not None:
        if len(names) == 0:
            raise ValueError("To colour points by grade, give the grades' names too.")
        colours = np.array(style.grade_colours(len(names)))[
            style.places(grades, own_numbers(names))
        ]
        style.grade_key(figure, names)
    for axis, (title, cloud) in zip(axes, points.items(), strict=True):
        z, axis_name = as_floats(cloud), unit
        if z.ndim != 2 or z.shape[1] < 2:
            raise ValueError(f"{title} must have shape (n, 2) or more columns, not {z.shape}.")
        grey = z[:0] if behind is None else as_floats(behind)
        if z.shape[1] > 2:
            directions = np.linalg.svd(z - z.mean(0), full_matrices=False).Vh[:2].T
            z, grey = (z - z.mean(0)) @ directions, (grey - z.mean(0)) @ directions
            axis_name = "principal component"
        if behind is not None:
            axis.scatter(grey[:, 0], grey[:, 1], 8, "#C8C8C8", linewidth=0)
        axis.scatter(z[:, 0], z[:, 1], 11, colours, linewidth=0)
        style.label(axis, title, f"{axis_name} 1", f"{axis_name} 2")
    return figure
