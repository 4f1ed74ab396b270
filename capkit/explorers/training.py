"""The playground: a plane of latents that trains before the reader's eyes."""

import asyncio
from dataclasses import asdict
from typing import Any

import ipywidgets
import numpy as np
import torch
from matplotlib.axes import Axes

from capkit import objectives
from capkit.data.dataset import Dataset
from capkit.data.scales import own_numbers
from capkit.explorers.explorer import WIDE, Explorer, Pixels, Scene, slider
from capkit.explorers.panels import draw_plane, frame
from capkit.explorers.plane import STEPS, WEIGHTS, WIDTHS, Choices, Eyes, Plane, chosen, eyes_of
from capkit.plots.style import blank_figure, grade_colours, grade_key, label, name_ticks

PRIORS = {"no prior": "none", "KL": "kl", "Gaussian MMD": "gaussian", "AGGD MMD": "aggd"}
SWITCHES = {
    "recon": "reconstruction",
    "ce": "cross-entropy",
    "ag": "soft labels",
    "orm": "regression",
    "maoc": "MAOC",
}
STEPS_A_FRAME = 5
EASING = 0.5  # the share of the way to its new frame that the view goes in each picture


class Playground(Explorer):
    """Every change trains anew from the same seed, so one setting always gives one plane."""

    def __init__(self, eyes: Eyes, choices: Choices, seed: int) -> None:
        self.eyes, self.seed = eyes, seed
        self.plane = Plane(eyes, choices, seed).advance()  # so that a saved notebook shows the end
        self.before: Plane | None = None
        self._view_now = self.plane.view()
        self._sides_show: Plane | None = None
        self._timer: asyncio.Handle | None = None

        figure = blank_figure(7.6, 5.4)
        self._axes = figure.subplot_mosaic("PB;PL", width_ratios=[2.1, 1], height_ratios=[2.2, 1])
        frame(self._axes["P"])
        frame(self._axes["B"])
        self._axes["B"].set_anchor("N")
        label(self._axes["P"], x=" \n \n ")  # room for the readings
        label(self._axes["B"], "The run before", x=" \n \n ")
        size, numbers = len(eyes.names), own_numbers(eyes.names)
        title = f"Soft label for grade {numbers[size // 2]}"
        name_ticks(self._axes["L"].xaxis, numbers)
        label(self._axes["L"], x=title, yticks=[], xlim=(-0.6, size - 0.4))
        self._axes["L"].set_ylim(0, 1)
        self._axes["L"].spines[["left", "top", "right"]].set_visible(False)
        grade_key(figure, eyes.names)

        super().__init__(Scene(figure, self._draw_scene), **controls_at(choices))
        actions = {"play": self.toggle, "step": self.step, "reset": self.reset}
        self.buttons = {name: ipywidgets.Button(description=name.capitalize()) for name in actions}
        for name, action in actions.items():
            self.buttons[name].on_click(lambda _, action=action: action())
        rows = [["prior", "weight"], list(SWITCHES), ["sigma_left", "sigma_right"]]
        boxes = [[self.controls[name] for name in row] for row in rows] + [[*self.buttons.values()]]
        wrapping = {"flex_flow": "row wrap"}
        self.children = [*(ipywidgets.HBox(box, layout=wrapping) for box in boxes), self.image]
        self._grey_out()

    def toggle(self) -> None:
        """Pause, or play: from where it is, or from the start if it has settled."""
        if self._timer:
            self._pause()
            self._draw()
            return
        if self.plane.steps == STEPS:
            self.plane = Plane(self.eyes, self.plane.choices, self.seed)
        self._play()

    def step(self) -> None:
        """Pause, and take one step of training."""
        self._pause()
        if self.plane.steps == STEPS:
            self.plane = Plane(self.eyes, self.plane.choices, self.seed)
        self.plane.advance(1)
        self._draw()

    def reset(self) -> None:
        """Pause at the untrained network."""
        self._pause()
        self.plane = Plane(self.eyes, self.plane.choices, self.seed)
        self._draw()

    def _redraw(self, _change: object) -> None:
        self._pause()
        self._grey_out()
        self.before = self.plane if self.plane.steps == STEPS else self.before
        values = {name: control.value for name, control in self.controls.items()}
        self.plane = Plane(self.eyes, Choices(**values), self.seed)
        self._play()

    def _play(self) -> None:
        """One frame. The next waits its turn behind the reader's clicks in the kernel's loop."""
        self._timer = None
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # a script, where nobody is watching
            self.plane.advance()
        else:
            self.plane.advance(STEPS_A_FRAME)
            if self.plane.steps < STEPS:
                self._timer = loop.call_later(0.004, self._play)
        self.buttons["play"].description = "Pause" if self._timer else "Play"
        self._draw()

    def _pause(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self.buttons["play"].description = None, "Play"

    def _grey_out(self) -> None:
        self.controls["weight"].disabled = self.controls["prior"].value == "none"
        for name in ("sigma_left", "sigma_right"):
            self.controls[name].disabled = not self.controls["ag"].value

    def _is_moving(self) -> bool:
        return self._timer is not None

    def _picture(self) -> Pixels:
        if self._sides_show is not self.plane:  # they stand still during a run
            heading = ", ".join(in_use(self.plane.choices))
            self._sides = self._paint(self._blank, self._draw_sides, heading)
            self._sides_show = self.plane
        return self._paint(self._sides, self._draw_scene)

    def _draw_scene(self) -> None:
        plane, axis = self.plane, self._axes["P"]
        self._view_now += (plane.view() - self._view_now) * (EASING if self._timer else 1)
        # Text is the slowest thing to draw, so most of it waits until the plane stands still.
        draw_plane(axis, plane, self._view_now, labelled=not self._timer)
        _write(axis, f"step {plane.steps} of {STEPS}" + ("" if self._timer else _read(plane)))

    def _draw_sides(self) -> None:
        small, bars, choices = self._axes["B"], self._axes["L"], self.plane.choices
        if self.before:
            draw_plane(small, self.before, self.before.view(), labelled=False, small=True)
            old, new = in_use(self.before.choices), in_use(choices)
            had = [part for part in old if part not in new]
            had = had or [f"no {part}" for part in new if part not in old] or ["the same"]
            explained = self.before.readings()["explained"]
            _write(small, f"{had[0]}{', …' * (len(had) > 1)}\ngrade explains {explained:.0%}")
        else:
            _write(small, "Change a setting,\nand compare.", 0.6)
        if choices.ag:
            size, widths = len(self.eyes.names), (choices.sigma_left, choices.sigma_right)
            shares = objectives.soft_labels(torch.tensor(size // 2), *widths, size)
            bars.bar(range(size), shares.numpy(), color=grade_colours(size))
        else:
            _write(bars, "switched off", 0.5)


def _read(plane: Plane) -> str:
    found = plane.readings()
    parts = [f"reconstruction error {found['error']:.2f}"] if plane.choices.recon else []
    if plane.classifies:
        parts.append(f"graded too low {found['too_low']:.0%}, too high {found['too_high']:.0%}")
    return f": grade explains {found['explained']:.0%} of the variance\n{'; '.join(parts)}"


def _write(axis: Axes, words: str, height: float = -0.025) -> None:
    axis.text(0.5, height, words, ha="center", va="top", transform=axis.transAxes)


def in_use(choices: Choices) -> list[str]:
    """The terms of the loss, in words."""
    prior = next(words for words, name in PRIORS.items() if name == choices.prior)
    parts = [prior if choices.prior == "none" else f"{prior} × {choices.weight:.3g}"]
    widths = {"ag": f" ({choices.sigma_left:.1f}, {choices.sigma_right:.1f})"}
    on = [name for name in SWITCHES if getattr(choices, name)]
    return parts + [SWITCHES[name] + widths.get(name, "") for name in on]


def controls_at(choices: Choices) -> dict[str, Any]:
    low, high = np.log10(WEIGHTS)
    controls = {
        "prior": ipywidgets.ToggleButtons(options=PRIORS, style={"button_width": "auto"}),
        "weight": ipywidgets.FloatLogSlider(
            min=low, max=high, step=0.25, description="weight", **WIDE
        ),
        "sigma_left": slider("σℓ", WIDTHS[0], *WIDTHS),
        "sigma_right": slider("σr", WIDTHS[0], *WIDTHS),
    }
    for name, words in SWITCHES.items():
        narrow = {"width": "auto", "margin": "2px 14px 2px 2px"}
        controls[name] = ipywidgets.Checkbox(description=words, indent=False, layout=narrow)
    for name, value in asdict(choices).items():
        controls[name].value = value
    return controls


def playground(
    data: Dataset | str = "simulated", *, preset: str = "laptop", seed: int = 0, **settings: Any
) -> Playground:
    """Watch the whole of CAP-WAE train, with a latent space of two dimensions.

    Each dot is a training eye's latent vector, so nothing is projected. The lines are the prior's
    contours, and the pale regions are the classifier's answers. It runs capkit's own Eq. 13 and
    training step, for 150 steps of 64 eyes, on 32 principal components of frozen features.
    Unlike the paper, it leaves the soft labels' widths to you, and gives MAOC a weight of 1.

    Parameters
    ----------
    data : Dataset or str
        Up to 600 of its training eyes are used, with their grades in its first task.
    preset, seed
        As in `capkit.features`. The seed also draws the network's first weights.
    **settings
        Where the controls start. They are listed below.

    Returns
    -------
    Explorer
        It opens on the settled plane. Its ``plane`` is the run, as `planes` gives them.

    Other Parameters
    ----------------
    prior : {"aggd", "gaussian", "kl", "none"}
        MMD to the fitted AGGD or to a standard normal, a VAE's KL, or no prior.
    weight : float
        The prior's weight, λ_reg, from 0.01 to 100. It starts at 1.
    recon, ce, ag, orm, maoc : bool
        Eq. 13's other terms. All start switched on.
    sigma_left, sigma_right : float
        The soft labels' widths, from 0.2 to 2. They start at 0.4 and 0.8.

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> playground = capkit.explorers.playground(data, preset="smoke", prior="kl")
    >>> playground.reset()
    >>> playground.step()
    >>> playground.plane.steps
    1
    """
    choices = chosen(settings)
    return Playground(eyes_of(data, preset, seed), choices, seed)
