"""What the training loop asks of a network: its outputs, and its loss as named terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from capkit.checks import as_inputs, evaluating, is_batch_norm, is_frozen
from capkit.objectives.tensors import to_float32

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Setup:
    """What a method knows of its data and of its run."""

    tasks: Mapping[str, int]  # each task's name, such as "dr", and its number of grades
    input_shape: Sequence[int]  # of one input, such as (3, size, size) or (width,)
    epochs: int = 1  # the loop sets it, and schedules read it
    # Only `capkit.train` gives these: for each task, the number of training images of each grade,
    # and a function that builds a new module from inputs to vectors of length `.width`.
    counts: Mapping[str, list[int]] = field(default_factory=dict)
    encoder: Callable[[], Any] = nn.Identity

    def __post_init__(self) -> None:
        if not isinstance(self.input_shape, Sequence) or min(self.input_shape, default=0) < 1:
            raise ValueError("input_shape is that of one input, such as (3, 64, 64) or (20,).")
        if min(self.tasks.values()) < 2:
            raise ValueError(f"num_grades must be at least 2, not {min(self.tasks.values())}.")


class Method(nn.Module):
    """A network and its loss. To train your own, subclass it and write `forward` and `losses`.

    `forward` maps a batch of inputs to a dict of tensors with a row for each input. Among them are
    each task's logits (n, C), under the task's name. It may run in half precision, and the rest
    runs in float32. Keep whatever must survive an interruption in parameters or buffers.

    Under `capkit.train`, your `__init__` takes a `Setup`, and its keyword arguments become settings
    of the run. The manual's page "Changing capkit" has an example.
    """

    warming_up = False  # while this is True, an epoch cannot be the one that is kept
    needs_maps = False  # True for a network that reads feature maps, and so cannot be frozen
    paper_settings: Mapping[str, Any] = {}  # where its paper departs from `fit`'s defaults
    _is_trained = False  # by `fit`, or by loading weights
    _switched_off: tuple[nn.Module, ...] = ()  # see `train`

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        """Named loss terms, from `forward`'s `outputs` and each task's true `grades` (n,)."""
        raise NotImplementedError(f"{type(self).__name__} must define losses().")

    def total(self, terms: Tensors) -> Tensor:
        """The number to minimise. By default it is the sum of the terms."""
        return torch.stack(list(terms.values())).sum()

    def probabilities(self, outputs: Tensors) -> Tensors:
        """For each task, the probability of each grade. By default it is the logits' softmax."""
        return {task: to_float32(outputs[task]).softmax(-1) for task in self.setup.tasks}

    def start_fit(self, inputs: Tensor) -> None:
        """Look at the first batch of `inputs`, before `fit` trains on any."""

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        """Follow a schedule. `training_outputs()` evaluates the network on all training inputs."""

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        """Named numbers for the history that are not loss terms."""
        return {}

    def predict_proba(self, inputs: Tensor) -> Tensor | Tensors:
        """The probability of each grade, (n, C). With several tasks, a dict of them."""
        probabilities = self.probabilities(self._outputs(inputs))
        return probabilities if len(probabilities) > 1 else probabilities.popitem()[1]

    def _outputs(self, inputs: Tensor) -> Tensors:
        batches = torch.as_tensor(inputs).split(64)
        return evaluate(self, (as_inputs(batch, self, self.setup.input_shape) for batch in batches))

    def train(self, mode: bool = True) -> Self:
        """As in torch, but what the user has frozen or switched off stays in evaluation mode."""
        if self.training:  # so a part that is in evaluation mode was put there on purpose
            parts = [part for each in self.modules() if each.training for part in each.children()]
            self._switched_off = tuple(part for part in parts if not part.training)
        super().train(mode)
        for part in self._switched_off:
            if is_frozen(part) or is_batch_norm(part):
                part.eval()
        for layer in filter(is_batch_norm, self.modules()):
            if is_frozen(layer):  # its statistics would drift, although its weights cannot
                layer.eval()
        return self

    def _load_from_state_dict(self, *given: Any) -> None:
        self._is_trained = True
        super()._load_from_state_dict(*given)


@torch.no_grad()
def evaluate(network: Any, batches: Iterable[Tensor]) -> Any:
    """A network's outputs for all the batches, computed in evaluation mode."""
    with evaluating(network):
        parts = [network(batch) for batch in batches]
    return torch.cat(parts) if isinstance(parts[0], Tensor) else joined(parts)


def joined(parts: Sequence[Tensors]) -> Tensors:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
