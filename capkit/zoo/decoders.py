"""Networks that turn a latent vector back into the input."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

STAGES = 5  # as many doublings as VGG16 and ResNet have halvings
OUTPUT_GAIN = 6  # Adam moves a weight by about lr a step, too slowly to reach a black border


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
            layers += [_doubling(a, b, 1.0), nn.BatchNorm2d(b), nn.ReLU()]
        self.layers = nn.Sequential(*layers, _doubling(channels[-1], 3, 0.02))

    def forward(self, z: Tensor) -> Tensor:
        return OUTPUT_GAIN * self.layers(z)[..., : self.size, : self.size]


def _doubling(inputs: int, outputs: int, gain: float) -> nn.Module:
    """Starts as smooth enlargement. From a random start, a short run draws only a checkerboard."""
    layer = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)
    ramp = torch.tensor([0.25, 0.75, 0.75, 0.25])
    with torch.no_grad():
        mixing = torch.randn(inputs, outputs, 1, 1) * gain / math.sqrt(inputs)
        layer.weight.copy_(mixing * ramp.outer(ramp))
    return layer


def decoder_for(shape: tuple[int, ...], latent: int, width: int) -> nn.Module:
    """A decoder to images of `shape`, or to cached feature vectors."""
    if len(shape) == 3:
        return ImageDecoder(latent, shape[-1], width)
    return nn.Sequential(nn.Linear(latent, width), nn.ReLU(), nn.Linear(width, shape[0]))
