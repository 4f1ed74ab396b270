"""Random changes to a whole batch at once, on the device that holds it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

ZOOM, SHIFT, JITTER = 0.1, 0.04, 0.2


def augment(images: Tensor) -> Tensor:
    """Turn, flip, crop and recolour each of `images` (n, 3, size, size), valued 0 to 1."""
    dice = torch.rand(8, len(images), device=images.device) * 2 - 1
    angle, flip, zoom = dice[0] * math.pi, torch.where(dice[1] < 0, -1, 1), 1 + ZOOM * dice[2]
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    matrix = torch.stack([flip * cos, -sin, SHIFT * dice[3], flip * sin, cos, SHIFT * dice[4]], 1)
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)

    brightness, contrast, saturation = (1 + JITTER * dice[5:])[..., None, None, None]
    images = torch.lerp(images.mean(1, keepdim=True), images, saturation)
    images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast)
    return functional.grid_sample((images * brightness).clamp(0, 1), grid, align_corners=False)
