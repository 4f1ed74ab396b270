"""One encoder with a linear classifier for each task, under a choice of loss."""

from collections.abc import Callable, Mapping
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.methods.base import Method, Setup, Tensors


class Classifier(Method):
    """With two tasks this is the joint training of Che et al. 2022, Table 2.

    "daw" lowers γ from `gamma_start` to `gamma_end` over the first `gamma_fraction` of the run.
    "soft" is CAP-WAE's Eq. 10 with a fixed `sigma_left` and `sigma_right`.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        loss: Literal["ce", "daw", "focal", "gce", "soft"] = "ce",
        gamma_start: float = 1.0,
        gamma_end: float = 0.15,
        gamma_fraction: float = 0.8,
        focal_gamma: float = 2.0,
        gce_q: float = 0.7,
        sigma_left: float = 0.7,
        sigma_right: float = 0.7,
    ) -> None:
        super().__init__(setup)
        self.loss, self.focal_gamma, self.gce_q = loss, focal_gamma, gce_q
        self.sigmas = (sigma_left, sigma_right)
        self.schedule = (gamma_start, gamma_end, max(1, round(gamma_fraction * setup.epochs)))
        self.gamma = gamma_start
        width = self.build_encoders()
        self.classifiers = nn.ModuleDict(
            {task: nn.Linear(width, grades) for task, grades in setup.tasks.items()}
        )

    def build_encoders(self) -> int:
        """Returns the width that a classifier reads."""
        self.encoder = self.setup.encoder()
        return self.encoder.width

    def forward(self, inputs: Tensor) -> Tensors:
        features = self.encoder(inputs)
        logits = {task: classifier(features) for task, classifier in self.classifiers.items()}
        return {"latent": features, **logits}

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        self.gamma = objectives.gamma_schedule(epoch, *self.schedule)

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        return {
            f"{self.loss}_{task}": self._loss(outputs[task], grades[task])
            for task in self.setup.tasks
        }

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        return {"gamma": self.gamma} if self.loss == "daw" else {}

    def _loss(self, logits: Tensor, grades: Tensor) -> Tensor:
        match self.loss:
            case "daw":
                return objectives.daw_loss(logits, grades, self.gamma)
            case "focal":
                return objectives.focal_loss(logits, grades, self.focal_gamma)
            case "gce":
                return objectives.gce_loss(logits, grades, self.gce_q)
            case "soft":
                targets = objectives.soft_labels(grades, *self.sigmas, logits.shape[1])
                return objectives.soft_label_loss(logits, targets)
        return functional.cross_entropy(logits, grades)
