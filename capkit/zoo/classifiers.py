"""Che et al.'s networks as their recipes build them, under a choice of loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from capkit import classifier, objectives
from capkit.curriculum import Curriculum
from capkit.detach import Detach
from capkit.method import Setup, Tensors

LossName = Literal["ce", "daw", "focal", "gce", "soft"]


class Classifier(classifier.Classifier):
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
        super().__init__(
            setup.encoder(),
            num_grades=setup.tasks,
            input_shape=setup.input_shape,
            **_loss(loss, gamma_start, gamma_end, gamma_fraction),
        )
        _tune_loss(self, focal_gamma, gce_q, sigma_left, sigma_right)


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
    model = Detach(**_streams(setup), **_loss(loss, gamma_start, gamma_end, gamma_fraction))
    _tune_loss(model, focal_gamma, gce_q, sigma_left, sigma_right)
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
        super().__init__(**_streams(setup), **_loss("daw", gamma_start, gamma_end, gamma_fraction))
        width = self.get_parameter("classifiers.dr.weight").shape[1]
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


def _streams(setup: Setup) -> dict[str, Any]:
    """`Detach`'s arguments, with a new encoder for each task."""
    require_both_tasks(setup, "DETACH")
    encoders = {task: setup.encoder() for task in setup.tasks}
    return dict(encoders=encoders, num_grades=setup.tasks, input_shape=setup.input_shape)


def _loss(name: str, start: float, end: float, fraction: float) -> dict[str, Any]:
    schedule = dict(gamma_start=start, gamma_end=end, gamma_fraction=fraction)
    return {"loss": name, **(schedule if name == "daw" else {})}


def _tune_loss(model: Curriculum, focal_gamma: float, q: float, left: float, right: float) -> None:
    """The kit knows these losses by name, at their defaults. A run may set their numbers."""
    tuned: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "focal": partial(objectives.focal_loss, gamma=focal_gamma),
        "gce": partial(objectives.gce_loss, q=q),
        "soft": objectives.SoftLabelLoss(left, right),
    }
    if model.loss in tuned:
        model.criterion = tuned[model.loss]
