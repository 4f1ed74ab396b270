"""The explorers' pictures. Axes are drawn once, and only what a control changes is drawn again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from torch import Tensor

from capkit import objectives
from capkit.evaluation import confusion, score
from capkit.plots.results import confusion_cells, confusion_frame
from capkit.plots.style import GREY, SERIES, Picture, grade_colours, grade_key, key, label, panels


@dataclass(frozen=True)
class Scene:
    figure: Picture
    draw: Callable[..., None]  # adds artists for one value of each control


def aggd() -> Scene:
    figure, (plain, tails) = panels(2, width=4.4)
    label(plain, "Density and 2,000 draws", "u", "density", xlim=(-8, 8), ylim=(0, 1))
    label(tails, "The tails", "u", "log density", xlim=(-8, 8), ylim=(-10, 1))
    grid = torch.linspace(-8, 8, 401)
    normal = torch.distributions.Normal(0.0, 1.0).log_prob(grid)
    plain.plot(grid, normal.exp(), color=GREY, linewidth=1)
    tails.plot(grid, normal, color=GREY, linewidth=1)
    key(figure, ["AGGD", "its mean", "standard normal"], [*SERIES[:2], GREY])
    levels = torch.rand(2000, generator=torch.Generator().manual_seed(0))

    def draw(loc: float, shape: float, left: float, right: float) -> None:
        prior, edges = objectives.AGGD(loc, shape, left, right), grid[::5]
        # The same draws under every setting, so that the bars move and do not flicker.
        counts = (levels[:, None] < prior.cdf(edges)).sum(0).diff()
        plain.stairs(
            (counts / len(levels) / edges.diff()).numpy(), edges.numpy(), fill=True, color="#BFDCEC"
        )
        for axis, curve in ((plain, prior.log_prob(grid).exp()), (tails, prior.log_prob(grid))):
            axis.plot(grid, curve, color=SERIES[0], linewidth=2)
            axis.axvline(float(prior.mean), color=SERIES[1], linewidth=1)
        _caption(plain, f"mean {prior.mean:.2f}\nskew {prior.skewness:.2f}")

    return Scene(figure, draw)


def mmd() -> Scene:
    figure, (plane, profile) = panels(2, width=4.2, height=3.6)
    label(plane, "Witness function", "z 1", "z 2", xlim=(-5, 5), ylim=(-4, 4))
    label(profile, "Kernel", "distance", "k(distance) / k(0)", xlim=(0, 8), ylim=(0, 1.05))
    key(figure, ["latents", "prior draws"], SERIES[1::-1], marker="o", linestyle="")
    base, prior = torch.randn(2, 80, 2, generator=torch.Generator().manual_seed(1))
    grid = torch.cartesian_prod(torch.linspace(-5, 5, 40), torch.linspace(-4, 4, 32))
    steps = torch.linspace(0, 8, 160)[:, None]

    def draw(shift: float, spread: float, kernel: str, bandwidth: float) -> None:
        x = base * spread + torch.tensor([shift, 0.0])
        near = objectives.kernel_matrix(steps, steps[:1], kernel, bandwidth)[:, 0]
        gap = objectives.witness(grid, x, prior, kernel=kernel, bandwidth=bandwidth) / near[0]
        shades = gap.view(40, 32).T.numpy()
        plane.imshow(
            shades, cmap="RdBu_r", vmin=-0.5, vmax=0.5, extent=(-5, 5, -4, 4), origin="lower",
            aspect="auto", interpolation="nearest",
        )  # fmt: skip
        for cloud, colour in ((prior, SERIES[0]), (x, SERIES[1])):
            plane.plot(*cloud.T, "o", color=colour, ms=4.5, mec="white", mew=0.5)
        profile.plot(steps, near / near[0], color="black")
        _caption(plane, f"MMD² {objectives.mmd2(x, prior, kernel=kernel, bandwidth=bandwidth):.3f}")

    return Scene(figure, draw)


def soft_labels(names: Sequence[str]) -> Scene:
    figure, (axis,) = panels(width=6.6)
    _label_frame(axis, len(names))
    axis.set_xticks(range(len(names)), [f"{grade}\n{name}" for grade, name in enumerate(names)])

    def draw(sigma_left: float, sigma_right: float, grade: int) -> None:
        target = _label_bars(axis, grade, sigma_left, sigma_right, len(names))
        _caption(axis, f"below {target[:grade].sum():.0%}, above {target[grade + 1 :].sum():.0%}")

    return Scene(figure, draw)


def soft_label_head(size: int, retrain: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Scene:
    figure, (target, matrix, errors) = panels(3, height=3.2)
    _label_frame(target, size, f"Soft label of grade {size // 2}")
    confusion_frame(matrix, size, "Retrained head, validation")
    label(errors, "Errors", "direction", "share of images", xlim=(-0.6, 1.6), ylim=(0, 1))
    errors.set_xticks([0, 1], ["too low", "too high"])

    def draw(sigma_left: float, sigma_right: float) -> None:
        _label_bars(target, size // 2, sigma_left, sigma_right, size)
        truth, probabilities = retrain(sigma_left, sigma_right)
        confusion_cells(matrix, confusion(truth, probabilities.argmax(1), size))
        scores = score(truth, probabilities)
        rates = [scores["under_grading"], scores["over_grading"]]
        errors.bar_label(errors.bar([0, 1], rates, color=SERIES[:2]), fmt="{:.0%}")
        _caption(errors, f"QWK {scores['qwk']:.2f}")

    return Scene(figure, draw)


def daw() -> Scene:
    figure, axes = panels(3, width=3.2, height=3.2)
    titles = ("weight on −log p", "loss", "pull on the true logit")
    for axis, title, top in zip(axes, titles, (1.05, 4, 1.25), strict=True):
        label(axis, x="p of the true grade", y=title, xlim=(0, 1), ylim=(0, top))
    p = torch.linspace(0.002, 0.998, 200)

    def plot(loss: Callable[[Tensor, Tensor], Tensor], **look: object) -> None:
        logits = torch.stack([p.log(), (1 - p).log()], dim=1)
        each = torch.vmap(torch.func.grad_and_value(loss))
        slopes, values = each(logits, torch.zeros(len(p), dtype=torch.long))
        for axis, curve in zip(axes, (values / -p.log(), values, -slopes[:, 0]), strict=True):
            axis.plot(p, curve, **look)  # type: ignore[arg-type]

    plot(lambda logits, y: objectives.daw_loss(logits, y, 0.0), color=GREY)
    plot(objectives.focal_loss, color=SERIES[2])
    plot(objectives.gce_loss, color=SERIES[1])
    names = ["DAW", "cross-entropy", "focal, γ = 2", "GCE, q = 0.7"]
    key(figure, names, [SERIES[0], GREY, SERIES[2], SERIES[1]])

    def draw(gamma: float) -> None:
        plot(lambda logits, y: objectives.daw_loss(logits, y, gamma), color=SERIES[0], lw=2.5)

    return Scene(figure, draw)


def schedule() -> Scene:
    figure, (gamma_axis, weight_axis) = panels(2, width=4.3, height=3.2)
    label(gamma_axis, "The schedule", "epoch", "γ", xlim=(0, 500), ylim=(-0.03, 1.03))
    label(
        weight_axis, "An image's weight", "epoch", "p to the power γ", xlim=(0, 500), ylim=(0, 1.03)
    )
    chances = {"easy, p = 0.9": 0.9, "doubtful, p = 0.3": 0.3, "hard, p = 0.02": 0.02}
    key(figure, list(chances), SERIES)

    def draw(start: float, end: float, epochs: int) -> None:
        gammas = np.array([objectives.gamma_schedule(e, start, end, epochs) for e in range(501)])
        gamma_axis.plot(gammas, color="black", linewidth=2)
        for chance, colour in zip(chances.values(), SERIES, strict=False):
            weight_axis.plot(chance**gammas, color=colour, linewidth=2)

    return Scene(figure, draw)


def maoc(names: Sequence[str]) -> Scene:
    figure, (before, after) = panels(2, width=3.9, height=4.5)
    size = len(names)
    grades, colours = torch.arange(size).repeat_interleave(24), grade_colours(size)
    angles = torch.linspace(0.6, 2.5, size)[grades]
    noise = torch.randn(len(grades), 2, generator=torch.Generator().manual_seed(0))
    # Small, so that neither term swamps the other: only compactness grows with scale.
    start = 0.4 * torch.stack([angles.cos(), angles.sin()], dim=1) + 0.07 * noise
    grade_key(figure, names)

    def means(z: Tensor) -> Tensor:
        return z.view(size, -1, 2).mean(1)

    def scatter(axis: Axes, z: Tensor) -> None:
        rays = [[(0, 0), tip] for tip in means(z).tolist()]
        axis.add_collection(LineCollection(rays, colors=colours, linewidths=2))
        axis.scatter(z[:, 0], z[:, 1], s=12, color=colours[grades], linewidths=0)

    for axis, title in ((before, "Before"), (after, "After 20 steps down Eq. 12")):
        label(axis, title, "z 1", "z 2", xlim=(-0.72, 0.72), ylim=(-0.68, 0.76), aspect="equal")
    scatter(before, start)

    def draw(margin: float, compactness_weight: float) -> None:
        z = start.clone().requires_grad_()
        for _ in range(20):
            loss = objectives.maoc(
                z, grades, means(z), margin=margin, compactness_weight=compactness_weight
            )
            z = z - 3.6 * torch.autograd.grad(loss, z)[0]
        scatter(after, z.detach())
        for axis, points in ((before, start), (after, z.detach())):
            apart = objectives.orthogonality(means(points), margin)
            spread = objectives.compactness(points, grades, means(points))
            _caption(axis, f"orthogonality {apart:.3f}, compactness {spread:.4f}")

    return Scene(figure, draw)


def _label_frame(axis: Axes, size: int, title: str = "") -> None:
    limits = {"xlim": (-0.6, size - 0.4), "ylim": (0, 1.12)}
    label(axis, title, "grade", "target probability", xticks=range(size), **limits)


def _label_bars(axis: Axes, grade: int, left: float, right: float, size: int) -> Tensor:
    target = objectives.soft_labels(torch.tensor(grade), left, right, size)
    axis.bar(range(size), target.tolist(), color=grade_colours(size))
    return target


def _caption(axis: Axes, text: str) -> None:
    axis.text(0.03, 0.97, text, transform=axis.transAxes, va="top", size=9.5)
