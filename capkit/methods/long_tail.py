"""Classifiers that make up for rare grades."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.methods.base import Setup, Tensors
from capkit.methods.heads import Heads

COSINE_SCALE = 30.0


class Cosine(nn.Linear):
    def __init__(self, width: int, grades: int) -> None:
        super().__init__(width, grades, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return COSINE_SCALE * functional.normalize(features) @ functional.normalize(self.weight).T


class LongTail(Heads):
    """Balanced cross-entropy, logit adjustment, or LDAM with deferred reweighting."""

    def __init__(
        self, setup: Setup, *, remedy: Literal["weights", "logits", "margins"] = "weights"
    ) -> None:
        super().__init__(setup, Cosine if remedy == "margins" else nn.Linear)
        self.remedy, self.reweight = remedy, False
        for task, counts in setup.counts.items():
            self.register_buffer(f"counts_{task}", torch.tensor(counts), persistent=False)

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        self.reweight = epoch >= self.setup.epochs - max(1, round(self.setup.epochs / 5))

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        given = (outputs[task], grades, self.get_buffer(f"counts_{task}"))
        if self.remedy == "margins":
            return objectives.ldam_loss(*given, reweight=self.reweight, scale=COSINE_SCALE)
        if self.remedy == "logits":
            return objectives.logit_adjusted_loss(*given)
        return objectives.balanced_loss(*given)
