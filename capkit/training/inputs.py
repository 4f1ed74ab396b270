"""How a method is fed normalised images."""

from collections.abc import Callable, Iterable
from functools import cache

import torch
from torch import Tensor, nn

from capkit.data.cache import Photographs
from capkit.data.photographs import Pixels
from capkit.methods.base import Method, Tensors
from capkit.methods.encoders import IMAGENET_MEAN, IMAGENET_STD
from capkit.training.augmentation import augment

MOST_RESIDENT_BYTES = 2**30  # or a quarter of a GPU's free memory; more stream from the cache
EVALUATION_BATCH = 16

Inputs = Callable[[Tensor, str], Tensor]  # (rows, augmentation) to a batch on the device


def normalised(pixels: Pixels | Tensor, device: torch.device, strength: str = "none") -> Tensor:
    """Bytes (n, size, size, 3) as ImageNet-normalised floats (n, 3, size, size), channels last."""
    images = torch.as_tensor(pixels).to(device, non_blocking=True).permute(0, 3, 1, 2) / 255
    mean, spread = _imagenet(device)
    images = (augment(images, strength) - mean) / spread
    return images.contiguous(memory_format=torch.channels_last)


def as_pixels(images: Tensor) -> Pixels:
    """The inverse of `normalised`, to look at an input or a reconstruction."""
    mean, spread = _imagenet(images.device)
    colours = ((images * spread + mean) * 255).round().clamp(0, 255)
    return colours.permute(0, 2, 3, 1).byte().numpy(force=True)


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, without the wait that indexing a GPU from the CPU brings."""
    return values[rows.to(values.device, non_blocking=True)]


def image_inputs(photographs: Photographs, device: torch.device) -> Inputs:
    room = torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else MOST_RESIDENT_BYTES
    if len(photographs) * 3 * photographs.size**2 > room:
        return lambda rows, vary: normalised(photographs.pixels(rows.tolist()), device, vary)
    shape = (len(photographs), photographs.size, photographs.size, 3)
    pixels = torch.empty(shape, dtype=torch.uint8, device=device)
    for part in torch.arange(len(photographs)).split(256):  # never all of them twice in memory
        pixels[part[0] : part[-1] + 1] = torch.from_numpy(photographs.pixels(part.tolist()))
    return lambda rows, vary: normalised(rows_of(pixels, rows), device, vary)


@torch.no_grad()
def evaluate(method: Method, batches: Iterable[Tensor]) -> Tensors:
    """The method's outputs in evaluation mode, with a row for every image."""
    method.eval()
    parts = [method(batch) for batch in batches]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def channels_last(module: nn.Module) -> None:
    module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@cache
def _imagenet(device: torch.device) -> Tensor:
    return torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[..., None, None]
