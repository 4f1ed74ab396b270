"""Linear heads on frozen features, as in lessons 03 and 04: quick enough to retrain on a slider."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from capkit.data.cache import cached_photographs
from capkit.data.dataset import Dataset
from capkit.data.splits import with_validation
from capkit.evaluation.scores import weighted_scores
from capkit.runs.config import configure
from capkit.runs.hardware import choose_device
from capkit.runs.stems import new_stem

EPOCHS = 100
VALIDATION_FRACTION = 0.25  # more than a run's, since one split has to rank a whole map


@dataclass(frozen=True, eq=False)
class Eyes:
    """A data set outside its test split, with a vector of features for each row."""

    data: Dataset  # its splits are "train" and "validation"
    features: Tensor
    seed: int

    @property
    def num_grades(self) -> int:
        return len(self.data.grade_names[self.data.tasks[0]])

    def split(self, name: str) -> tuple[Tensor, Tensor, Tensor]:
        """Its features, its labels, and its grades before any were made wrong on purpose."""
        table, task = self.data.table, self.data.tasks[0]
        rows = torch.tensor((table["split"] == name).to_numpy())
        columns = table[task], table.get(f"true_{task}", table[task])
        labels, truth = (torch.tensor(column.to_numpy(int))[rows] for column in columns)
        return self.features[rows], labels, truth


def frozen_eyes(data: Dataset, preset: str, seed: int, recipe: str = "ce") -> Eyes:
    """Hold out validation eyes, and look up the features that a frozen `recipe` would use."""
    settings = configure(recipe, preset, seed, frozen=True).settings
    table = data.table[data.table["split"] != "test"]
    photographs = cached_photographs(table["path"], settings.size, data.crop)
    table = with_validation(table, data.tasks[0], photographs.groups, VALIDATION_FRACTION, seed)
    training = torch.tensor(np.flatnonzero(table["split"] == "train"))
    stem = new_stem(settings)
    stem.fit(photographs, training, choose_device(settings.device), False)
    features = stem.inputs(photographs, torch.device("cpu")).batch(torch.arange(len(table)))
    return Eyes(replace(data, table=table), features, seed)


def train_head(
    features: Tensor,
    num_grades: int,
    loss: Callable[[Tensor, int], Tensor],
    lr: float,
    penalty: float = 0.0,
) -> Callable[[Tensor], Tensor]:
    """Minimise `loss(logits, epoch)` + `penalty` · Σ weight², from zero, with a step an epoch.

    Returns a function from features (n, width) to the logits after each epoch (EPOCHS, n, C).
    """
    weight = nn.Parameter(torch.zeros(num_grades, features.shape[1]))
    bias = nn.Parameter(torch.zeros(num_grades))
    groups: list[dict[str, Any]] = [
        {"params": [weight], "weight_decay": 2 * penalty},
        {"params": [bias]},
    ]
    optimiser = torch.optim.Adam(groups, lr, fused=True)
    weights, biases = [], []
    for epoch in range(EPOCHS):
        optimiser.zero_grad()
        loss(nn.functional.linear(features, weight, bias), epoch).backward()
        optimiser.step()
        weights.append(weight.detach().clone())
        biases.append(bias.detach().clone())

    def logits(inputs: Tensor) -> Tensor:
        together = nn.functional.linear(inputs, torch.cat(weights), torch.cat(biases))
        return together.view(len(inputs), EPOCHS, num_grades).transpose(0, 1)

    return logits


def qwk_by_epoch(logits: Tensor, grades: Tensor) -> np.ndarray:
    """(EPOCHS,) from `logits` (EPOCHS, n, C)."""
    size = logits.shape[-1]
    # Each cell of the confusion matrix stands for an image, and each epoch has its own counts.
    truth, answers = np.divmod(np.arange(size**2), size)
    counts = nn.functional.one_hot(grades * size + logits.argmax(2), size**2).sum(1).numpy()
    return weighted_scores(truth, np.eye(size)[answers], answers, counts, ["qwk"])["qwk"]
