"""CAP-WAE with a latent space of two dimensions, trained a few steps at a time."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import gammaincinv
from torch import Tensor, nn

from capkit import CapWae, Dataset, load
from capkit.explorers.eyes import Eyes, frozen_eyes
from capkit.explorers.randomness import OwnRandomness
from capkit.loop import Record, Trainer
from capkit.method import Tensors, evaluate
from capkit.schedule import Hyperparameters, learning_rate
from capkit.utils.messages import check_number, unknown_name
from capkit.zoo.ablations import Vae

STEPS, BATCH, RATE = 150, 64, 0.02
COMPONENTS, HIDDEN, DROPOUT = 32, 32, 0.2
WARMUP = 0.2  # the share of the steps after which the AGGD is fitted
MOST_EYES = 600
MASSES = (0.5, 0.9, 0.99)  # of the prior, inside each contour
CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 97)])
PRIORS = ("none", "kl", "gaussian", "aggd")


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the reader sets. `playground` explains each."""

    prior: str = "aggd"
    weight: float = 1.0
    recon: bool = True
    ce: bool = True
    ag: bool = True
    orm: bool = True
    maoc: bool = True
    maoc_weight: float = 1.0
    sigma_left: float = 0.4
    sigma_right: float = 0.8


def chosen(settings: Mapping[str, Any]) -> Choices:
    defaults = asdict(Choices())
    for name, value in settings.items():
        if name not in defaults:
            raise unknown_name("setting of the playground", name, defaults)
        if isinstance(defaults[name], float):
            check_number(name, value, *((0.2, 2) if name.startswith("sigma") else (0.01, 100)))
        elif value not in (valid := PRIORS if name == "prior" else (True, False)):
            raise unknown_name(f"value of {name}", value, valid)
    return Choices(**{name: type(defaults[name])(value) for name, value in settings.items()})


def eyes_of(data: Dataset | str, preset: str, seed: int) -> Eyes:
    """Some training images, as the leading principal components of their frozen features."""
    eyes = frozen_eyes(data if isinstance(data, Dataset) else load(data), preset, seed)["train"]
    with OwnRandomness(seed):
        rows = torch.randperm(len(eyes.grades))[:MOST_EYES]
    vectors, grades = eyes.inputs[rows], eyes.grades[rows]
    left, lengths, _ = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    inputs = (left * lengths)[:, :COMPONENTS]
    return Eyes(inputs / inputs.square().mean().sqrt(), grades, eyes.truth[rows], eyes.names)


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
        lambda_maoc=choices.maoc_weight,
    )
    # One linear layer, because CAP-WAE's hidden layer would have only four units here.
    model.to_latent = nn.Sequential(nn.Linear(HIDDEN, 4 if is_vae else 2))
    return model


class Plane:
    """One run. It has its own random numbers, so pauses and other cells do not change it."""

    def __init__(self, eyes: Eyes, choices: Choices, seed: int) -> None:
        self.eyes, self.choices, self.seed, self.steps = eyes, choices, seed, 0
        self.terms: Record = {}  # of the last batch
        self._randomness = OwnRandomness(seed)
        with self._randomness:
            self.model = _network(eyes.inputs.shape[1], len(eyes.names), choices)
        self.model.criterion.weights["recon"] = float(choices.recon)
        self.model.setup = replace(self.model.setup, epochs=STEPS)  # each step counts as an epoch
        self.model.start_epoch(0, self._evaluate)
        self.trainer = Trainer(self.model, Hyperparameters(lr=RATE, clip=1.0, schedule="one-cycle"))
        self.outputs = self._evaluate()

    def advance(self, steps: int = STEPS) -> "Plane":
        inputs, grades = self.eyes.inputs, self.eyes.grades
        with self._randomness, torch.enable_grad():
            for step in range(self.steps, min(self.steps + steps, STEPS)):
                self.model.start_epoch(step, self._evaluate)
                self.model.train()
                rows = torch.randperm(len(grades))[:BATCH]
                lr = learning_rate(self.trainer.settings, step / STEPS, [])
                self.terms = self.trainer.step(inputs[rows], {"grade": grades[rows]}, lr)
                self.steps += 1
        self.outputs = self._evaluate()
        return self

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
        z = self.latents.numpy()
        return {grade: z[n] + deviations[n].numpy() * CIRCLE for grade, n in rows.items()}

    def view(self) -> np.ndarray:
        """The centre and half the side of a square that holds the eyes and most of the prior."""
        points = np.concatenate([self.latents.numpy(), *self.contours()[:2]])
        low, high = points.min(0), points.max(0)
        return np.array([*(low + high) / 2, max(0.2, 0.56 * (high - low).max())])
