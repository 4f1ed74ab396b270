"""From pixels to what a method is fed: normalising, and maybe an encoder that never trains."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from capkit.data.cache import PREPARATION, Photographs
from capkit.method import Method, Setup
from capkit.runs.config import Config
from capkit.runs.devices import choose_device
from capkit.runs.folder import FROZEN_ENCODER, RunFolder
from capkit.runs.hardware import choose_precision
from capkit.runs.inputs import (
    EVALUATION_BATCH,
    FeatureInputs,
    ImageInputs,
    Inputs,
    normalise,
    standardisation,
)
from capkit.runs.settings import Settings
from capkit.utils.messages import progress_bar
from capkit.utils.storage import cache_folder, replacing
from capkit.zoo import dinov2
from capkit.zoo.encoders import (
    IMAGENET,
    Encoder,
    Neck,
    Normalisation,
    normalisation_of,
    place,
    placed_copy,
)

Counts = Mapping[str, list[int]]  # for each task, the number of training images of each grade


class FrozenEncoder(Encoder):
    """An encoder that never trains, so that each photograph's features are computed once."""

    mixed = False  # whether to use bfloat16 on a device that has it

    def __init__(
        self,
        name: str,
        size: int,
        weights: str,
        pooling: str,
        normalisation: Normalisation = IMAGENET,
        mixed: bool = False,
    ) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # random features are the same for every run
            super().__init__(name, size, weights, pooling=pooling)
        self.normalisation, self.description = normalisation, f"{name} {pooling} {normalisation}"
        self.mixed = mixed
        place(self.requires_grad_(False))

    def stages(self, images: Tensor) -> list[Tensor]:
        if not self.in_bfloat16(images.device):
            return super().stages(images)
        # One picture's attention fits a processor's cache, and a batch's does not.
        parts = images.split(1) if images.is_cpu else [images]
        with dinov2.in_bfloat16(self.network, images.device):
            each = list(map(super().stages, parts))
        return [torch.cat(maps).float() for maps in zip(*each, strict=True)]

    def in_bfloat16(self, device: torch.device) -> bool:
        return self.mixed and choose_precision(device) == "bf16"

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.description.encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.numpy(force=True).tobytes())
        return digest.hexdigest()

    @torch.no_grad()
    def features(
        self, photographs: Photographs, device: torch.device, progress: bool = False
    ) -> Tensor:
        """(photographs, width). The cache has a file for each, so that folds share them."""
        facts = repr((self.digest, photographs.size, photographs.crop, PREPARATION))
        facts += " bf16" if self.in_bfloat16(device) else ""
        facts += f" {photographs.white}" if photographs.white else ""
        folder = cache_folder(f"features/{hashlib.sha256(facts.encode()).hexdigest()[:32]}")
        names = [f"{digest[:32]}.npy" for digest in photographs.digests]
        features, missing = np.zeros((len(names), self.width), np.float32), []
        for row, name in enumerate(names):
            try:
                features[row] = _read_features(f"{folder}/{name}")
            except (OSError, ValueError, EOFError):
                missing.append(row)
        starts, title = range(0, len(missing), EVALUATION_BATCH), f"Computing features on {device}"
        network = placed_copy(self, device) if missing else self
        for start in progress_bar(starts, title, progress and bool(missing), delay=2):
            rows = missing[start : start + EVALUATION_BATCH]
            # Always a full batch: its size can change the last digits, and so a run's scores.
            one_by_one = self.in_bfloat16(device) and device.type == "cpu"
            batch = rows if one_by_one else np.resize(rows, EVALUATION_BATCH)
            pixels = torch.from_numpy(photographs.pixels(batch)).to(device)
            found = network(normalise(pixels, "none", self.normalisation))
            features[rows] = found[: len(rows)].cpu()
            for row in rows:
                with replacing(folder / names[row]) as draft:
                    np.save(draft, features[row])
        return torch.from_numpy(features)


# Explorers and studies ask for the same ones again and again. A file's name fixes its contents.
_shared_encoder = lru_cache(maxsize=2)(FrozenEncoder)
_read_features = lru_cache(maxsize=20_000)(np.load)


class Stem(nn.Module):
    """Normalises pixels. With a frozen `encoder`, it gives that one's features, standardised."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self, settings: Settings, normalisation: Normalisation, encoder: FrozenEncoder | None
    ) -> None:
        super().__init__()
        self.settings, self.normalisation, self.encoder = settings, normalisation, encoder
        if encoder:
            self.register_buffer("mean", torch.zeros(encoder.width))
            self.register_buffer("spread", torch.ones(encoder.width))

    def forward(self, pixels: Tensor) -> Tensor:
        size = self.settings.size
        if pixels.shape[1:] != (size, size, 3):
            raise ValueError(
                f"This model takes pixels of shape (n, {size}, {size}, 3) from 0 to 255, as "
                f"run.pixels(images) gives them, not {tuple(pixels.shape)}."
            )
        images = normalise(torch.as_tensor(pixels), normalisation=self.normalisation)
        return (self.encoder(images) - self.mean) / self.spread if self.encoder else images

    def inputs(
        self,
        photographs: Photographs,
        device: torch.device,
        progress: bool = False,
        fit_on: Tensor | None = None,
    ) -> Inputs:
        """What `forward` would give for each photograph, standardised anew if `fit_on` rows."""
        if not self.encoder:
            return ImageInputs(photographs, device, self.normalisation)
        features = self.encoder.features(photographs, device, progress)
        if fit_on is not None:
            self.mean, self.spread = standardisation(features[fit_on])
        return FeatureInputs(((features - self.mean) / self.spread).to(device))

    def setup(self, counts: Counts, *, blank: bool = False) -> Setup:
        """For the method that follows. A `blank` one downloads no weights, as it will get some."""
        s = self.settings
        if self.encoder:
            return feature_setup(counts, self.encoder.width, s.epochs)
        weights = "random" if blank else s.weights
        encoder = partial(Encoder, s.encoder, s.size, weights, s.fixed_stages, s.pooling)
        return Setup(_tasks(counts), (3, s.size, s.size), s.epochs, counts, encoder)

    def to_json(self) -> dict[str, Any]:
        mean, std = self.normalisation
        precision = "bf16" if self.encoder and self.encoder.mixed else "fp32"
        return {"normalisation": {"mean": mean, "std": std}, "encoder_precision": precision}


def feature_setup(counts: Counts, width: int, epochs: int) -> Setup:
    """On features, a small trainable layer stands in for each of a method's encoders."""
    return Setup(_tasks(counts), (width,), epochs, counts, partial(Neck, width))


def _tasks(counts: Counts) -> dict[str, int]:
    return {task: len(each) for task, each in counts.items()}


def new_stem(settings: Settings, like: RunFolder | None = None, *, blank: bool = False) -> Stem:
    """With the encoder's own normalisation and this machine's precision, or `like` a stored run's.

    A `blank` stem downloads no weights, because it is about to be given stored ones.
    """
    if like:
        stored = like.config()
        normalisation = (
            tuple(stored["normalisation"]["mean"]),
            tuple(stored["normalisation"]["std"]),
        )
        mixed = stored.get("encoder_precision") == "bf16"
    else:
        normalisation = normalisation_of(settings.encoder)
        precision = choose_precision(choose_device(settings.device), settings.precision)
        mixed = settings.encoder in dinov2.ARCHITECTURES and precision == "bf16"
    if not settings.frozen:
        return Stem(settings, normalisation, None)
    # A local file may have been replaced since the last call.
    build = FrozenEncoder if blank or settings.weights_file else _shared_encoder
    weights = "random" if blank else settings.weights
    name, size, pooling = settings.encoder, settings.size, settings.pooling
    return Stem(settings, normalisation, build(name, size, weights, pooling, normalisation, mixed))


def stored_stem(settings: Settings, folder: RunFolder) -> Stem:
    """The stem that a run was trained with, from its folder alone."""
    stem = new_stem(settings, folder, blank=True)
    if settings.frozen:
        stem.load_state_dict(folder.read(FROZEN_ENCODER)[0])
    return stem


def untrained_method(config: Config, counts: Counts) -> Method:
    """With random weights and without data: to time a method, or to see that it can be built."""
    settings = config.settings
    on_pixels = Stem(settings, IMAGENET, None).setup(counts, blank=True)
    on_features = feature_setup(counts, 128, settings.epochs)  # any width will do
    with torch.random.fork_rng(devices=[]):
        return config.build(on_features if settings.frozen else on_pixels)
