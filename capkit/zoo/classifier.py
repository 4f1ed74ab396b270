"""One encoder with a linear classifier for each task, under a choice of loss."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

from torch import Tensor, nn

from capkit.method import BuiltIn, Setup, Tensors
from capkit.objectives import DawLoss, SoftLabelLoss, focal_loss, gce_loss


class Classifier(BuiltIn):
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
        criteria: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
            "ce": nn.CrossEntropyLoss(),
            "daw": DawLoss(gamma_start, gamma_end, max(1, round(gamma_fraction * setup.epochs))),
            "focal": partial(focal_loss, gamma=focal_gamma),
            "gce": partial(gce_loss, q=gce_q),
            "soft": SoftLabelLoss(sigma_left, sigma_right),
        }
        self.loss, self.criterion = loss, criteria[loss]
        self.stored_as = {"criterion._extra_state": None} if loss == "daw" else {}  # the epoch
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
        if isinstance(self.criterion, DawLoss):
            self.criterion.set_epoch(epoch)

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        return {
            f"{self.loss}_{task}": self.criterion(outputs[task], grades[task])
            for task in self.setup.tasks
        }

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        return {"gamma": self.gamma} if self.loss == "daw" else {}

    @property
    def gamma(self) -> float:
        """DAW's present γ. The other losses weight no image by confidence, which is γ = 0."""
        return self.criterion.gamma if isinstance(self.criterion, DawLoss) else 0.0
