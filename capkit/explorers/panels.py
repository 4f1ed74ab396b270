"""Still pictures of planes of latents, side by side and on one scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capkit import Dataset
from capkit.data.scales import own_numbers
from capkit.explorers.plane import MASSES, Plane, chosen, eyes_of
from capkit.plots.style import grade_colours, grade_key, label, panels

BADGE = 0.06  # the room that a grade's number needs, as a share of the panel's side


def draw_plane(axis: Axes, plane: Plane, view: np.ndarray) -> None:
    """The images over the prior's contours and the classifier's answers."""
    (left, bottom), (right, top) = view[:2] - view[2], view[:2] + view[2]
    colours, grades = np.array(grade_colours(len(plane.eyes.names))), plane.eyes.grades
    if plane.classifies:
        ys, xs = torch.linspace(top, bottom, 80), torch.linspace(left, right, 80)
        grid = torch.cartesian_prod(ys, xs)
        sharpened = (4 * plane.logits(grid.flip(1))).softmax(1).numpy()  # so that borders show
        tints = (0.86 + 0.14 * sharpened @ colours[:, :3]).reshape(80, 80, 3)
        axis.imshow(tints, extent=(left, right, bottom, top), interpolation="bilinear")
    for contour in plane.contours():
        axis.plot(*contour.T, color="#555555", lw=0.9, zorder=1)
    for grade, outline in plane.clouds().items():
        axis.plot(*outline.T, color=colours[grade], lw=1.2, ls="--")
    numbers, centres = own_numbers(plane.eyes.names), plane.centres()
    for grade, centre in centres.items():
        axis.plot(*plane.latents[grades == grade].T, "o", color=colours[grade], ms=4.4, mew=0)
        # Where grades run together, numbers would hide each other and the dots.
        if sum(centre.dist(other) < BADGE * (right - left) for other in centres.values()) == 1:
            ring = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": colours[grade], "lw": 2}
            x, y = centre.tolist()
            axis.text(x, y, str(numbers[grade]), ha="center", va="center", bbox=ring)
    axis.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")


class Planes(dict[str, Plane]):
    """Planes under their titles. A notebook shows them side by side."""

    def figure(self) -> Figure:
        side = min(3.9, 9.3 / len(self))
        figure, axes = panels(len(self), width=side, height=side + 1.3)
        reach = max(plane.view()[2] for plane in self.values())
        for axis, (title, plane) in zip(axes, self.items(), strict=True):
            draw_plane(axis, plane, np.array([*plane.view()[:2], reach]))
            notes = [f"{plane.readings()['explained']:.0%} of the variance is between grades"]
            if len(plane.contours()):
                notes.append(f"lines: {', '.join(f'{mass:.0%}' for mass in MASSES)} of the prior")
            if plane.clouds():
                notes.append("dashed: one image's posterior")
            label(axis, title, "\n".join(notes))
        grade_key(figure, plane.eyes.names)
        return figure

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self.figure()._repr_mimebundle_(**options)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"Latent planes: {'; '.join(self)}"


def planes(
    data: Dataset | str, settings: Mapping[str, Mapping], *, preset: str = "laptop", seed: int = 0
) -> Planes:
    """Train the playground's network to its end under several settings, and show each plane.

    `settings` maps each panel's title to keywords of `playground`. The result maps each title to a
    run, with its ``latents`` (n, 2) and its ``readings()`` on the training images. Those are the
    between-grade share of the variance ("explained"), in which a VAE's noise counts as variance;
    the latents' "spread", which is 1 for a standard normal; the reconstruction "error"; and the
    shares that are graded "too_low" and "too_high".
    """
    choices = {title: chosen(each) for title, each in settings.items()}
    if not choices:
        raise ValueError("settings needs at least one title.")
    eyes = eyes_of(data, preset, seed)
    return Planes({title: Plane(eyes, each, seed).advance() for title, each in choices.items()})
