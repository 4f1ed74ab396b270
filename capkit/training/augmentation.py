"""Random changes to a whole batch at once, on the device that holds it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

ZOOM, SHIFT, JITTER = 0.1, 0.04, 0.2


def augment(images: Tensor, strength: str) -> Tensor:
    """Flip, crop and recolour each of `images` (n, 3, size, size), valued 0 to 1.

    "strong" also turns by any angle and zooms. That blurs the smallest lesions, which a short run
    has no time to make up for, so "light" moves whole pixels only and recolours half as much.
    """
    if strength == "none":
        return images
    strong = strength == "strong"
    dice = torch.rand(8, len(images), device=images.device) * 2 - 1
    angle = math.pi * (dice[0] if strong else dice[0].floor())
    flip, zoom = torch.where(dice[1] < 0, -1, 1), 1 + strong * ZOOM * dice[2]
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    matrix = torch.stack([flip * cos, -sin, SHIFT * dice[3], flip * sin, cos, SHIFT * dice[4]], 1)
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)

    jitter = JITTER if strong else JITTER / 2
    brightness, contrast, saturation = (1 + jitter * dice[5:])[..., None, None, None]
    images = torch.lerp(images.mean(1, keepdim=True), images, saturation)
    images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast)
    images, mode = (images * brightness).clamp(0, 1), "bilinear" if strong else "nearest"
    return functional.grid_sample(images, grid, mode, align_corners=False)
