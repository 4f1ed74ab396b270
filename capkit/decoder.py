"""CAP-WAE's decoder, of which the paper says only that it has transposed convolutions."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

MOST_WEIGHTS = 2**28  # 4 GB, with their gradients and Adam's two moments


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def decoder_for(shape: Sequence[int], latent_dim: int, width: int) -> nn.Module:
    """Convolutions for images (channels, rows, columns), and two linear layers for other shapes."""
    if len(shape) == 3:
        return ImageDecoder(shape, latent_dim, width)
    if width * math.prod(shape) > MOST_WEIGHTS:
        raise ValueError(
            f"A decoder to the shape {tuple(shape)} would have {width * math.prod(shape):,} "
            'weights. Give a smaller decoder_width, or without=["recon"].'
        )
    return mlp(latent_dim, width, math.prod(shape)).append(nn.Unflatten(1, tuple(shape)))


class ImageDecoder(nn.Module):
    """A linear layer to a small map, and then five doublings, as VGG16 has five halvings."""

    GAIN = 6  # multiplies the output, so that small weights reach extreme pixel values sooner

    def __init__(self, shape: Sequence[int], latent_dim: int, width: int) -> None:
        super().__init__()
        colours, self.rows, self.columns = shape
        channels = [max(8, width // divisor) for divisor in (1, 1, 2, 4, 8)]
        start = (channels[0], math.ceil(self.rows / 32), math.ceil(self.columns / 32))
        layers = [nn.Linear(latent_dim, math.prod(start)), nn.Unflatten(1, start), nn.ReLU()]
        for a, b in pairwise(channels):
            layers += [doubling(a, b, gain=1.0), nn.BatchNorm2d(b), nn.ReLU()]
        self.layers = nn.Sequential(*layers, doubling(channels[-1], colours, gain=0.02))

    def forward(self, z: Tensor) -> Tensor:
        return self.GAIN * self.layers(z)[..., : self.rows, : self.columns]


def doubling(inputs: int, outputs: int, gain: float) -> nn.Module:
    """It starts as a smooth enlargement, since from random weights it would draw a checkerboard."""
    layer = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)
    ramp = torch.tensor([0.25, 0.75, 0.75, 0.25])
    mixing = torch.randn(inputs, outputs, 1, 1) * gain / math.sqrt(inputs)
    layer.weight.data = mixing * ramp.outer(ramp)
    return layer
