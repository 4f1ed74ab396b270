"""A probe that finds lesions in a frozen encoder's patches, and the numbers that sum them up.

Its weights were trained on IDRiD's lesion masks (Porwal et al. 2018, CC BY 4.0), by
docs/evidence/probe.py.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

LESIONS = ("microaneurysms", "haemorrhages", "hard exudates", "soft exudates")
ENCODER, SIZE = "facebook/dinov2-small", 448  # what the weights were trained on
BLOCKS = [2, 5, 8, 11]  # early blocks still see small dots, and late ones know what they are
WEIGHTS = Path(__file__).with_name("lesion_probe.safetensors")
SIGNATURES = WEIGHTS.with_suffix(".npy")  # by which those photographs are known, and never scored
RANKS = [0, 1, 3, 7, 15]  # the likeliest cell, the second, the fourth, …
FINDINGS = len(LESIONS) * (len(RANKS) + 7)


class LesionProbe(nn.Module):
    """From feature maps (n, channels, h, w) to a logit for each lesion, (n, 4, 2h, 2w)."""

    def __init__(self, channels: int, hidden: int = 160) -> None:
        super().__init__()
        self.read = nn.Conv2d(channels, hidden, 1)
        self.neighbours = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)
        self.answer = nn.Conv2d(hidden, 4 * len(LESIONS), 1)  # for each quarter of a patch

    def forward(self, maps: Tensor) -> Tensor:
        hidden = functional.gelu(self.read(maps))
        hidden = functional.gelu(hidden + self.neighbours(hidden))
        return functional.pixel_shuffle(self.answer(hidden), 2)


def blocks_of(network: Any, images: Tensor) -> list[Tensor]:
    """The maps that the probe reads. The last is the one that "mean-max" pools."""
    if not hasattr(network, "forward_intermediates"):  # the tiny encoders have one stage
        return [network.forward_features(images)]
    return network.forward_intermediates(images, BLOCKS, norm=True, intermediates_only=True)


def findings(logits: Tensor) -> Tensor:
    """Twelve numbers for each lesion, (n, FINDINGS), from the probe's `logits`.

    They say how sure its likeliest cells are, how many cells have it, how many in each quadrant
    as the clinical scale asks, and how many in the middle, where the macula usually is.
    """
    likeliest = logits.flatten(2).topk(max(RANKS) + 1).values[..., RANKS]
    likely, sure = logits.sigmoid(), (3 * logits).sigmoid()
    half, third = logits.shape[-1] // 2, logits.shape[-1] // 3
    quadrants = functional.avg_pool2d(sure, half).flatten(2) * half**2
    counts = [
        likely.sum((2, 3))[..., None],
        sure.sum((2, 3))[..., None],
        quadrants.topk(4).values,  # sorted, so that a left eye counts as a right one does
        sure[..., third:-third, third:-third].sum((2, 3))[..., None],
    ]
    return torch.cat([likeliest, torch.cat(counts, 2).log1p()], 2).flatten(1)
