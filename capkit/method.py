"""What the training loop asks of a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from capkit.zoo.encoders import Encoder, Neck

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


def require_both_tasks(setup: Setup, name: str) -> None:
    if len(setup.tasks) < 2:
        raise ValueError(f"{name} grades DR and DME together: leave task='both'.")


class BuiltIn(Method):
    """A method whose tensors keep the names that run folders store them under.

    `stored_as` gives the stored name of each that has moved. One that maps to None is not stored.
    """

    stored_as: Mapping[str, str | None]

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.register_state_dict_post_hook(_to_stored_names)
        self.register_load_state_dict_pre_hook(_from_stored_names)


def _to_stored_names(method: BuiltIn, state: Tensors, prefix: str, _: object) -> None:
    for name, stored in method.stored_as.items():
        value = state.pop(prefix + name, None)
        if value is not None and stored is not None:
            state[prefix + stored] = value


def _from_stored_names(method: BuiltIn, state: Tensors, prefix: str, *_: object) -> None:
    for name, stored in method.stored_as.items():
        if stored is None:
            owner = method.get_submodule(name.rpartition(".")[0])
            state[prefix + name] = owner.get_extra_state()
        elif prefix + stored in state:
            state[prefix + name] = state.pop(prefix + stored)
