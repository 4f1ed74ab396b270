"""Checks on a user's encoder, loader and batches, so that a mistake gets a message, not a score."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

from capkit.objectives.tensors import MISSING, per_image

# New layers suit values of about 1. Beyond these limits we saw training slow down or fail.
LARGE, RAW = 3.0, 10.0  # for a root mean square
FAINT = 0.25  # for the distance of an input from the batch's mean


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while, after which each layer gets its own mode back."""
    modes = {layer: layer.training for layer in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


@torch.no_grad()
def width_of(encoder: nn.Module, input_shape: Sequence[int]) -> int:
    """The length of the encoder's vectors, found by trying it."""
    if not isinstance(encoder, nn.Module):
        raise ValueError(f"The encoder must be an instance of nn.Module, not {encoder!r}.")
    zeros = torch.zeros(2, *input_shape).to(weight_of(encoder))
    if zeros.dtype in (torch.float16, torch.bfloat16):
        raise ValueError("Give encoder.float(). For half precision, call fit in torch.autocast.")
    try:
        with evaluating(encoder):
            vectors = encoder(zeros)
    except RuntimeError as error:
        raise ValueError(f"The encoder fails on floats of shape {input_shape}: {error}") from error
    if not isinstance(vectors, Tensor):
        raise ValueError(
            f"The encoder gives a {type(vectors).__name__}, and must give one tensor (n, width). "
            "Wrap it in a module whose forward picks that tensor out."
        )
    if vectors.ndim != 2 or len(vectors) != 2:
        raise ValueError(
            f"The encoder must give vectors (n, width), and for two inputs it gives the shape "
            f"{tuple(vectors.shape)}. End it with pooling or nn.Flatten()."
        )
    return vectors.shape[1]


def weight_of(network: nn.Module) -> Tensor:
    """Any one of the network's tensors, to find its device and dtype."""
    return next(network.parameters(), torch.zeros(0))


def is_frozen(part: nn.Module) -> bool:
    return {weight.requires_grad for weight in part.parameters()} == {False}


def is_batch_norm(layer: nn.Module) -> bool:
    return hasattr(layer, "running_mean")


def as_loader(batches: Any, shuffle: bool) -> Any:
    if isinstance(batches, Dataset):
        return DataLoader(batches, 32, shuffle and not isinstance(batches, IterableDataset))
    if isinstance(batches, Iterator) or next(iter(batches), None) is None:
        raise ValueError("Give a Dataset, a DataLoader or a list, with batches for every epoch.")
    return batches


def as_inputs(inputs: Any, network: nn.Module, shape: Sequence[int]) -> Tensor:
    """A batch on the network's device. Floats take its dtype, and whole numbers keep their own."""
    inputs, weight = torch.as_tensor(inputs), weight_of(network)
    if inputs.shape[1:] != tuple(shape):
        wanted = ", ".join(map(str, ("n", *shape)))
        raise ValueError(f"The batch must have shape ({wanted}), not {tuple(inputs.shape)}.")
    if not inputs.is_floating_point():
        return inputs.to(weight.device)
    if not inputs.to(weight.dtype).sum().isfinite():
        raise ValueError("The inputs hold NaN or infinity. Fill those values in, or drop the rows.")
    return inputs.to(weight)


def as_tasks(grades: Any, tasks: Mapping[str, int], count: int) -> dict[str, Tensor]:
    """The grades of `count` inputs by task. With several tasks, an input may lack some."""
    if not isinstance(grades, Mapping) and len(tasks) == 1:
        grades = dict.fromkeys(tasks, grades)
    if not isinstance(grades, Mapping) or not tasks.keys() <= grades.keys():
        raise ValueError(f"The grades must be a dict with the tasks {', '.join(tasks)}.")
    checked, missing = {}, {MISSING} if len(tasks) > 1 else set()
    for task, num_grades in tasks.items():
        values = per_image(f"The grades of {task!r}", grades[task], (count,))
        if wrong := set(values.tolist()) - set(range(num_grades)) - missing:
            advice = f"write {MISSING}" if missing else "leave the input out"
            raise ValueError(
                f"The grades of {task!r} must be whole numbers from 0 to {num_grades - 1}, and one "
                f"is {wrong.pop()}. Where there is no grade, {advice}."
            )
        checked[task] = values.long()
    return checked


@torch.no_grad()
def check_scale(encoder: nn.Module, inputs: Tensor) -> None:
    """Refuse raw units, such as pixels from 0 to 255, unless the encoder normalises them itself."""
    statistics = {buffer: buffer.clone() for buffer in encoder.buffers()}
    try:
        features, size = encoder(inputs), size_of(inputs)
        if_rescaled = encoder(inputs / size) if size > RAW else features
    except RuntimeError as error:
        raise ValueError(f"The encoder fails on inputs of {inputs.dtype}: {error}") from error
    finally:
        for buffer, before in statistics.items():
            buffer.copy_(before)
    too_large = size_of(features) > LARGE * max(1, size_of(if_rescaled))
    spread = max(each.float().var(0, correction=0).sum().sqrt() for each in (inputs, features))
    too_faint = len(inputs) >= 8 and 0 < spread < FAINT  # the inputs hardly differ from each other
    if too_large or too_faint:
        raise ValueError(
            f"The inputs run from {inputs.min():.4g} to {inputs.max():.4g}, and on that scale "
            "training fails. Divide pixels by 255, or standardise each column: (x - mean) / std."
        )


def size_of(values: Tensor) -> float:
    """The root mean square."""
    return float(values.float().square().mean().sqrt())
