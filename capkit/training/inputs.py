"""What a method is fed: normalised images, or a frozen encoder's cached features."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from capkit.data.cache import DAMAGED, PREPARATION, Photographs
from capkit.data.photographs import Pixels
from capkit.data.progress import progress_bar
from capkit.data.storage import cache_folder, replacing
from capkit.methods.base import Method, Tensors
from capkit.methods.encoders import IMAGENET_MEAN, IMAGENET_STD, Encoder
from capkit.training.augmentation import augment
from capkit.training.settings import Settings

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


class FrozenEncoder(nn.Module):
    """A fixed encoder whose features are standardised over the training split."""

    mean: Tensor
    spread: Tensor

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder.eval()
        self.register_buffer("mean", torch.zeros(encoder.width))
        self.register_buffer("spread", torch.ones(encoder.width))

    def forward(self, images: Tensor) -> Tensor:
        return (self.encoder(images) - self.mean) / self.spread


def feature_inputs(
    photographs: Photographs,
    train: Tensor,
    settings: Settings,
    device: torch.device,
    progress: bool,
) -> tuple[Inputs, FrozenEncoder]:
    """Features from the cache, computed if need be, and the encoder that makes more like them."""
    encoder, digest = _shared_encoder(settings)
    facts = (digest, photographs.fingerprint, photographs.size, photographs.crop, PREPARATION)
    path = cache_folder("features") / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.npz"
    try:
        with path.open("rb") as file:
            features = torch.from_numpy(np.load(file)["features"])
    except DAMAGED:
        batches = torch.arange(len(photographs)).split(EVALUATION_BATCH)
        encoder.to(device)
        with torch.no_grad():
            parts = [
                encoder(normalised(photographs.pixels(rows.tolist()), device)).cpu()
                for rows in progress_bar(batches, "Computing features", progress, delay=2)
            ]
        features = torch.cat(parts)
        with replacing(path) as draft:
            np.savez(draft, features=features.numpy())
    frozen = FrozenEncoder(encoder)
    spread = features[train].std(0)
    # A feature that hardly varies in training must not be blown up on a new photograph.
    frozen.mean = features[train].mean(0)
    frozen.spread = spread.clamp_min(0.1 * float(spread.mean()) + 1e-12)
    standard = ((features - frozen.mean) / frozen.spread).to(device)
    return lambda rows, vary: rows_of(standard, rows), frozen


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


def _shared_encoder(settings: Settings) -> tuple[Encoder, str]:
    # A local file may have been replaced since the last call.
    build = (
        _remembered_encoder if settings.weights in ("pretrained", "random") else _digested_encoder
    )
    return build(settings.encoder, settings.size, settings.weights, settings.pooling)


def _digested_encoder(name: str, size: int, weights: str, pooling: str) -> tuple[Encoder, str]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # random features are the same for every run
        encoder = Encoder(name, size, weights, pooling=pooling).eval()
    digest = hashlib.sha256(f"{name} {pooling}".encode())
    for tensor in encoder.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    channels_last(encoder)
    return encoder, digest.hexdigest()


_remembered_encoder = lru_cache(maxsize=2)(_digested_encoder)
