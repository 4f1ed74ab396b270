"""Che et al.'s networks as their recipes build them, under a choice of loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from capkit import objectives
from capkit.detach import Curriculum, Detach, Loss
from capkit.method import Setup, Tensors

LossName = Literal["ce", "daw", "focal", "gce", "soft"]


class Classifier(Curriculum):
    """One encoder, and a linear classifier for each task. With two it is their joint training."""

    def __init__(
        self,
        setup: Setup,
        *,
        loss: LossName = "ce",
        gamma_start: float = 1.0,
        gamma_end: float = 0.15,
        gamma_fraction: float = 0.8,
        focal_gamma: float = 2.0,
        gce_q: float = 0.7,
        sigma_left: float = 0.7,
        sigma_right: float = 0.7,
    ) -> None:
        other = _other_loss(loss, focal_gamma, gce_q, sigma_left, sigma_right)
        super().__init__(setup, gamma_start, gamma_end, gamma_fraction, other)
        self.encoder = setup.encoder()
        self.classifiers = nn.ModuleDict(
            {task: nn.Linear(self.encoder.width, grades) for task, grades in setup.tasks.items()}
        )

    def forward(self, inputs: Tensor) -> Tensors:
        features = self.encoder(inputs)
        logits = {task: classifier(features) for task, classifier in self.classifiers.items()}
        return {"latent": features, **logits}


def detach(
    setup: Setup,
    *,
    loss: LossName = "ce",
    gamma_start: float = 1.0,
    gamma_end: float = 0.15,
    gamma_fraction: float = 0.8,
    focal_gamma: float = 2.0,
    gce_q: float = 0.7,
    sigma_left: float = 0.7,
    sigma_right: float = 0.7,
) -> Detach:
    other = _other_loss(loss, focal_gamma, gce_q, sigma_left, sigma_right)
    model = Detach(**_streams(setup, gamma_start, gamma_end, gamma_fraction), loss=other)
    model.setup = setup
    return model


class DetachCap(Detach):
    """The two papers joined: CAP-WAE's three heads, and DAW, on each of DETACH's two streams.

    Each task's three terms get Eq. 13's learned weights. There is no decoder and no prior.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        gamma_start: float = 1.0,
        gamma_end: float = 0.15,
        gamma_fraction: float = 0.8,
    ) -> None:
        super().__init__(**_streams(setup, gamma_start, gamma_end, gamma_fraction))
        self.setup, width = setup, self.get_parameter("classifiers.dr.weight").shape[1]
        self.heads = nn.ModuleDict({task: nn.Linear(width, 3) for task in setup.tasks})
        self.soft_label_loss = objectives.SoftLabelLoss()
        self.log_variances = nn.Parameter(torch.zeros(3 * len(setup.tasks)))

    def read(self, task: str, both: Tensor) -> Tensors:
        log_sigma, severity = self.heads[task](both).split([2, 1], dim=1)
        more = {f"log_sigma_{task}": log_sigma, f"severity_{task}": severity[:, 0]}
        return super().read(task, both) | more

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for task in self.setup.tasks:
            logits, y = outputs[task], grades[task]
            sigma = objectives.clamp_sigma(outputs[f"log_sigma_{task}"])
            # DAW's gradient with GCE's value. Learned weights read the value, and DAW's own is
            # small for the worst answers as well as the best.
            terms[f"daw_{task}"] = objectives.gce_loss(logits, y, self.gamma)
            terms[f"ag_{task}"] = self.soft_label_loss(logits, y, sigma)
            terms[f"orm_{task}"] = objectives.ordinal_loss(outputs[f"severity_{task}"], y)
        return terms

    def total(self, terms: Tensors) -> Tensor:
        return objectives.learned_weighting(torch.stack(list(terms.values())), self.log_variances)


def require_both_tasks(setup: Setup, name: str) -> None:
    if len(setup.tasks) < 2:
        raise ValueError(f"{name} grades DR and DME together: leave task='both'.")


def _streams(setup: Setup, start: float, end: float, fraction: float) -> dict[str, Any]:
    """`Detach`'s arguments, with a new encoder for each task."""
    require_both_tasks(setup, "DETACH")
    encoders = {task: setup.encoder() for task in setup.tasks}
    shapes = dict(encoders=encoders, num_grades=setup.tasks, input_shape=setup.input_shape)
    return shapes | dict(gamma_start=start, gamma_end=end, gamma_fraction=fraction)


def _other_loss(name: str, focal_gamma: float, q: float, left: float, right: float) -> Loss | None:
    """None for DAW. "soft" is CAP-WAE's Eq. 10 with fixed widths."""
    losses: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "ce": nn.CrossEntropyLoss(),
        "focal": partial(objectives.focal_loss, gamma=focal_gamma),
        "gce": partial(objectives.gce_loss, q=q),
        "soft": objectives.SoftLabelLoss(left, right),
    }
    return (name, losses[name]) if name in losses else None
