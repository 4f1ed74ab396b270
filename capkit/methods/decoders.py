"""Networks that turn a latent vector back into the input."""

import math
from itertools import pairwise

from torch import Tensor, nn

STAGES = 5  # as many doublings as VGG16 and ResNet have halvings


class ImageDecoder(nn.Module):
    """A linear layer to a small map of `width` channels, then ×2 transposed convolutions."""

    def __init__(self, latent: int, size: int, width: int) -> None:
        super().__init__()
        self.size, side = size, math.ceil(size / 2**STAGES)
        channels = [max(8, width >> halvings) for halvings in (0, 0, 1, 2, 3)]
        layers: list[nn.Module] = [
            nn.Linear(latent, channels[0] * side**2),
            nn.Unflatten(1, (channels[0], side, side)),
            nn.ReLU(),
        ]
        for a, b in pairwise(channels):
            layers += [nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.ConvTranspose2d(channels[-1], 3, 4, 2, 1))

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z)[..., : self.size, : self.size]


def decoder_for(shape: tuple[int, ...], latent: int, width: int) -> nn.Module:
    """A decoder to images of `shape`, or to cached feature vectors."""
    if len(shape) == 3:
        return ImageDecoder(latent, shape[-1], width)
    return nn.Sequential(nn.Linear(latent, width), nn.ReLU(), nn.Linear(width, shape[0]))
