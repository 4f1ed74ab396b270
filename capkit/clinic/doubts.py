"""When not to trust a grade: the picture is blank, dark, blurred, or unlike the training set.

docs/own-images.md gives the rules, and docs/evidence.md how they were chosen and what they catch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from capkit.data.cache import Photographs, cached_photographs
from capkit.data.photographs import Pixels, Prepared, brightness
from capkit.method import Method
from capkit.utils.storage import cache_folder, replacing
from capkit.zoo.encoders import Encoder, is_map

BLANK, DARK, BLURRED = "blank", "very dark", "badly blurred"
SWAPPED = "red and blue look swapped"  # as in an array from OpenCV
UNFAMILIAR, UNFINISHED = "unlike the training photographs", "the run is unfinished"

LEAST_DEVIATION, LEAST_BRIGHTNESS = 1.0, 60.0  # of 255; the second is the audit's too
LEAST_SHARPNESS = 0.25  # an ordinary retina has 0.5
MOST_BLUE = 1.1  # times the red
ROUNDING_NOISE = 1.6  # the fine detail that whole-numbered pixels have even when all else is gone
SAMPLE, CENTRES, SMALLEST_CLUSTER = 128, 8, 3
# Another camera's retinas lie far outside the training set's own spread, so that cannot set the
# limit alone. The distance to pictures of noise gives each encoder's scale.
SHARE_OF_NOISE, FEWEST_SPREADS, MOST_SPREADS = 0.5, 1.75, 4


@dataclass(frozen=True)
class Familiar:
    """What a run keeps of its training photographs: averages and limits, and no picture.

    The defaults serve a run that kept nothing.
    """

    least_brightness: float = LEAST_BRIGHTNESS
    least_sharpness: float = LEAST_SHARPNESS
    farthest: float = 0.0  # the distance from the nearest of the centres
    centres: Tensor = field(default_factory=lambda: torch.empty(0))  # (clusters, width), or none

    def flaw(self, picture: Prepared, retinas: bool = True) -> str:
        """The first that it has, since a blank or dark picture would pass for the others too."""
        if picture.thumbnail.std((0, 1)).max() < LEAST_DEVIATION:
            return BLANK
        if brightness(picture.thumbnail) < self.least_brightness:
            return DARK
        red, _, blue = picture.pixels.mean((0, 1))
        if retinas and not picture.whole_frame and blue > MOST_BLUE * red:
            return SWAPPED
        return BLURRED if sharpness(picture.pixels) < self.least_sharpness else ""

    def unfamiliar(self, embeddings: list[Tensor]) -> list[int]:
        """The rows that lie too far out, among batches from `watching`."""
        if not len(self.centres):
            return []
        far = distances(torch.cat(embeddings), self.centres) > self.farthest
        return far.nonzero()[:, 0].tolist()

    def doubts(
        self, flaws: dict[int, str], embeddings: list[Tensor], early: bool
    ) -> dict[int, str]:
        """For each row of `flaws`, why not to trust its grade. `embeddings` are from `watching`."""
        far, unfinished = set(self.unfamiliar(embeddings)), UNFINISHED if early else ""
        return {
            row: "; ".join(filter(None, (flaw, UNFAMILIAR if row in far else "", unfinished)))
            for row, flaw in flaws.items()
        }


def summarise(
    photographs: Photographs, training: Tensor, embed: Callable[[Photographs, Tensor], list[Tensor]]
) -> Familiar:
    """Describe a sample of the `training` rows, as the trained network `embed`s them."""
    rows = _spaced(training, SAMPLE)
    # Pictures that are dark or smooth by nature, as X-rays may be, lower the limits.
    usual_brightness = np.median([photographs.summaries[row].brightness for row in rows.tolist()])
    usual_sharpness = np.median([_sharpness(photographs, r) for r in _spaced(rows, 9).tolist()])
    least_brightness = min(LEAST_BRIGHTNESS, float(usual_brightness) / 2)
    least_sharpness = min(LEAST_SHARPNESS, float(usual_sharpness) / 2)

    noise = cached_photographs(_noise_pictures(), photographs.size, crop=False)
    embeddings = embed(photographs, rows) + embed(noise, torch.arange(len(noise)))
    if sum(map(len, embeddings)) != len(rows) + len(noise):
        # A user's method may have no encoder of ours, or run it on tiles.
        return Familiar(least_brightness, least_sharpness)
    own, foreign = torch.cat(embeddings).split([len(rows), len(noise)])
    centres = _centres(own)
    spread = distances(own, centres).quantile(0.9)
    farthest = SHARE_OF_NOISE * distances(foreign, centres).quantile(0.5)
    farthest = farthest.clamp(FEWEST_SPREADS * spread, MOST_SPREADS * spread)
    return Familiar(least_brightness, least_sharpness, float(farthest), centres)


@contextmanager
def watching(
    method: Method, last_stage: Callable[[Tensor], Tensor] | None
) -> Iterator[list[Tensor]]:
    """Collect, for each batch that `method` grades, the mean of the encoder's last stage.

    The encoder computes it anyway, so this costs no second pass. Of a frozen encoder,
    `last_stage` takes it from the method's inputs.
    """
    embeddings: list[Tensor] = []
    thread = get_ident()  # a server's threads may share one run

    def from_features(_: object, given: tuple[Tensor]) -> None:
        if get_ident() == thread and last_stage:
            embeddings.append(last_stage(given[0]))

    def from_maps(_: object, __: Any, maps: list[Tensor]) -> None:
        if get_ident() == thread:
            last = maps[-1].movedim(1, -1) if is_map(maps[-1].shape) else maps[-1]
            embeddings.append(last.reshape(len(last), -1, last.shape[-1]).mean(1).cpu())

    if last_stage:
        hooks = [method.register_forward_pre_hook(from_features)]
    else:
        encoders = [module for module in method.modules() if isinstance(module, Encoder)]
        hooks = [encoder.tap.register_forward_hook(from_maps) for encoder in encoders[:1]]
    try:
        yield embeddings
    finally:
        for hook in hooks:
            hook.remove()


def distances(embeddings: Tensor, centres: Tensor) -> Tensor:
    """From each of `embeddings` (n, width) to its nearest centre."""
    return torch.cdist(embeddings.double(), centres.double()).amin(1)


def sharpness(pixels: Pixels) -> float:
    """Fine detail over coarser detail, which neither brightness nor contrast changes.

    It looks at the middle alone, because the rim stays sharp when the retina is out of focus.
    """
    margin = len(pixels) // 5
    middle = Image.fromarray(pixels[margin:-margin, margin:-margin, 1].astype(np.float32))
    side = min(64, middle.width)
    green = np.asarray(middle.resize((side, side), Image.Resampling.BOX))

    def detail(step: int) -> float:
        """The mean square of the Laplacian between pixels that lie `step` apart."""
        before, here, after = slice(-2 * step), slice(step, -step), slice(2 * step, None)
        around = green[before, here] + green[after, here] + green[here, before] + green[here, after]
        return float(np.mean((4 * green[here, here] - around) ** 2))

    return (max(detail(1) - ROUNDING_NOISE**2, 0) / (detail(3) + 1e-6)) ** 0.5


@lru_cache(maxsize=256)  # a study's runs ask for the same ones
def _sharpness(photographs: Photographs, row: int) -> float:
    return sharpness(photographs.pixels([row])[0])


def _spaced(rows: Tensor, most: int) -> Tensor:
    return rows[torch.linspace(0, len(rows) - 1, min(most, len(rows))).round().long()]


def _centres(points: Tensor) -> Tensor:
    """A few steps of k-means, in which a stray picture gets no centre of its own."""
    centres = _spaced(points, max(1, min(CENTRES, len(points) // 10)))
    for _ in range(5):
        members = functional.one_hot(torch.cdist(points, centres).argmin(1)).T.float()
        members = members[members.sum(1) >= min(SMALLEST_CLUSTER, len(points))]
        centres = members @ points / members.sum(1, keepdim=True)
    return centres


def _noise_pictures() -> list[Path]:
    """Of eight grains, in colour and in grey, smooth and blocky. As files, they are cached."""
    folder, paths = cache_folder("patterns-1"), []
    for number, cells in enumerate((4, 8, 12, 16, 24, 32, 64, 128)):
        paths.append(folder / f"{cells}.png")
        if not paths[-1].exists():
            noise = np.random.default_rng(cells).integers(256, size=(cells, cells, 3), dtype="u1")
            edges = Image.Resampling.NEAREST if number % 2 else Image.Resampling.BICUBIC
            picture = Image.fromarray(noise).convert("L" if number % 4 > 1 else "RGB")
            with replacing(paths[-1]) as draft:
                picture.resize((256, 256), edges).save(draft)
    return paths
