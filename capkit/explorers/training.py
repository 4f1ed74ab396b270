"""The playground: a plane of latents that trains as the reader watches, in playground.js."""

from dataclasses import asdict
from functools import lru_cache
from typing import Any

from matplotlib.colors import to_hex

from capkit import Dataset
from capkit.data.scales import own_numbers, titles
from capkit.explorers.eyes import Eyes
from capkit.explorers.panels import Planes
from capkit.explorers.plane import MASSES, STEPS, WARMUP, Choices, Plane, chosen, eyes_of
from capkit.explorers.widgets import Scripted, as_png
from capkit.plots.style import grade_colours


class Playground(Scripted):
    """Every run starts from the same seed, so its choices and its steps say all about it."""

    def __init__(self, eyes: Eyes, choices: Choices, seed: int) -> None:
        # The last few runs by their choices, each in a list so that `_at` can replace it.
        self._runs = lru_cache(4)(lambda choices: [Plane(eyes, choices, seed)])
        self.before, self.plane = Plane(eyes, choices, seed), self._at(asdict(choices), STEPS)
        super().__init__("playground.js", described(self.plane) | {"run": snapshot(self.plane)})

    def _at(self, choices: dict[str, Any], steps: int) -> Plane:
        """A recent run carries on if it can, and otherwise starts again."""
        (plane,) = kept = self._runs(chosen(choices))
        if plane.steps > steps:
            plane = kept[0] = Plane(plane.eyes, plane.choices, plane.seed)
        return plane.advance(steps - plane.steps)

    def on_train(self, choices: dict[str, Any], steps: int) -> dict[str, Any]:
        return snapshot(self._at(choices, steps))

    def on_keep(self, run: dict[str, Any], before: dict[str, Any] | None) -> None:
        self.plane, self.before = self._at(**run), self._at(**before) if before else self.before
        self._save()

    def still(self) -> tuple[bytes, str]:
        planes, shown = {"Before": self.before, "Now": self.plane}, Planes()
        old, new = ([f"{k} = {v}" for k, v in vars(p.choices).items()] for p in planes.values())
        for when, own, other in (("Before", old, new), ("Now", new, old)):
            differences = [setting for setting in own if setting not in other]
            shown["\n".join([f"{when}, at step {planes[when].steps}", *differences])] = planes[when]
        return as_png(shown.figure()), ", ".join(new)


def described(plane: Plane) -> dict[str, Any]:
    """What the page needs to know once."""
    names = plane.eyes.names
    scale = {"titles": titles(names), "numbers": own_numbers(names), "grades": plane.eyes.grades}
    run = {"start": asdict(plane.choices), "steps": STEPS, "fittingStep": round(WARMUP * STEPS)}
    return scale | run | {"colours": [*map(to_hex, grade_colours(len(names)))], "masses": MASSES}


def snapshot(plane: Plane) -> dict[str, Any]:
    """What the page needs for one frame."""
    weights = [each.flatten() for each in plane.model.classifier.parameters()]
    return {
        "steps": plane.steps,
        "latents": plane.latents,
        "terms": plane.terms,
        **{name: getattr(plane, name)() for name in ("readings", "contours", "view")},
        "choices": asdict(plane.choices),
        "clouds": list(plane.clouds().items()),
        "classifier": [weights[:2], weights[2:]] if plane.classifies else None,
    }


def playground(
    data: Dataset | str = "simulated", *, preset: str = "laptop", seed: int = 0, **settings: Any
) -> Playground:
    """Watch a small model of CAP-WAE train, with a latent space of two dimensions.

    Each dot is a training image's latent vector, so nothing is projected. The lines are the prior's
    contours, and the pale regions are the classifier's answers. It runs capkit's own loss and
    training step, for 150 steps of 64 images. Unlike the paper, it encodes and reconstructs 32
    principal components of frozen features, and it leaves the soft labels' widths to you.

    Parameters
    ----------
    data : Dataset or str
        Up to 600 of its training images are used, with their grades in its first task.
    preset, seed
        As in `capkit.features`. The seed also draws the network's first weights.
    **settings
        Where the controls start. They are listed below.

    Other Parameters
    ----------------
    prior : {"aggd", "gaussian", "kl", "none"}
        MMD to the fitted AGGD or to a standard normal, a VAE's KL, or no prior.
    weight, maoc_weight : float
        The weights of the prior and of MAOC, from 0.01 to 100. Both start at 1. The paper's are
        0.1 and 0.05, for a latent space of 512 dimensions.
    recon, ce, ag, orm, maoc : bool
        The other terms of the loss. All start switched on.
    sigma_left, sigma_right : float
        The soft labels' widths, from 0.2 to 2. They start at 0.4 and 0.8.

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> capkit.explorers.playground(data, preset="smoke", prior="kl").plane.steps
    150
    """
    choices = chosen(settings)
    return Playground(eyes_of(data, preset, seed), choices, seed)
