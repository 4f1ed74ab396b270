"""Pictures of a plane of latents: one on given axes, or several settled ones side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from PIL import Image

from capkit.data.dataset import Dataset
from capkit.data.scales import own_numbers
from capkit.explorers.plane import MASSES, Plane, chosen, eyes_of
from capkit.plots.style import DOTS, GREY, grade_colours, grade_key, label, panels

BADGE = 0.06  # the room that a grade's number needs, as a share of the panel's side


class Backdrop(Artist):
    """Colours (rows upwards, columns, 3) over the whole axes. `imshow` is too slow to animate."""

    def __init__(self, colours: np.ndarray) -> None:
        super().__init__()
        self.picture = Image.fromarray((255 * colours).astype(np.uint8))

    def draw(self, renderer: RendererBase) -> None:
        x, y, width, height = map(round, self.axes.bbox.bounds)  # type: ignore[union-attr]
        pixels = self.picture.resize((width - 2, height - 2), Image.Resampling.BILINEAR)
        renderer.draw_image(renderer.new_gc(), x + 1, y + 1, np.array(pixels.convert("RGBA")))


def draw_plane(
    axis: Axes, plane: Plane, view: np.ndarray, labelled: bool = True, small: bool = False
) -> None:
    """The eyes over the prior's contours and the classifier's answers. Grid lines are 1 apart."""
    (left, bottom), (right, top) = view[:2] - view[2], view[:2] + view[2]
    colours = np.array(grade_colours(len(plane.eyes.names)))
    if plane.classifies and not small:
        grid = torch.cartesian_prod(
            *(torch.linspace(*ends, 40) for ends in ((bottom, top), (left, right)))
        )
        sharpened = (4 * plane.logits(grid.flip(1))).softmax(1).numpy()  # so that borders show
        axis.add_artist(Backdrop((0.86 + 0.14 * sharpened @ colours[:, :3]).reshape(40, 40, 3)))
    lines = [[(x, bottom), (x, top)] for x in np.arange(np.ceil(left), right)]
    lines += [[(left, y), (right, y)] for y in np.arange(np.ceil(bottom), top)]
    axis.add_collection(LineCollection(lines, colors="black", alpha=0.07, lw=0.7), autolim=False)
    contours = plane.contours()
    axis.add_collection(
        LineCollection(list(contours), colors="#555555", lw=0.9, zorder=1), autolim=False
    )
    clouds = plane.clouds()
    for grade, outline in clouds.items():
        axis.add_line(Line2D(*outline.T, color=colours[grade], lw=1.2, ls="--"))
    for grade, colour in enumerate(colours):  # the rare ones on top; `scatter` is slower
        dots = plane.latents[plane.eyes.grades == grade].numpy().T
        axis.add_line(Line2D(*dots, color=colour, ms=2.2 if small else 4.4, mew=0, **DOTS))
    axis.set(xlim=(left, right), ylim=(bottom, top))
    if not labelled:
        return
    if len(contours):
        words = f"{MASSES[1]:.0%} of the prior"
        x, y = contours[1, contours[1, :, 1].argmin()]
        paper = {"fc": "white", "lw": 0, "alpha": 0.8, "pad": 1}
        axis.text(x, y, words, ha="center", va="center", bbox=paper, zorder=1.9)
    if clouds:
        axis.text(0.03, 0.97, "dashed: one eye's cloud", va="top", transform=axis.transAxes)
    numbers, centres = own_numbers(plane.eyes.names), plane.centres()
    for grade, centre in centres.items():
        # Where grades run together, numbers would hide each other and the dots.
        if sum(centre.dist(other) < BADGE * (right - left) for other in centres.values()) == 1:
            ring = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": colours[grade], "lw": 2}
            x, y = centre.tolist()
            axis.text(x, y, str(numbers[grade]), ha="center", va="center", bbox=ring, zorder=5)


def frame(axis: Axes) -> None:
    axis.set(xticks=[], yticks=[], aspect="equal", xlim=(0, 1), ylim=(0, 1))
    axis.spines[:].set(visible=True, color=GREY)


class Planes(dict[str, Plane]):
    """Settled planes under their titles. A notebook shows them side by side."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        side = min(3.9, 9.3 / len(self))
        figure, axes = panels(len(self), width=side, height=side + 1)
        reach = max(plane.view()[2] for plane in self.values())  # one scale, to compare sizes
        for axis, (title, plane) in zip(axes, self.items(), strict=True):
            frame(axis)
            draw_plane(axis, plane, np.array([*plane.view()[:2], reach]))
            label(
                axis, title, f"grade explains {plane.readings()['explained']:.0%} of the variance"
            )
        grade_key(figure, plane.eyes.names)
        return figure._repr_mimebundle_(**options)

    def __repr__(self) -> str:
        return f"Latent planes: {'; '.join(self)}"


def planes(
    data: Dataset | str,
    settings: Mapping[str, Mapping[str, Any]],
    *,
    preset: str = "laptop",
    seed: int = 0,
) -> Planes:
    """Train the playground's network to its end under several settings, and show each plane.

    Parameters
    ----------
    data, preset, seed
        As in `playground`.
    settings : dict
        For each panel's title, keywords of `playground`.

    Returns
    -------
    dict
        Each title's run, with its ``latents`` (n, 2) and its ``readings()`` on the training eyes:
        the share of the latents' variance, with a VAE's noise, that the grade has "explained";
        their "spread" (1 for a standard normal); the reconstruction "error"; and the shares graded
        "too_low" and "too_high".

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> found = capkit.explorers.planes(data, {"VAE": {"prior": "kl"}}, preset="smoke")
    >>> found["VAE"].latents.shape[1]
    2
    """
    choices = {title: chosen(each) for title, each in settings.items()}
    if not choices:
        raise ValueError("settings needs at least one title.")
    eyes = eyes_of(data, preset, seed)
    return Planes({title: Plane(eyes, each, seed).advance() for title, each in choices.items()})
