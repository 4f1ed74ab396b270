"""When not to trust a grade: the picture is blank, dark, blurred, or unlike the training set.

docs/own-images.md gives the rules, and docs/evidence.md how they were chosen and what they catch.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from capkit.data.cache import Photographs, cached_photographs
from capkit.data.photographs import VERY_DARK, Pixels, Prepared, brightness
from capkit.utils.storage import cache_folder, write_picture

BLANK, DARK, BLURRED = "blank", "very dark", "badly blurred"
SWAPPED = "red and blue look swapped"  # as in an array from OpenCV
UNFAMILIAR, UNFINISHED = "unlike the training photographs", "the run is unfinished"
UNGRADABLE = {BLANK, SWAPPED, UNFAMILIAR}  # a dark or blurred retina is still a retina

LEAST_DEVIATION = 1.0  # of 255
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

    least_brightness: float = VERY_DARK
    least_sharpness: float = LEAST_SHARPNESS
    farthest: float = 0.0  # the distance from the nearest of the centres
    has_border: bool = False  # whether every picture is a disc with dark corners
    centres: Tensor = field(default_factory=lambda: torch.empty(0))  # (clusters, width), or none

    def flaw(self, picture: Prepared, retinas: bool = True) -> str:
        """The first that it has, since a blank or dark picture would pass for the others too."""
        if picture.thumbnail.std((0, 1)).max() < LEAST_DEVIATION:
            return BLANK
        red, _, blue = picture.pixels.mean((0, 1))
        is_dark = brightness(picture.thumbnail) < self.least_brightness
        if self.has_border and not _has_border(picture.pixels):
            return UNFAMILIAR
        if retinas and not (picture.whole_frame or is_dark) and blue > MOST_BLUE * red:
            return SWAPPED
        if is_dark:
            return DARK
        return BLURRED if sharpness(picture.pixels) < self.least_sharpness else ""

    def doubts(
        self, flaws: list[str], embeddings: Tensor | None, early: bool
    ) -> tuple[list[str], np.ndarray]:
        """For each picture, why not to trust its grade, and whether it should get none."""
        far = [False] * len(flaws)
        if len(self.centres) and embeddings is not None:
            far = (distances(embeddings, self.centres) > self.farthest).tolist()
        reasons = [
            dict.fromkeys(filter(None, (flaw, UNFAMILIAR * is_far, UNFINISHED * early)))
            for flaw, is_far in zip(flaws, far, strict=True)
        ]
        return list(map("; ".join, reasons)), np.array([bool(UNGRADABLE & set(r)) for r in reasons])

    def to_tensors(self) -> tuple[dict[str, Tensor], dict[str, float]]:
        limits = asdict(self)
        return {"centres": limits.pop("centres")}, limits


def summarise(
    photographs: Photographs,
    training: Tensor,
    embed: Callable[[Photographs, Tensor], Tensor | None],
) -> Familiar:
    """Describe a sample of the `training` rows, as the trained network `embed`s them."""
    rows = _spaced(training, SAMPLE)
    summaries = [photographs.summaries[row] for row in rows.tolist()]
    few = photographs.pixels(_spaced(rows, 9).tolist())
    has_border = photographs.crop and not any(each.whole_frame for each in summaries)
    # Pictures that are dark or smooth by nature, as X-rays may be, lower the limits.
    limits = Familiar(
        min(VERY_DARK, float(np.median([each.brightness for each in summaries])) / 2),
        min(LEAST_SHARPNESS, float(np.median(list(map(sharpness, few)))) / 2),
        has_border=has_border and all(map(_has_border, few)),
    )
    noise = cached_photographs(_noise_pictures(), photographs.size, crop=False)
    own, foreign = embed(photographs, rows), embed(noise, torch.arange(len(noise)))
    if own is None or foreign is None:
        return limits
    centres = _centres(own)
    spread = distances(own, centres).quantile(0.9)
    farthest = SHARE_OF_NOISE * distances(foreign, centres).quantile(0.5)
    farthest = farthest.clamp(FEWEST_SPREADS * spread, MOST_SPREADS * spread)
    return replace(limits, farthest=float(farthest), centres=centres)


def _has_border(pixels: Pixels) -> bool:
    """Whether the corners are dark, as a disc's are. One may hold a date or a name."""
    light = pixels.max(-1)
    side, lit = max(1, len(light) // 16), light > max(VERY_DARK, 0.3 * light.max())
    ends = (slice(side), slice(-side, None))
    return sum(lit[rows, columns].mean() > 0.5 for rows in ends for columns in ends) <= 1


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
            write_picture(paths[-1], picture.resize((256, 256), edges))
    return paths
