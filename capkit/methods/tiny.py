"""Encoders for checks: they train in seconds and download nothing."""

import torch
from torch import Tensor, nn


class Tiny(nn.Module):
    """Three small convolutions, with the two halves of a timm network."""

    def __init__(self) -> None:
        super().__init__()
        self.stages, self.standardise = nn.Sequential(), nn.BatchNorm1d(128)
        for a, b in ((3, 16), (16, 32), (32, 64)):
            self.stages.extend([nn.Conv2d(a, b, 3, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU()])

    def forward_features(self, images: Tensor) -> Tensor:
        # Lesions are small and lighting is not, so without this a few epochs learn only lighting.
        around = nn.functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        return self.stages(torch.tanh(8 * (images - around)))

    def forward_head(self, maps: Tensor) -> Tensor:
        # The mean counts lesions; the maximum notices a single one.
        return self.standardise(torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1))


class TinyVit(Tiny):
    """The same, with each cell of the map a token of one transformer layer."""

    def __init__(self) -> None:
        super().__init__()
        self.block = nn.TransformerEncoderLayer(64, 2, 128, 0.0, batch_first=True, norm_first=True)

    def forward_features(self, images: Tensor) -> Tensor:
        maps = super().forward_features(images)
        return self.block(maps.flatten(2).mT).mT.unflatten(2, maps.shape[2:])


TINY = {"tiny": Tiny, "tiny-vit": TinyVit}
