"""The two papers joined: CAP-WAE's three heads, and DAW, on each of DETACH's two streams."""

import torch
from torch import Tensor, nn

from capkit import objectives
from capkit.methods.base import Setup, Tensors
from capkit.methods.detach import Detach


class DetachCap(Detach):
    """Each task's three terms get Eq. 13's learned weights. There is no decoder and no prior."""

    def __init__(
        self,
        setup: Setup,
        *,
        gamma_start: float = 1.0,
        gamma_end: float = 0.15,
        gamma_fraction: float = 0.8,
    ) -> None:
        schedule = dict(gamma_start=gamma_start, gamma_end=gamma_end, gamma_fraction=gamma_fraction)
        super().__init__(setup, loss="daw", **schedule)
        width = self.get_parameter("classifiers.dr.weight").shape[1]
        self.heads = nn.ModuleDict({task: nn.Linear(width, 3) for task in setup.tasks})
        self.log_variances = nn.Parameter(torch.zeros(3 * len(setup.tasks)))

    def read(self, task: str, both: Tensor) -> Tensors:
        log_sigma, severity = self.heads[task](both).split([2, 1], dim=1)
        more = {f"log_sigma_{task}": log_sigma, f"severity_{task}": severity[:, 0]}
        return super().read(task, both) | more

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for task, size in self.setup.tasks.items():
            logits, y = outputs[task], grades[task]
            left, right = objectives.clamp_sigma(outputs[f"log_sigma_{task}"]).unbind(1)
            targets = objectives.soft_labels(y, left, right, size)
            # DAW's gradient with GCE's value. Learned weights read the value, and DAW's own is
            # small for the worst answers as well as the best.
            terms[f"daw_{task}"] = objectives.gce_loss(logits, y, self.gamma)
            terms[f"ag_{task}"] = objectives.soft_label_loss(logits, targets)
            terms[f"orm_{task}"] = objectives.ordinal_loss(outputs[f"severity_{task}"], y)
        return terms

    def total(self, terms: Tensors) -> Tensor:
        return objectives.learned_weighting(torch.stack(list(terms.values())), self.log_variances)
