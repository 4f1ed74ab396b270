"""What the training loop asks of a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from capkit.methods.encoders import Encoder, Neck

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Setup:
    """What a method is built from."""

    counts: Mapping[str, list[int]]  # for each task, the training images of each grade
    input_shape: tuple[int, ...]  # (3, size, size), or (width,) on frozen features
    epochs: int
    # Each call gives a new module from inputs to vectors of its attribute `width`.
    encoder: Callable[[], Encoder | Neck]

    @property
    def tasks(self) -> dict[str, int]:
        """The number of grades of each task."""
        return {task: len(counts) for task, counts in self.counts.items()}


class Method(nn.Module):
    """A network and its loss. Subclass it, and write `__init__`, `forward` and `losses`.

    `__init__` takes a `Setup`; its keyword arguments become settings of `capkit.train`. `forward`
    maps a batch of inputs to named tensors with a row for each image, among them each task's
    logits under the task's name. It may run in half precision; the rest runs in float32.
    """

    warming_up = False  # while True, an epoch is not a candidate for the checkpoint
    needs_maps = False  # if True, it reads an encoder's feature maps and cannot be frozen

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        """The raw loss terms of a batch, as named scalars."""
        raise NotImplementedError(f"{type(self).__name__} must define losses().")

    def total(self, terms: Tensors) -> Tensor:
        """The number to minimise."""
        return torch.stack(list(terms.values())).sum()

    def probabilities(self, outputs: Tensors) -> Tensors:
        """For each task, (images, grades)."""
        return {task: outputs[task].softmax(-1) for task in self.setup.tasks}

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        """Follow a schedule. `training_outputs()` evaluates the network on the training split."""

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        """Scalars for the history that are not loss terms."""
        return {}


def require_both_tasks(setup: Setup, name: str) -> None:
    if len(setup.tasks) < 2:
        raise ValueError(f"{name} grades DR and DME together: leave task='both'.")


def require_at_least(least: float, **settings: float) -> None:
    for name, value in settings.items():
        if value < least:
            raise ValueError(f"{name} must be at least {least}, not {value!r}.")
