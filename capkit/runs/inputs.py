"""What a method is fed. Photographs and tables of features stand behind one interface."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from capkit.data.cache import Photographs
from capkit.data.photographs import Pixels
from capkit.zoo.encoders import IMAGENET, Normalisation, layout

MOST_RESIDENT_BYTES = 2**30  # or a quarter of a GPU's free memory; more stream from the cache
EVALUATION_BATCH = 16
ZOOM, SHIFT, JITTER = 0.1, 0.04, 0.2


class Inputs(ABC):
    """Numbered rows, of which any can be had as a batch on the device."""

    evaluation_batch = EVALUATION_BATCH

    @abstractmethod
    def batch(self, rows: Tensor, augmentation: str = "none") -> Tensor: ...

    def batches(self, rows: Tensor) -> Iterator[Tensor]:
        """In order and unchanged, for evaluation."""
        return (self.batch(part) for part in rows.split(self.evaluation_batch))


class ImageInputs(Inputs):
    """Normalised photographs (n, 3, size, size). They stay on the device if there is room."""

    def __init__(
        self,
        photographs: Photographs,
        device: torch.device,
        normalisation: Normalisation = IMAGENET,
    ) -> None:
        self.photographs, self.device, self.normalisation = photographs, device, normalisation
        self.resident: Tensor | None = None
        room = MOST_RESIDENT_BYTES
        if device.type == "cuda":
            room = torch.cuda.mem_get_info(device)[0] // 4
        shape = (len(photographs), photographs.size, photographs.size, 3)
        if math.prod(shape) <= room:
            self.resident = torch.empty(shape, dtype=torch.uint8, device=device)
            for part in torch.arange(len(photographs)).split(256):  # never all twice in memory
                self.resident[part[0] : part[-1] + 1] = self._read(part)

    def batch(self, rows: Tensor, augmentation: str = "none") -> Tensor:
        pixels = self._read(rows) if self.resident is None else rows_of(self.resident, rows)
        return normalise(pixels.to(self.device), augmentation, self.normalisation)

    def _read(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.photographs.pixels(rows.tolist()))


class FeatureInputs(Inputs):
    """A vector for each row (n, width): a frozen encoder's features, or a user's own table."""

    evaluation_batch = 1024

    def __init__(self, features: Tensor) -> None:
        self.features = features

    def batch(self, rows: Tensor, augmentation: str = "none") -> Tensor:
        return rows_of(self.features, rows)


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, without the wait that indexing a GPU from the CPU brings."""
    return values.index_select(0, rows.to(values.device, non_blocking=values.is_cuda))


def standardisation(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the spread by which training `features` (n, width) are standardised."""
    spread = features.std(0)
    # A feature that hardly varies in training must not be blown up on a new photograph.
    return features.mean(0), spread.clamp_min(0.1 * float(spread.mean()) + 1e-12)


def normalise(
    pixels: Tensor, augmentation: str = "none", normalisation: Normalisation = IMAGENET
) -> Tensor:
    """Bytes (n, size, size, 3) as the floats (n, 3, size, size) that an encoder expects."""
    order = layout(pixels.device)
    images = augment(pixels.permute(0, 3, 1, 2).contiguous(memory_format=order) / 255, augmentation)
    mean, std = _on_device(normalisation, images.device)
    return ((images - mean) / std).contiguous(memory_format=order)


def as_pixels(images: Tensor, normalisation: Normalisation = IMAGENET) -> Pixels:
    """The inverse of `normalise`, to look at an input or a reconstruction."""
    mean, std = _on_device(normalisation, images.device)
    colours = ((images * std + mean) * 255).round().clamp(0, 255)
    return colours.permute(0, 2, 3, 1).byte().numpy(force=True)


def _on_device(normalisation: Normalisation, device: torch.device) -> Tensor:
    statistics = torch.tensor(normalisation)[..., None, None]
    return statistics.to(device, non_blocking=device.type == "cuda")


def augment(images: Tensor, strength: str) -> Tensor:
    """Flip, crop and recolour each of `images` (n, 3, size, size), valued 0 to 1.

    "strong" also turns by any angle and zooms. That blurs the smallest lesions, which a short run
    has no time to make up for, so "light" moves whole pixels only and recolours half as much.
    torchvision's transforms would give a whole batch the same change, or need a loop over it.
    """
    if strength == "none":
        return images
    draws = torch.rand(8, len(images), device=images.device) * 2 - 1
    turn, mirror, scale, right, down, *colour = draws
    if strength == "strong":
        angle, zoom, jitter, mode = math.pi * turn, 1 + ZOOM * scale, JITTER, "bilinear"
    else:
        angle, zoom, jitter, mode = math.pi * turn.floor(), 1, JITTER / 2, "nearest"
    flip, cos, sin = torch.where(mirror < 0, -1, 1), zoom * angle.cos(), zoom * angle.sin()
    matrix = torch.stack([flip * cos, -sin, SHIFT * right, flip * sin, cos, SHIFT * down], dim=1)
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)

    brightness, contrast, saturation = (1 + jitter * draw.view(-1, 1, 1, 1) for draw in colour)
    images = torch.lerp(images.mean(1, keepdim=True), images, saturation)
    images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast)
    return functional.grid_sample(
        (images * brightness).clamp(0, 1), grid, mode, align_corners=False
    )
