"""One network from pixels to probabilities: a stem that is never trained, and then the method."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from capkit.data.cache import DAMAGED, PREPARATION, Photographs
from capkit.method import Method, Setup, Tensors
from capkit.runs.config import Config, Settings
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


class Grader(nn.Module):
    """What `Run.module` gives: bytes (n, size, size, 3) in, and probabilities (n, C) out.

    With several `tasks` it gives a dict of them.
    """

    def __init__(self, stem: "Stem", method: Method, tasks: tuple[str, ...]) -> None:
        super().__init__()
        self.stem, self.method, self.tasks = stem, method, tasks

    def forward(self, pixels: Tensor) -> Tensor | Tensors:
        probabilities = self.method.probabilities(self.outputs(pixels))
        if len(self.tasks) == 1:
            return probabilities[self.tasks[0]]
        return {task: probabilities[task] for task in self.tasks}

    def outputs(self, pixels: Tensor) -> Tensors:
        """All that the method gives, such as its latents and logits."""
        return self.method(self.stem(pixels))


class Stem(nn.Module):
    """Normalises pixels, for a method that trains its own encoder."""

    def __init__(self, settings: Settings, normalisation: Normalisation = IMAGENET) -> None:
        super().__init__()
        self.settings, self.normalisation = settings, normalisation

    def forward(self, pixels: Tensor) -> Tensor:
        size = self.settings.size
        if pixels.shape[1:] != (size, size, 3):
            raise ValueError(
                f"This grader takes pixels of shape (n, {size}, {size}, 3) from 0 to 255, as "
                f"run.pixels(images) gives them, not {tuple(pixels.shape)}."
            )
        return normalise(torch.as_tensor(pixels), normalisation=self.normalisation)

    def fit(
        self, photographs: Photographs, rows: Tensor, device: torch.device, progress: bool
    ) -> None:
        """Learn what it needs from the training `rows`: here, nothing."""

    @property
    def precision(self) -> str:
        """That of a frozen encoder, where the device allows it."""
        return "fp32"

    def inputs(
        self, photographs: Photographs, device: torch.device, progress: bool = False
    ) -> Inputs:
        """What `forward` would give for each of the photographs, ready to be batched."""
        return ImageInputs(photographs, device, self.normalisation)

    def setup(self, counts: Mapping[str, list[int]], *, blank: bool = False) -> Setup:
        """For the method that follows. A `blank` one downloads no weights, as it will get some."""
        s = self.settings
        weights = "random" if blank else s.weights
        encoder = partial(Encoder, s.encoder, s.size, weights, s.fixed_stages, s.pooling)
        return Setup(counts, (3, s.size, s.size), s.epochs, encoder)


class FrozenStem(Stem):
    """Also runs a fixed encoder, and standardises its features over the training split."""

    mean: Tensor
    spread: Tensor

    def __init__(self, settings: Settings, encoder: "FrozenEncoder") -> None:
        super().__init__(settings, encoder.normalisation)
        self.encoder = encoder
        self.register_buffer("mean", torch.zeros(encoder.width))
        self.register_buffer("spread", torch.ones(encoder.width))

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.encoder(super().forward(pixels)) - self.mean) / self.spread

    def fit(
        self, photographs: Photographs, rows: Tensor, device: torch.device, progress: bool
    ) -> None:
        features = self.encoder.features(photographs, device, progress)
        self.mean, self.spread = standardisation(features[rows])

    @property
    def precision(self) -> str:
        return "bf16" if self.encoder.mixed else "fp32"

    def inputs(
        self, photographs: Photographs, device: torch.device, progress: bool = False
    ) -> Inputs:
        features = self.encoder.features(photographs, device, progress)
        return FeatureInputs(((features - self.mean) / self.spread).to(device))

    def setup(self, counts: Mapping[str, list[int]], *, blank: bool = False) -> Setup:
        return feature_setup(counts, self.encoder.width, self.settings.epochs)

    def last_stage(self, inputs: Tensor) -> Tensor:
        """From what `forward` gave, the encoder's usual vector or its last stage's mean."""
        features = inputs.cpu() * self.spread.cpu() + self.mean.cpu()
        if self.encoder.by_stage:
            return features[:, -self.encoder.channels :]
        return features[:, : self.encoder.channels] if self.encoder.with_maxima else features


def feature_setup(counts: Mapping[str, list[int]], width: int, epochs: int) -> Setup:
    """On features, a small trainable layer stands in for each of a method's encoders."""
    return Setup(counts, (width,), epochs, partial(Neck, width))


def new_stem(settings: Settings, like: RunFolder | None = None, *, blank: bool = False) -> Stem:
    """With the encoder's own normalisation and this machine's precision, or `like` a stored run's.

    A `blank` stem downloads no weights, because it is about to be given stored ones.
    """
    normalisation = like.normalisation() if like else normalisation_of(settings.encoder)
    if not settings.frozen:
        return Stem(settings, normalisation)
    # A local file may have been replaced since the last call.
    build = FrozenEncoder if blank or settings.weights_file else _shared_encoder
    weights = "random" if blank else settings.weights
    if like:
        mixed = like.config().get("encoder_precision") == "bf16"
    else:
        precision = choose_precision(choose_device(settings.device), settings.precision)
        mixed = settings.encoder in dinov2.ARCHITECTURES and precision == "bf16"
    network = (settings.encoder, settings.size, weights, settings.pooling)
    return FrozenStem(settings, build(*network, normalisation, mixed))


def stored_stem(settings: Settings, folder: RunFolder) -> Stem:
    """The stem that a run was trained with, from its folder alone."""
    stem = new_stem(settings, folder, blank=True)
    if stem.state_dict():
        stem.load_state_dict(folder.read_tensors(FROZEN_ENCODER)[0])
    return stem


def untrained_method(config: Config, counts: Mapping[str, list[int]]) -> Method:
    """With random weights and without data: to time a method, or to see that it can be built."""
    settings = config.settings
    if settings.frozen:  # any width will do
        setup = feature_setup(counts, 128, settings.epochs)
    else:
        setup = Stem(settings).setup(counts, blank=True)
    with torch.random.fork_rng(devices=[]):
        return config.build(setup)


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
        self.normalisation, self.description = normalisation, f"{name} {pooling}"
        if normalisation != IMAGENET:  # whose features are already in people's caches
            self.description += f" {normalisation}"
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
        folder = cache_folder(f"features/{hashlib.sha256(facts.encode()).hexdigest()[:32]}")
        prefix = f"{folder}{os.sep}"
        paths = [f"{prefix}{summary.digest[:32]}.npy" for summary in photographs.summaries]
        features, missing = np.zeros((len(paths), self.width), np.float32), []
        for row, path in enumerate(paths):
            try:
                features[row] = _read_features(path)
            except DAMAGED:
                missing.append(row)
        starts, title = range(0, len(missing), EVALUATION_BATCH), f"Computing features on {device}"
        network = placed_copy(self, device) if missing else self
        for start in progress_bar(starts, title, progress and bool(missing), delay=2):
            rows = missing[start : start + EVALUATION_BATCH]
            # Always a full batch: its size can change the last digits, and so a run's scores.
            one_by_one = self.in_bfloat16(device) and device.type == "cpu"
            batch = rows if one_by_one else np.resize(rows, EVALUATION_BATCH)
            pixels = torch.from_numpy(photographs.pixels(batch))
            images = normalise(pixels.to(device), normalisation=self.normalisation)
            features[rows] = network(images)[: len(rows)].cpu()
            for row in rows:
                with replacing(Path(paths[row])) as draft:
                    np.save(draft, features[row])
        return torch.from_numpy(features)


# Explorers and studies ask for the same ones again and again. A file's name fixes its contents.
_shared_encoder = lru_cache(maxsize=2)(FrozenEncoder)
_read_features = lru_cache(maxsize=20_000)(np.load)
