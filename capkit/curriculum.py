"""What `Detach` and `Classifier` share: a loss on each task's logits, and the fall of DAW's γ."""

from collections.abc import Callable, Mapping

from torch import Tensor, nn

from capkit import upgrade
from capkit.checks import check_choice
from capkit.method import Method, Setup, Tensors
from capkit.objectives import DawLoss, SoftLabelLoss, focal_loss, gce_loss
from capkit.objectives.daw import GAMMA_END, GAMMA_START
from capkit.objectives.tensors import MISSING

GAMMA_FRACTION = 0.8  # γ falls for 400 of the paper's 500 epochs
Loss = str | Callable[[Tensor, Tensor], Tensor]  # a name, or a function of logits and grades


def cross_entropy(logits: Tensor, grades: Tensor) -> Tensor:
    """torch's, except that it is 0 and not NaN for a batch in which every grade is missing."""
    total = nn.functional.cross_entropy(logits, grades, reduction="sum")
    return total / (grades != MISSING).sum().clamp_min(1)


class Curriculum(Method):
    """A subclass builds the encoders, calls `add_classifiers`, and writes `forward`."""

    def __init__(
        self,
        setup: Setup,
        loss: Loss,
        gamma_start: float = GAMMA_START,
        gamma_end: float = GAMMA_END,
        gamma_fraction: float = GAMMA_FRACTION,
    ) -> None:
        super().__init__(setup)
        for task in setup.tasks:
            if hasattr(nn.ModuleDict(), task) or "." in task:
                raise ValueError(f"torch cannot call a layer {task!r}, so rename that task.")
        if not 0 <= gamma_fraction <= 1:
            raise ValueError(f"gamma_fraction must be from 0 to 1, not {gamma_fraction}.")
        if loss != "daw" and (gamma_start, gamma_end) != (GAMMA_START, GAMMA_END):
            raise ValueError('gamma_start and gamma_end need loss="daw".')
        named: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
            "ce": cross_entropy,
            "daw": DawLoss(gamma_start, gamma_end),  # Eq. 2
            "focal": focal_loss,
            "gce": gce_loss,
            "soft": SoftLabelLoss(),
        }
        if callable(loss):
            self.loss, self.criterion = "daw" if isinstance(loss, DawLoss) else "own", loss
        else:
            check_choice("loss", loss, named)
            self.loss, self.criterion = loss, named[loss]
        self.gamma_fraction, self._earlier_place = gamma_fraction, 0.0
        if self.loss == "daw":  # an earlier epoch would be from the middle of the curriculum
            self.paper_settings = {**self.paper_settings, "keep": "last"}
        self.register_load_state_dict_pre_hook(upgrade.curriculum)

    def add_classifiers(self, width: int) -> None:
        layers = {task: nn.Linear(width, count) for task, count in self.setup.tasks.items()}
        self.classifiers = nn.ModuleDict(layers)

    @property
    def gamma(self) -> float:
        """The other losses weight no image by confidence, which is γ = 0."""
        return self.criterion.gamma if isinstance(self.criterion, DawLoss) else 0.0

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        """Stretch γ's fall to the length of the run. A second run does not take it back up."""
        if isinstance(daw := self.criterion, DawLoss):
            length = min(round(self.gamma_fraction * self.setup.epochs), self.setup.epochs - 1)
            share_fallen = epoch / length if length else 1.0
            place = share_fallen * daw.epochs  # on the DawLoss's own scale, of 400 by default
            if epoch == 0:
                self._earlier_place = daw.epoch
            daw.set_epoch(max(place, self._earlier_place))

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for task in self.setup.tasks:
            logits, y = outputs[task], grades[task]
            if self.loss == "own":  # capkit's losses know to skip an input that has no grade
                logits, y = logits[y != MISSING], y[y != MISSING]
            # With no input left, the sum of no logits is a zero that backward() accepts.
            terms[f"{self.loss}_{task}"] = self.criterion(logits, y) if len(y) else logits.sum()
        return terms

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        return {"gamma": self.gamma} if self.loss == "daw" else {}
