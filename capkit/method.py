"""What the training loop asks of a method."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Setup:
    """What a method knows of its data and of its run."""

    counts: Mapping[str, list[int]]  # for each task, the training images of each grade
    input_shape: tuple[int, ...]  # of one input, such as (3, size, size) or (width,)
    epochs: int = 1  # the loop sets it, and schedules read it
    # Each call gives a new module from inputs to vectors of its attribute `width`.
    encoder: Callable[[], Any] = nn.Identity

    @property
    def tasks(self) -> dict[str, int]:
        """The number of grades of each task."""
        return {task: len(counts) for task, counts in self.counts.items()}


def setup_of(num_grades: Mapping[str, int], input_shape: Sequence[int]) -> Setup:
    """For a network that is handed its encoder, and has seen no data yet."""
    if not isinstance(input_shape, Sequence) or min(input_shape, default=0) < 1:
        raise ValueError(
            f"input_shape is that of one input, as in (3, 64, 64) or (20,), not {input_shape!r}."
        )
    if min(num_grades.values()) < 2:
        raise ValueError(f"num_grades must be at least 2, not {min(num_grades.values())}.")
    return Setup({task: [0] * count for task, count in num_grades.items()}, tuple(input_shape))


class Method(nn.Module):
    """A network and its loss. Subclass it to train your own with `capkit.train`.

    Write `__init__`, `forward` and `losses`. The keyword arguments of your `__init__` become
    settings of `capkit.train`, and are yours alone, whatever their names.

    `forward` maps a batch of inputs to a dict of tensors with a row for each image, among them
    each task's logits (n, C) under the task's name, "dr" or "dme". It may run in half precision;
    the rest runs in float32. Keep what must survive an interruption in parameters or buffers.

    Parameters
    ----------
    setup : Setup
        `setup.encoder()` builds a module from inputs to vectors (n, its `.width`). `setup.tasks`
        gives each task's number of grades and `setup.counts` their training images. There are
        also `setup.epochs` and `setup.input_shape`.

    Attributes
    ----------
    warming_up : bool
        While it is True, an epoch cannot be the one that is kept.
    needs_maps : bool
        Set it on a class that reads `encoder.feature_maps`, and so cannot be frozen.

    Examples
    --------
    >>> import torch, capkit
    >>> class Smoothed(capkit.Method):
    ...     def __init__(self, setup, *, smoothing: float = 0.1):
    ...         super().__init__(setup)
    ...         self.encoder = setup.encoder()
    ...         self.head = torch.nn.Linear(self.encoder.width, setup.tasks["dr"])
    ...         self.loss = torch.nn.CrossEntropyLoss(label_smoothing=smoothing)
    ...
    ...     def forward(self, inputs):
    ...         return {"dr": self.head(self.encoder(inputs))}
    ...
    ...     def losses(self, outputs, grades, inputs):
    ...         return {"ce": self.loss(outputs["dr"], grades["dr"])}
    >>> data = capkit.load("simulated", n=20)
    >>> capkit.train(Smoothed, data, preset="smoke", smoothing=0.2, progress=False)
    Smoothed on simulated: tiny, 96 px, preset smoke, seed 0
    """

    warming_up = False
    needs_maps = False
    paper_settings: Mapping[str, Any] = {}  # where its paper departs from `fit`'s defaults

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        """The raw loss terms of a batch. Each gets a column in the run's history.

        Parameters
        ----------
        outputs : dict of Tensor
            What `forward` gave.
        grades : dict of Tensor
            For each task, the true grades (n,).
        inputs : Tensor
            What `forward` was given, for a method that reconstructs it.

        Returns
        -------
        dict of Tensor
            Named scalars.
        """
        raise NotImplementedError(f"{type(self).__name__} must define losses().")

    def total(self, terms: Tensors) -> Tensor:
        """The scalar to minimise, given the `terms` from `losses`. By default it is their sum."""
        return torch.stack(list(terms.values())).sum()

    def probabilities(self, outputs: Tensors) -> Tensors:
        """For each task, (n, C) from `forward`'s `outputs`. By default, the logits' softmax."""
        return {task: outputs[task].softmax(-1) for task in self.setup.tasks}

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        """Follow a schedule. `training_outputs()` evaluates the network on the training split."""

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        """Named scalars for the history that are not loss terms. By default there are none."""
        return {}

    def predict_proba(self, inputs: Tensor) -> Tensor | Tensors:
        """The probability of each grade, in evaluation mode and without gradients.

        Parameters
        ----------
        inputs : Tensor of shape (n, …)

        Returns
        -------
        Tensor of shape (n, C)
            With several tasks, a dict of them.
        """
        probabilities = self.probabilities(evaluate(self, in_batches(inputs, self)))
        return probabilities if len(probabilities) > 1 else probabilities.popitem()[1]


@torch.no_grad()
def evaluate(network: Any, batches: Iterable[Tensor]) -> Any:
    """A network's outputs in evaluation mode, with a row for every input. It stays in that mode."""
    network.eval()
    parts = [network(batch) for batch in batches]
    return torch.cat(parts) if isinstance(parts[0], Tensor) else joined(parts)


def joined(parts: Sequence[Tensors]) -> Tensors:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def in_batches(inputs: Tensor, network: nn.Module) -> Iterable[Tensor]:
    return (like(batch, network) for batch in torch.as_tensor(inputs).split(64))


def like(inputs: Tensor, network: nn.Module) -> Tensor:
    """On the network's device and, if they are floats, of its dtype."""
    weight = next(network.parameters())
    return inputs.to(weight) if inputs.is_floating_point() else inputs.to(weight.device)


def check_shape(name: str, batch: Tensor, shape: Sequence[int]) -> None:
    if tuple(batch.shape[1:]) != tuple(shape):
        wanted = ", ".join(map(str, ("n", *shape)))
        raise ValueError(f"{name} must have shape ({wanted}), not {tuple(batch.shape)}.")


def width_of(encoder: nn.Module, input_shape: Sequence[int]) -> int:
    """The length of the encoder's vectors, found by trying it."""
    if getattr(encoder, "input_shape", None) == tuple(input_shape) and hasattr(encoder, "width"):
        return encoder.width  # type: ignore[return-value]  # capkit's own encoders have tried
    modes = {module: module.training for module in encoder.modules()}
    zeros = torch.zeros(2, *input_shape).to(next(encoder.parameters(), torch.zeros(0)))
    try:
        with torch.no_grad():
            vectors = encoder.eval()(zeros)
    except RuntimeError as error:
        raise ValueError(f"The encoder fails on inputs of shape {input_shape}: {error}") from error
    finally:
        for module, mode in modes.items():
            module.training = mode
    if not isinstance(vectors, Tensor) or vectors.ndim != 2:
        gave = tuple(vectors.shape) if isinstance(vectors, Tensor) else type(vectors).__name__
        raise ValueError(
            f"The encoder must give vectors (n, width), and for two inputs it gave {gave}. "
            "End it with nn.Flatten()."
        )
    return vectors.shape[1]
