"""From pixels to what a method is fed: normalising, and maybe a frozen encoder."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from capkit.data.cache import Photographs
from capkit.method import Method, Setup
from capkit.runs.config import Config, Settings
from capkit.runs.devices import choose_device
from capkit.runs.folder import FROZEN_ENCODER, RunFolder
from capkit.runs.frozen import FrozenEncoder, shared_encoder
from capkit.runs.hardware import choose_precision
from capkit.runs.inputs import (
    FeatureInputs,
    ImageInputs,
    Inputs,
    normalise,
    standardisation,
)
from capkit.zoo import dinov2
from capkit.zoo.encoders import (
    IMAGENET,
    Encoder,
    Neck,
    Normalisation,
    normalisation_of,
)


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
        return Setup(_tasks(counts), (3, s.size, s.size), s.epochs, counts, encoder)


class FrozenStem(Stem):
    """Also runs a fixed encoder, and standardises its features over the training split."""

    mean: Tensor
    spread: Tensor

    def __init__(self, settings: Settings, encoder: FrozenEncoder) -> None:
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
    return Setup(_tasks(counts), (width,), epochs, counts, partial(Neck, width))


def _tasks(counts: Mapping[str, list[int]]) -> dict[str, int]:
    return {task: len(each) for task, each in counts.items()}


def new_stem(settings: Settings, like: RunFolder | None = None, *, blank: bool = False) -> Stem:
    """With the encoder's own normalisation and this machine's precision, or `like` a stored run's.

    A `blank` stem downloads no weights, because it is about to be given stored ones.
    """
    normalisation = like.normalisation() if like else normalisation_of(settings.encoder)
    if not settings.frozen:
        return Stem(settings, normalisation)
    # A local file may have been replaced since the last call.
    build = FrozenEncoder if blank or settings.weights_file else shared_encoder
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
