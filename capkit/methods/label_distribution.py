"""Learning from Gaussian label distributions: OLDL, DGN and AGDGN (CAP-WAE §2.1, §2.2)."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.methods.base import Setup, Tensors, require_at_least
from capkit.methods.heads import Heads

DISTANCES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cad": objectives.cad,
    "qfd": objectives.qfd,
    "qfd-similarity": partial(objectives.qfd, similarity=True),
    "cjs": objectives.cumulative_js,
}


class LabelDistribution(Heads):
    """hard_weight · CE + soft_weight · soft CE + an order-aware `distance` to the soft label.

    The label's widths are `sigma_left` and `sigma_right` if `spreads` is "fixed". Otherwise a
    head predicts them, and is trained through the label only if it is "learned".
    """

    def __init__(
        self,
        setup: Setup,
        *,
        hard_weight: float = 0.9,
        soft_weight: float = 0.1,
        distance: Literal["cad", "qfd", "qfd-similarity", "cjs", "none"] = "none",
        spreads: Literal["fixed", "detached", "learned"] = "fixed",
        sigma_left: float = 1.0,
        sigma_right: float = 1.0,
    ) -> None:
        require_at_least(0, hard_weight=hard_weight, soft_weight=soft_weight)
        extra = 0 if spreads == "fixed" else 2
        super().__init__(setup, lambda width, grades: nn.Linear(width, grades + extra))
        self.weights, self.distance = (hard_weight, soft_weight), DISTANCES.get(distance)
        self.spreads, self.sigmas = spreads, (sigma_left, sigma_right)

    def read(self, task: str, answer: Tensor) -> Tensors:
        if self.spreads == "fixed":
            return {task: answer}
        log_sigma = answer[:, -2:] if self.spreads == "learned" else answer[:, -2:].detach()
        return {task: answer[:, :-2], f"sigma_{task}": objectives.clamp_sigma(log_sigma)}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        logits, (hard, soft) = outputs[task], self.weights
        left, right = self.sigmas if self.spreads == "fixed" else outputs[f"sigma_{task}"].unbind(1)
        targets = objectives.soft_labels(grades, left, right, logits.shape[1])
        loss = hard * functional.cross_entropy(logits, grades)
        loss = loss + soft * objectives.soft_label_loss(logits, targets)
        return loss + self.distance(targets, logits.softmax(1)) if self.distance else loss
