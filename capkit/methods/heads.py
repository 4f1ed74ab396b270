"""What most baselines share: one encoder, and a head and a loss for each task."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from capkit.methods.base import Method, Setup, Tensors


class Heads(Method):
    """`head(width, grades)` builds one task's head. Override `read` and `loss` to use it."""

    def __init__(self, setup: Setup, head: Callable[[int, int], nn.Module] = nn.Linear) -> None:
        super().__init__(setup)
        self.encoder = setup.encoder()
        self.heads = nn.ModuleDict(
            {task: head(self.encoder.width, grades) for task, grades in setup.tasks.items()}
        )

    def forward(self, inputs: Tensor) -> Tensors:
        outputs = {"latent": self.features(inputs)}
        for task, head in self.heads.items():
            outputs |= self.read(task, head(outputs["latent"]))
        return outputs

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        return {f"loss_{task}": self.loss(task, outputs, grades[task]) for task in self.heads}

    def features(self, inputs: Tensor) -> Tensor:
        return self.encoder(inputs)

    def read(self, task: str, answer: Tensor) -> Tensors:
        """A head's answer as named outputs, among them the task's logits."""
        return {task: answer}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        return functional.cross_entropy(outputs[task], grades)


def dense(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers from each width to the next, each with a ReLU and dropout after it."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)])
    return layers
