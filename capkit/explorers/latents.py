"""Explorers of the latent space: its prior, its distance from that prior, and its geometry."""

from collections.abc import Sequence

import ipywidgets
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from torch import Tensor

from capkit import objectives
from capkit.data.scales import DR_GRADES
from capkit.explorers.explorer import Explorer, Scene, caption, slider
from capkit.plots.style import DOTS, GREY, SERIES, grade_colours, grade_key, key, label, panels

# Pale at both ends, so that points of the same hues stand out on it.
TOO_FEW, TOO_MANY = "#9CCBE8", "#F6BE94"
WITNESS = LinearSegmentedColormap.from_list("witness", [TOO_FEW, "white", TOO_MANY])
STEPS, RATE = 20, 3.6  # of the descent on MAOC
POINTS = 24  # of each grade


def aggd_levels() -> Tensor:
    """Uniform draws, which any AGGD's quantiles turn into draws of its own."""
    return torch.rand(2000, generator=torch.Generator().manual_seed(0))


def mmd_clouds() -> tuple[Tensor, Tensor]:
    """The latents before they are shifted and spread, and the prior's draws."""
    base, prior = torch.randn(2, 60, 2, generator=torch.Generator().manual_seed(1))
    return base.clamp(-2.4, 2.4), prior  # so that no slider takes a point out of the frame


def maoc_clusters(num_grades: int) -> Tensor:
    """The points before the descent, of shape (num_grades, POINTS, 2)."""
    angles = torch.linspace(0.6, 2.5, num_grades)[:, None]
    noise = torch.randn(num_grades, POINTS, 2, generator=torch.Generator().manual_seed(0))
    # Small, so that neither term swamps the other: only compactness grows with scale.
    return 0.4 * torch.stack([angles.cos(), angles.sin()], dim=2) + 0.07 * noise


def aggd() -> Explorer:
    """Explore the AGGD's density, draws and tails under μ, β, αℓ and αr."""
    figure, (plain, tails) = panels(2, width=4.4)
    edge, top = 8, 1
    label(plain, "Density and 2,000 draws", "u", "density", xlim=(-edge, edge), ylim=(0, top))
    label(tails, "The tails", "u", "log density", xlim=(-edge, edge), ylim=(-10, 1))
    grid = torch.linspace(-edge, edge, 321)  # holds every place of the peak that the slider gives
    normal = torch.distributions.Normal(0.0, 1.0).log_prob(grid)
    plain.plot(grid, normal.exp(), color=GREY, linewidth=1)
    tails.plot(grid, normal, color=GREY, linewidth=1)
    key(figure, ["AGGD", "its mean", "standard normal"], [*SERIES[:2], GREY])
    levels = aggd_levels()

    def draw(loc: float, shape: float, left: float, right: float) -> None:
        prior, edges = objectives.AGGD(loc, shape, left, right), grid[::4]
        # The same draws under every setting, so that the bars move and do not flicker.
        counts = (levels[:, None] < prior.cdf(edges)).sum(0).diff()
        heights = counts / len(levels) / edges.diff()
        plain.stairs(heights.numpy(), edges.numpy(), fill=True, color="#BFDCEC")
        log_density, mean = prior.log_prob(grid), float(prior.mean)
        peak = float(prior.log_prob(prior.mode).exp())
        for axis, curve in ((plain, log_density.exp()), (tails, log_density)):
            axis.plot(grid, curve, color=SERIES[0], linewidth=2)
            axis.axvline(mean, color=SERIES[1], linewidth=1)
        # A frame that held every setting would leave the usual ones tiny.
        words = f"↑ peak {peak:.2f}"
        plain.text(loc + 0.6, 0.97 * top, words, va="top", color=SERIES[0], visible=peak > top)
        far, side = (f"mean {mean:.1f} →", "right") if mean > 0 else (f"← mean {mean:.1f}", "left")
        place, outside = np.sign(mean) * (edge - 0.2), abs(mean) >= edge
        plain.text(place, top / 2, far, ha=side, color=SERIES[1], visible=outside)
        caption(plain, f"mean {mean:z.2f}\nskew {prior.skewness:z.2f}")

    return Explorer(
        Scene(figure, draw),
        loc=slider("μ", 0.0, -3, 3),
        shape=slider("β", 1.2, 0.5, 4),
        left=slider("αℓ", 0.5, 0.3, 3),
        right=slider("αr", 2.0, 0.3, 3),
    )


def mmd() -> Explorer:
    """Explore two clouds, their witness function and MMD², under the kernel and its bandwidth."""
    figure, (plane, profile) = panels(2, width=4.2, height=3.6)
    label(plane, "Witness function", "z 1", "z 2", xlim=(-8, 8), ylim=(-5, 6.5))
    label(profile, "Kernel", "distance", "k(distance) / k(0)", xlim=(0, 8), ylim=(0, 1.05))
    names = ["latents", "prior draws", "too many latents", "too few latents"]
    key(figure, names, [SERIES[1], SERIES[0], TOO_MANY, TOO_FEW], **DOTS)
    base, prior = mmd_clouds()
    grid = torch.cartesian_prod(torch.linspace(-8, 8, 35), torch.linspace(-5, 5, 22))
    steps = torch.linspace(0, 8, 160)[:, None]

    def draw(shift: float, spread: float, kernel: str, bandwidth: float) -> None:
        x = base * spread + torch.tensor([shift, 0.0])
        near = objectives.kernel_matrix(steps, steps[:1], kernel, bandwidth)[:, 0]
        gap = objectives.witness(grid, x, prior, kernel=kernel, bandwidth=bandwidth) / near[0]
        shades = gap.view(35, 22).T.numpy()
        plane.imshow(  # it stops short of the top, where the caption is
            shades, cmap=WITNESS, vmin=-0.25, vmax=0.25, extent=(-8, 8, -5, 5), origin="lower",
            aspect="auto", interpolation="nearest",
        )  # fmt: skip
        for cloud, colour in ((prior, SERIES[0]), (x, SERIES[1])):
            plane.plot(*cloud.T, "o", color=colour, ms=4, mec="white", mew=0.5)
        profile.plot(steps, near / near[0], color="black")
        caption(plane, f"MMD² {objectives.mmd2(x, prior, kernel=kernel, bandwidth=bandwidth):z.3f}")

    return Explorer(
        Scene(figure, draw),
        shift=slider("shift", 1.5, -3, 3),
        spread=slider("spread", 1.0, 0.2, 2),
        kernel=ipywidgets.Dropdown(options=["imq", "rbf"], description="kernel"),
        bandwidth=ipywidgets.FloatLogSlider(1.0, min=-1.5, max=1.5, description="bandwidth"),
    )


def maoc(names: Sequence[str] = DR_GRADES) -> Explorer:
    """Explore how MAOC moves points on a plane, under its margin and its compactness weight."""
    figure, (before, after) = panels(2, width=3.8, height=4.0)
    start, colours = maoc_clusters(len(names)), np.array(grade_colours(len(names)))
    grades = torch.arange(len(names)).repeat_interleave(POINTS)
    grade_key(figure, names)

    def scatter(axis: Axes, z: Tensor) -> None:
        rays = [[(0, 0), tip] for tip in z.mean(1).tolist()]
        axis.add_collection(LineCollection(rays, colors=colours, linewidths=2))
        axis.scatter(z[..., 0], z[..., 1], s=12, color=colours[grades], linewidths=0)

    for axis, title in ((before, "Before"), (after, f"After {STEPS} steps of gradient descent")):
        label(axis, title, "z 1", "z 2", xlim=(-0.72, 0.72), ylim=(-0.68, 0.76), aspect="equal")
    scatter(before, start)

    def draw(margin: float, compactness_weight: float) -> None:
        z = _descend_maoc(start, margin, compactness_weight)
        scatter(after, z)
        for axis, points in ((before, start), (after, z)):
            apart = objectives.orthogonality(points.mean(1), margin)
            spread = objectives.compactness(points.flatten(0, 1), grades, points.mean(1))
            caption(axis, f"orthogonality {apart:.3f}, compactness {spread:.4f}")

    return Explorer(
        Scene(figure, draw),
        margin=slider("margin δ", 0.1, 0, 1, step=0.05),
        compactness_weight=slider("compactness weight", 0.5, 0, 2),
    )


def _descend_maoc(clusters: Tensor, margin: float, compactness_weight: float) -> Tensor:
    """Gradient descent on Eq. 12 for points (grades, n, 2), taken term by term for speed.

    Orthogonality moves each cluster whole, and compactness shrinks it by one factor at each step.
    """
    size, count, _ = clusters.shape
    prototypes = clusters.mean(1).requires_grad_()
    for _ in range(STEPS):
        (slope,) = torch.autograd.grad(objectives.orthogonality(prototypes, margin), prototypes)
        prototypes = prototypes - RATE * slope / count
    shrunk = (1 - 2 * RATE * compactness_weight / (size * count)) ** STEPS
    return prototypes.detach()[:, None] + shrunk * (clusters - clusters.mean(1, keepdim=True))
