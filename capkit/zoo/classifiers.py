"""Che et al.'s networks as their recipes build them, under a choice of loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from capkit import objectives
from capkit.classifier import Classifier
from capkit.curriculum import GAMMA_END, GAMMA_FRACTION, GAMMA_START, Curriculum
from capkit.detach import Detach
from capkit.method import Setup, Tensors


def _under_a_loss(
    network: type[Classifier | Detach],
    setup: Setup,
    *,
    loss: Literal["ce", "daw", "focal", "gce", "soft"] = "ce",
    gamma_start: float = GAMMA_START,
    gamma_end: float = GAMMA_END,
    gamma_fraction: float = GAMMA_FRACTION,
    focal_gamma: float = 2.0,
    gce_q: float = 0.7,
    sigma_left: float = 0.7,
    sigma_right: float = 0.7,
) -> Curriculum:
    """The kit knows these losses by name, at their defaults. A run may set their numbers."""
    schedule: dict[str, Any] = dict(
        gamma_start=gamma_start, gamma_end=gamma_end, gamma_fraction=gamma_fraction
    )
    encoders: Any = _streams(setup) if network is Detach else setup.encoder()
    sizes: dict[str, Any] = {"num_grades": setup.tasks, "input_shape": setup.input_shape}
    model = network(encoders, loss=loss, **sizes, **(schedule if loss == "daw" else {}))
    tuned: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "focal": partial(objectives.focal_loss, gamma=focal_gamma),
        "gce": partial(objectives.gce_loss, q=gce_q),
        "soft": objectives.SoftLabelLoss(sigma_left, sigma_right),
    }
    model.criterion = tuned.get(loss, model.criterion)
    return model


classifier = partial(_under_a_loss, Classifier)  # with two tasks, it is their joint training
detach = partial(_under_a_loss, Detach)


class DetachCap(Detach):
    """The two papers joined: CAP-WAE's three heads, and DAW, on each of DETACH's two streams.

    Each task's three terms get Eq. 13's learned weights. There is no decoder and no prior.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        gamma_start: float = GAMMA_START,
        gamma_end: float = GAMMA_END,
        gamma_fraction: float = GAMMA_FRACTION,
    ) -> None:
        schedule: dict[str, Any] = dict(
            gamma_start=gamma_start, gamma_end=gamma_end, gamma_fraction=gamma_fraction
        )
        sizes: dict[str, Any] = {"num_grades": setup.tasks, "input_shape": setup.input_shape}
        super().__init__(_streams(setup), **sizes, **schedule)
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


def _streams(setup: Setup) -> dict[str, nn.Module]:
    require_both_tasks(setup, "DETACH")
    return {task: setup.encoder() for task in setup.tasks}
