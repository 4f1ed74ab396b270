"""CAP-WAE with a latent space of two dimensions, trained a few steps at a time, and its picture."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from PIL import Image
from scipy.special import gammaincinv
from torch import Tensor, nn

from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.scales import own_numbers
from capkit.loop import Hyperparameters, Record, Trainer, learning_rate
from capkit.method import Tensors, evaluate
from capkit.plots.style import DOTS, GREY, grade_colours, grade_key, label, panels
from capkit.runs.checks import checked
from capkit.runs.features import features
from capkit.utils.messages import check_number, unknown_name
from capkit.zoo.ablations import Variant

STEPS, BATCH, RATE = 150, 64, 0.02
COMPONENTS, HIDDEN, DROPOUT = 32, 32, 0.2
WARMUP = 0.2  # the share of the steps after which the AGGD is fitted
LAMBDA_MAOC = 1.0  # the paper's 0.05 is for distances summed over 512 coordinates, not 2
MOST_EYES = 600
MASSES = (0.5, 0.9, 0.99)  # of the prior, inside each contour
CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 97)])
WEIGHTS, WIDTHS = (0.01, 100.0), (0.2, 2.0)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the reader sets. `playground` explains each."""

    prior: Literal["none", "kl", "gaussian", "aggd"] = "aggd"
    weight: float = 1.0
    recon: bool = True
    ce: bool = True
    ag: bool = True
    orm: bool = True
    maoc: bool = True
    sigma_left: float = 0.4
    sigma_right: float = 0.8


def chosen(settings: Mapping[str, Any]) -> Choices:
    kinds = Choices.__annotations__
    for name in settings.keys() - kinds.keys():
        raise unknown_name("setting of the playground", name, kinds)
    choices = Choices(**{name: checked(name, settings[name], kinds[name]) for name in settings})
    for name, (low, high) in dict(weight=WEIGHTS, sigma_left=WIDTHS, sigma_right=WIDTHS).items():
        check_number(name, getattr(choices, name), low, high)
    return choices


@dataclass(frozen=True, eq=False)
class Eyes:
    """Training eyes, as the leading principal components of their frozen features."""

    inputs: Tensor
    grades: Tensor
    names: Sequence[str]


def eyes_of(data: Dataset | str, preset: str, seed: int) -> Eyes:
    data = data if isinstance(data, Dataset) else load(data)
    task = data.tasks[0]
    vectors, grades = features(data, preset=preset, seed=seed, progress=False, task=task)["train"]
    assert isinstance(grades, Tensor)
    rows = torch.randperm(len(grades), generator=torch.Generator().manual_seed(seed))[:MOST_EYES]
    left, lengths, _ = torch.linalg.svd(vectors[rows] - vectors[rows].mean(0), full_matrices=False)
    inputs = (left * lengths)[:, :COMPONENTS]
    return Eyes(inputs / inputs.square().mean().sqrt(), grades[rows], data.grade_names[task])


class Network(Variant):
    def build_to_latent(self, width: int) -> nn.Module:
        """Linear, because CAP-WAE's hidden layer would have only four units here."""
        return nn.Linear(width, 4 if self.divergence == "kl" else 2)


class Plane:
    """One run. It has its own random numbers, so pauses and other cells do not change it."""

    def __init__(self, eyes: Eyes, choices: Choices, seed: int) -> None:
        self.eyes, self.choices, self.steps = eyes, choices, 0
        self.terms: Record = {}
        self._random = torch.Generator().manual_seed(seed).get_state()
        width = eyes.inputs.shape[1]
        with self._own_randomness():
            self.model = Network(
                nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(width, HIDDEN), nn.ReLU()),
                divergence="kl" if choices.prior == "kl" else "mmd",
                kernel="imq",
                fitting=(1.2, "paper"),
                soft_labels="fixed" if choices.ag else "off",
                sigmas=(choices.sigma_left, choices.sigma_right),
                without=[
                    name for name in ("ce", "ag", "orm", "maoc") if not getattr(choices, name)
                ],
                num_grades=len(eyes.names),
                input_shape=(width,),
                latent_dim=2,
                decoder_width=HIDDEN,
                prior="aggd" if choices.prior == "aggd" else "gaussian",
                warmup_fraction=WARMUP,
                lambda_reg=0.0 if choices.prior == "none" else choices.weight,
                lambda_maoc=LAMBDA_MAOC,
            )
        self.model.criterion.weights["recon"] = float(choices.recon)
        self.model.setup = replace(self.model.setup, epochs=STEPS)  # each step counts as an epoch
        self.model.start_epoch(0, self._evaluate)
        self.trainer = Trainer(self.model, Hyperparameters(lr=RATE, clip=1.0, schedule="one-cycle"))
        self.outputs = self._evaluate()

    def advance(self, steps: int = STEPS) -> "Plane":
        inputs, grades = self.eyes.inputs, self.eyes.grades
        with self._own_randomness():
            for step in range(self.steps, min(self.steps + steps, STEPS)):
                self.model.start_epoch(step, self._evaluate)
                self.model.train()
                rows = torch.randperm(len(grades))[:BATCH]
                lr = learning_rate(self.trainer.settings, step / STEPS, [])
                self.terms = self.trainer.step(inputs[rows], {"grade": grades[rows]}, lr)
                self.steps += 1
        self.outputs = self._evaluate()
        return self

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.set_rng_state(self._random)
            yield
            self._random = torch.get_rng_state()

    def _evaluate(self) -> Tensors:
        return evaluate(self.model, [self.eyes.inputs])

    @property
    def latents(self) -> Tensor:
        return self.outputs["latent"]

    @property
    def classifies(self) -> bool:
        return self.choices.ce or self.choices.ag

    def logits(self, z: Tensor) -> Tensor:
        return evaluate(self.model.heads["grade"], [z])

    def centres(self) -> dict[int, Tensor]:
        grades = self.eyes.grades
        return {grade: self.latents[grades == grade].mean(0) for grade in grades.unique().tolist()}

    def readings(self) -> dict[str, float]:
        """`planes` explains each."""
        z, grades, centres = self.latents, self.eyes.grades, self.centres()
        variance = (z - z.mean(0)).square().sum(1).mean()
        within = sum((z[grades == grade] - mean).square().sum() for grade, mean in centres.items())
        noise = 0.0  # a VAE's decoder gets draws from the clouds, of which the dots are the centres
        if self.choices.prior == "kl":
            noise = float(self.outputs["log_variance"].exp().sum(1).mean())
        errors = self.logits(z).argmax(1) - grades if self.classifies else torch.tensor(torch.nan)
        found = {
            "explained": (variance - within / len(z)) / (variance + noise),
            "spread": (variance / 2).sqrt(),
            "error": (self.model.decode(z) - self.eyes.inputs).square().mean(),
            "too_low": (-errors).clamp(0, 1).float().mean(),
            "too_high": errors.clamp(0, 1).float().mean(),
        }
        return {name: float(value) for name, value in found.items()}

    def contours(self) -> np.ndarray:
        """(masses, points, 2). There are none without a prior, or before it is fitted."""
        if self.choices.prior == "none" or self.model.warming_up:
            return np.zeros((0, 0, 2))
        prior, beta = self.model.prior, float(self.model.prior.shape[0])
        # Eq. 7's exponent, summed over two coordinates, follows a gamma distribution.
        levels = gammaincinv(2 / beta, MASSES)[:, None, None]
        sides = np.where(CIRCLE < 0, -prior.left.numpy(), prior.right.numpy())
        return prior.loc.numpy() + sides * (levels * CIRCLE**2) ** (1 / beta)

    def clouds(self) -> dict[int, np.ndarray]:
        """Of a VAE: for one eye of each grade, the outline one deviation from its centre."""
        if self.choices.prior != "kl":
            return {}
        deviations, grades = (self.outputs["log_variance"] / 2).exp(), self.eyes.grades.tolist()
        rows = {grade: grades.index(grade) for grade in set(grades)}
        return {
            g: self.latents[n].numpy() + deviations[n].numpy() * CIRCLE for g, n in rows.items()
        }

    def view(self) -> np.ndarray:
        """The centre and half the side of a square that holds the eyes and most of the prior."""
        points = np.concatenate([self.latents.numpy(), *self.contours()[:2]])
        low, high = points.min(0), points.max(0)
        return np.array([*(low + high) / 2, max(0.2, 0.56 * (high - low).max())])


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
    numbers = own_numbers(plane.eyes.names)
    for grade, centre in plane.centres().items():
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
