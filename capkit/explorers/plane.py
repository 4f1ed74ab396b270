"""CAP-WAE with a latent space of two dimensions, trained a few steps at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from scipy.special import gammaincinv
from torch import Tensor, nn

from capkit.cap_wae import CapWae
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.loop import Record, Trainer
from capkit.method import Tensors, evaluate
from capkit.runs.checks import checked
from capkit.runs.features import features
from capkit.schedule import Hyperparameters, learning_rate
from capkit.utils.messages import check_number, unknown_name
from capkit.zoo.ablations import Vae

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


def _network(width: int, num_grades: int, choices: Choices) -> CapWae:
    is_vae = choices.prior == "kl"
    model = (Vae if is_vae else CapWae)(
        nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(width, HIDDEN), nn.ReLU()),
        num_grades=num_grades,
        input_shape=(width,),
        latent_dim=2,
        decoder_width=HIDDEN,
        without=[name for name in ("ce", "ag", "orm", "maoc") if not getattr(choices, name)],
        soft_labels="fixed",
        sigma_left=choices.sigma_left,
        sigma_right=choices.sigma_right,
        prior="aggd" if choices.prior == "aggd" else "gaussian",
        warmup_fraction=WARMUP,
        lambda_reg=0.0 if choices.prior == "none" else choices.weight,
        lambda_maoc=LAMBDA_MAOC,
    )
    # One linear layer, because CAP-WAE's hidden layer would have only four units here.
    model.to_latent = nn.Sequential(nn.Linear(HIDDEN, 4 if is_vae else 2))
    return model


class Plane:
    """One run. It has its own random numbers, so pauses and other cells do not change it."""

    def __init__(self, eyes: Eyes, choices: Choices, seed: int) -> None:
        self.eyes, self.choices, self.steps = eyes, choices, 0
        self.terms: Record = {}
        self._random = torch.Generator().manual_seed(seed).get_state()
        width = eyes.inputs.shape[1]
        with self._own_randomness():
            self.model = _network(width, len(eyes.names), choices)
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
        return evaluate(self.model.classifier, [z])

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
