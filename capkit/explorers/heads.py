"""Linear heads on frozen features, as in lessons 03 and 04: quick enough to retrain on a slider."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from capkit import Dataset
from capkit.explorers.eyes import Eyes, frozen_eyes
from capkit.qwk import quadratic_kappa

EPOCHS = 100
VALIDATION_FRACTION = 0.25  # more than a run's, since one split has to rank a whole map


def head_eyes(data: Dataset, preset: str, seed: int) -> tuple[Eyes, Eyes]:
    """The training and the validation images. The test split is never looked at."""
    data = replace(data, table=data.table[data.table["split"] != "test"].reset_index(drop=True))
    found = frozen_eyes(data, preset, seed, validation_fraction=VALIDATION_FRACTION)
    return found["train"], found["validation"]


def train_head(
    eyes: Eyes, loss: Callable[[Tensor, int], Tensor], lr: float, penalty: float = 0.0
) -> Callable[[Tensor], Tensor]:
    """Minimise `loss(logits, epoch)` + `penalty` · Σ weight², from zero, with a step an epoch.

    Returns a function from features (n, width) to the logits after each epoch (EPOCHS, n, C).
    """
    features, num_grades = eyes.inputs, len(eyes.names)
    weight = nn.Parameter(torch.zeros(num_grades, features.shape[1]))
    bias = nn.Parameter(torch.zeros(num_grades))
    groups: list[dict] = [{"params": [weight], "weight_decay": 2 * penalty}, {"params": [bias]}]
    optimiser = torch.optim.Adam(groups, lr, fused=True)
    weights, biases = torch.zeros(EPOCHS, *weight.shape), torch.zeros(EPOCHS, 1, num_grades)
    for epoch in range(EPOCHS):
        optimiser.zero_grad()
        loss(nn.functional.linear(features, weight, bias), epoch).backward()
        optimiser.step()
        weights[epoch], biases[epoch] = weight.detach(), bias.detach()
    return lambda inputs: inputs @ weights.mT + biases


def qwk_by_epoch(logits: Tensor, grades: Tensor) -> np.ndarray:
    """(EPOCHS,) from `logits` (EPOCHS, n, C)."""
    truth, once = grades.double(), torch.ones(len(grades)).double()
    return np.array([quadratic_kappa(truth, one, once).item() for one in logits.argmax(2).double()])
