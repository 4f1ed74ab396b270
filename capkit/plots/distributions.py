"""Pictures of samples, of latent vectors and of their priors."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import seaborn as sns
import torch
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.distributions import Distribution

from capkit.evaluation.arrays import as_floats, as_grades
from capkit.objectives.aggd import Prior
from capkit.plots.style import (
    DOTS,
    GREY,
    SERIES,
    grade_colours,
    grade_key,
    key,
    label,
    legend,
    panels,
    series_colours,
)


def histograms(samples: Mapping[str, ArrayLike], x: str, *, mark: float | None = None) -> Figure:
    """Overlay histograms on shared bins.

    Parameters
    ----------
    samples : mapping of str to array-like of shape (n,)
        Each sample's name and values. Their lengths may differ.
    x : str
        The label of the x axis.
    mark : float, optional
        Where to draw a dotted line.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import torch
    >>> from capkit import plots
    >>> samples = {"same": torch.randn(200), "shifted": torch.randn(200) + 1}
    >>> figure = plots.histograms(samples, "MMD²", mark=0)
    """
    figure, (axis,) = panels(width=6.6)
    arrays = [as_floats(values).ravel() for values in samples.values()]
    bins = np.histogram_bin_edges(np.concatenate(arrays), 30).tolist()
    colours = series_colours(len(arrays))
    for values, colour in zip(arrays, colours, strict=True):
        sns.histplot(x=values, bins=bins, color=colour, alpha=0.6, linewidth=0, ax=axis)
    if mark is not None:
        axis.axvline(as_floats(mark).item(), color="black", linestyle=":")
    label(axis, x=x, y="count")
    handles = [Patch(facecolor=colour, alpha=0.6) for colour in colours]
    legend(figure, handles, samples, loc="outside right center")
    return figure


def densities(samples: Tensor, fits: Mapping[str, Distribution]) -> Figure:
    """Draw a histogram under the densities that were fitted to it.

    Parameters
    ----------
    samples : Tensor of shape (n,) or (n, d)
        The values. The farthest tails are left out of the picture.
    fits : mapping of str to torch.distributions.Distribution
        Named distributions of one number, or of d, such as a model's `prior`. The d columns are
        pooled in the histogram, and their densities are averaged to match.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import torch
    >>> from capkit import plots
    >>> figure = plots.densities(torch.randn(500), {"normal": torch.distributions.Normal(0, 1)})
    """
    figure, (axis,) = panels(width=7.5, height=3.2)
    values = as_floats(samples).ravel()
    low, high = np.quantile(values, [0.001, 0.995])
    grid = torch.linspace(low - (high - low) / 6, high, 400)
    bars: dict[str, Any] = {"color": "#D5D5D5", "alpha": 1, "linewidth": 0}
    sns.histplot(x=values, bins=grid[::5].tolist(), stat="density", ax=axis, **bars)
    handles: list[Artist] = [Patch(**bars)]
    axis.set_prop_cycle(color=SERIES)
    for number, (name, fit) in enumerate(fits.items()):
        density = as_floats(_distribution(fit).log_prob(grid[:, None]).exp())
        if density.shape[1] not in (1, values.size // len(samples)):
            count = density.shape[1]
            raise ValueError(f"{name} has {count} coordinates, so give samples (n, {count}).")
        dashes = "--" if number % 3 == 2 else "-"  # so that a curve lying on another still shows
        handles += axis.plot(grid, density.mean(1), dashes)
    label(axis, x="value", y="density")
    legend(axis, handles, ["samples", *fits])
    return figure


def _distribution(fit: Distribution | Prior) -> Distribution:
    return copy.deepcopy(fit).cpu().distribution if isinstance(fit, Prior) else fit


def quantiles(z: Tensor, fits: Mapping[str, Distribution], coordinates: Sequence[int]) -> Figure:
    """Draw Q–Q plots of latent coordinates. A good fit lies along the diagonal.

    Parameters
    ----------
    z : Tensor of shape (n, d)
        The latent vectors.
    fits : mapping of str to torch.distributions.Distribution
        Named distributions of batch shape (d,) that have ``icdf``.
    coordinates : sequence of int
        The columns of `z` to draw, a panel for each.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import torch
    >>> from capkit import plots
    >>> z = torch.randn(100, 4)
    >>> normal = torch.distributions.Normal(z.mean(0), z.std(0))
    >>> figure = plots.quantiles(z, {"normal": normal}, [0, 3])
    """
    observed = np.sort(as_floats(z), axis=0)
    levels = (torch.arange(len(observed))[:, None] + 0.5) / len(observed)
    fitted = [as_floats(_distribution(fit).icdf(levels)) for fit in fits.values()]
    columns = as_floats(coordinates).astype(int)
    colours = series_colours(len(fits))
    figure, axes = panels(len(columns), height=3.4)
    for axis, column in zip(axes, columns, strict=True):
        for expected, colour in zip(fitted, colours, strict=True):
            axis.scatter(expected[:, column], observed[:, column], 7, colour, linewidth=0)
        middle = float(np.median(observed[:, column]))
        axis.axline((middle, middle), slope=1, color=GREY, linewidth=1)
        label(axis, f"coordinate {column}", "fitted quantile", "latent's quantile")
    key(figure, list(fits), colours, **DOTS)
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
    """Draw clouds of points side by side, coloured by grade.

    Parameters
    ----------
    points : mapping of str to array-like of shape (n, d)
        Each panel's title and points. Points of more than two coordinates are drawn along their
        first two principal components.
    grades : array-like of shape (n,), optional
        Each point's grade, the same in every panel.
    names : sequence of str, optional
        The name of every grade. Needed with `grades`.
    behind : array-like of shape (m, d), optional
        Grey points under every cloud, such as draws from a prior.
    unit : str, default "z"
        What the axes are called.
    shared : bool, default True
        Whether all panels have the same limits.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import torch
    >>> from capkit import plots
    >>> grades = torch.arange(60) % 2
    >>> z = torch.randn(60, 2) + 3 * grades[:, None]
    >>> figure = plots.clouds({"latents": z}, grades, ["healthy", "ill"])
    """
    width = min(3.4, 10.5 / len(points))
    figure, axes = panels(len(points), 1, width, width + 0.4, sharex=shared, sharey=shared)
    colours: Any = SERIES[0]
    if grades is not None:
        if len(names) == 0:
            raise ValueError("To colour points by grade, give the grades' names too.")
        colours = np.array(grade_colours(len(names)))[as_grades(grades, len(names))]
        grade_key(figure, names)
    for axis, (title, cloud) in zip(axes, points.items(), strict=True):
        z, axis_name = as_floats(cloud), unit
        if z.ndim != 2 or z.shape[1] < 2:
            raise ValueError(f"{title} must have shape (n, 2) or more columns, not {z.shape}.")
        grey = z[:0] if behind is None else as_floats(behind)
        if z.shape[1] > 2:
            centre = z.mean(0)
            directions = np.linalg.svd(z - centre, full_matrices=False).Vh[:2].T
            z, grey = (z - centre) @ directions, (grey - centre) @ directions
            axis_name = "principal component"
        if behind is not None:
            axis.scatter(grey[:, 0], grey[:, 1], 8, "#C8C8C8", linewidth=0)
        axis.scatter(z[:, 0], z[:, 1], 11, colours, linewidth=0)
        label(axis, title, f"{axis_name} 1", f"{axis_name} 2")
    return figure
