"""One network from pixels to probabilities: a stem that is never trained, and then the method."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from capkit.checks import evaluating
from capkit.method import Method, Tensors, joined
from capkit.runs.stems import Stem
from capkit.zoo.encoders import is_map, tapped


class Grader(nn.Module):
    """What `Run.module` gives: bytes (n, size, size, 3) in, and probabilities (n, C) out.

    With several `tasks` it gives a dict of them.
    """

    def __init__(self, stem: Stem, method: Method, tasks: tuple[str, ...]) -> None:
        super().__init__()
        self.stem, self.method, self.tasks = stem, method, tasks

    def forward(self, pixels: Tensor) -> Tensor | Tensors:
        probabilities = self.method.probabilities(self.method(self.stem(pixels)))
        if len(self.tasks) == 1:
            return probabilities[self.tasks[0]]
        return {task: probabilities[task] for task in self.tasks}


@torch.no_grad()
def grade(stem: Stem, method: Method, batches: Iterable[Tensor]) -> tuple[Tensors, Tensor | None]:
    """The method's outputs on batches from the stem, and an embedding of each picture.

    That is the mean of the encoder's last stage, by which unfamiliar pictures are known. A method
    has none if it does not run one of capkit's encoders on whole pictures.
    """
    outputs, embeddings = [], []
    for inputs in batches:
        with evaluating(method), tapped(method) as stages:
            outputs.append({name: value.cpu() for name, value in method(inputs).items()})
        if stem.encoder:
            unscaled = inputs * stem.spread.to(inputs) + stem.mean.to(inputs)
            embeddings.append(stem.encoder.last_stage(unscaled))
        elif stages and len(last := stages[0][-1]) == len(inputs):
            last = last.movedim(1, -1) if is_map(last.shape) else last
            embeddings.append(last.reshape(len(last), -1, last.shape[-1]).mean(1))
    return joined(outputs), torch.cat(embeddings).cpu() if embeddings else None
