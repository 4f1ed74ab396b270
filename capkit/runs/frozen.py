"""An encoder that never trains, and the cache of its features."""

import hashlib
import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from capkit.data.cache import DAMAGED, PREPARATION, Photographs
from capkit.runs.hardware import choose_precision
from capkit.runs.inputs import (
    EVALUATION_BATCH,
    normalise,
)
from capkit.utils.messages import progress_bar
from capkit.utils.storage import cache_folder, replacing
from capkit.zoo import dinov2
from capkit.zoo.encoders import (
    IMAGENET,
    Encoder,
    Normalisation,
    place,
    placed_copy,
)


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
shared_encoder = lru_cache(maxsize=2)(FrozenEncoder)
_read_features = lru_cache(maxsize=20_000)(np.load)
