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
        logits, severity = _about(answer, self.setup.tasks[task], self.spread)
        return {task: logits, f"severity_{task}": severity}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        return objectives.ordinal_loss(outputs[f"severity_{task}"], grades)


class CornWithRegression(Heads):
    """Both heads on one vector, with the geometric mean of their probabilities.

    CORN gets more grades exactly right, and regression is less often far off.
    """

    def __init__(self, setup: Setup, *, spread: float = 0.7) -> None:
        super().__init__(setup)  # C − 1 outputs are CORN's, and the last is the severity
        require_at_least(0.01, spread=spread)
        self.spread = spread

    def read(self, task: str, answer: Tensor) -> Tensors:
        conditionals = answer[:, :-1]
        logits, severity = _about(answer[:, -1:], answer.shape[1], self.spread)
        return {
            task: (objectives.corn_log_probabilities(conditionals) + logits) / 2,
            f"conditionals_{task}": conditionals,
            f"severity_{task}": severity,
        }

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for task, truth in grades.items():
            terms[f"corn_{task}"] = objectives.corn_loss(outputs[f"conditionals_{task}"], truth)
            terms[f"regression_{task}"] = objectives.ordinal_loss(
                outputs[f"severity_{task}"], truth
            )
        return terms


def _about(answer: Tensor, num_grades: int, spread: float) -> tuple[Tensor, Tensor]:
    """The logits of a Gaussian about the severity that `answer` (n, 1) gives, and that severity."""
    places = torch.arange(num_grades, device=answer.device)
    severity = answer.float() + (num_grades - 1) / 2  # so that it starts in mid-scale
    return -(((places - severity) / spread) ** 2) / 2, severity[:, 0]
