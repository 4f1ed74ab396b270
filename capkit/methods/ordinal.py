"""Heads that are ordered by construction. Both also give per-grade logits, like any method."""

import torch
from torch import Tensor, nn

from capkit import objectives
from capkit.methods.base import Setup, Tensors, require_at_least
from capkit.methods.heads import Heads


class Corn(Heads):
    """Shi et al. 2023: a chain of questions, "worse than grade k, given at least k?"."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, lambda width, grades: nn.Linear(width, grades - 1))

    def read(self, task: str, answer: Tensor) -> Tensors:
        return {task: objectives.corn_log_probabilities(answer), f"conditionals_{task}": answer}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        return objectives.corn_loss(outputs[f"conditionals_{task}"], grades)


class Regression(Heads):
    """Smooth-L1 on the grade as a number.

    Its probabilities are a Gaussian of width `spread` about that number, so the likeliest grade
    is the nearest one.
    """

    def __init__(self, setup: Setup, *, spread: float = 0.7) -> None:
        super().__init__(setup, lambda width, grades: nn.Linear(width, 1))
        require_at_least(0.01, spread=spread)
        self.spread = spread

    def read(self, task: str, answer: Tensor) -> Tensors:
        places = torch.arange(self.setup.tasks[task], device=answer.device)
        severity = answer.float() + (len(places) - 1) / 2  # so that it starts in mid-scale
        logits = -(((places - severity) / self.spread) ** 2) / 2
        return {task: logits, f"severity_{task}": severity[:, 0]}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        return objectives.ordinal_loss(outputs[f"severity_{task}"], grades)
