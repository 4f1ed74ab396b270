"""One pass of a frozen encoder over a cohort, kept as statistics from which poolings are made."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from evidence import cohort
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2.functional import gaussian_blur

from capkit.data.cache import cached_photographs
from capkit.runs.inputs import normalise
from capkit.utils.storage import cache_folder, replacing
from capkit.zoo.encoders import Encoder, place

ENCODERS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "dinov2": "facebook/dinov2-small",
}
BLOCKS = (2, 5, 8, 11)  # a transformer's four stages end here, counted from 0
CHUNK, BATCH = 32, 2


def local_contrast(pixels: Tensor) -> Tensor:
    """Four times the difference from the local mean (Graham 2015), with the border left black."""
    lit = (pixels.amax(1, keepdim=True) > 20).float()
    small = functional.avg_pool2d(torch.cat([pixels * lit, lit], 1), 4)
    sigma = small.shape[-1] / 60
    blurred = gaussian_blur(small, [2 * round(3 * sigma) + 1] * 2, [sigma] * 2)
    blurred = functional.interpolate(blurred, size=pixels.shape[-1], mode="bilinear")
    return lit * (128 + 4 * (pixels - blurred[:, :3] / blurred[:, 3:].clamp_min(1e-3)))


def other_camera(pixels: Tensor) -> Tensor:
    """A random gain for each colour, and a random tone curve."""
    gain = 1 + 0.25 * (2 * torch.rand(len(pixels), 3, 1, 1) - 1)
    gamma = 1.4 ** (2 * torch.rand(len(pixels), 1, 1, 1) - 1)
    return 255 * gain * (pixels / 255) ** gamma


CHANGES = {
    "plain": lambda pixels: pixels,
    "mirrored": lambda pixels: pixels.flip(-1),
    "contrast": local_contrast,
    "camera": other_camera,
}


@dataclass(frozen=True)
class View:
    encoder: str
    size: int
    change: str = "plain"
    tiles: int = 1  # along each side

    def __str__(self) -> str:
        return f"{self.encoder}-{self.size}-{self.change}-{self.tiles}"


@cache
def statistics(view: View, name: str) -> dict[str, Tensor]:
    """Such as "max 3", of the last stage: a row for each photograph. "seconds" is their cost."""
    return _joined([load_file(file) for file in _files(view, name, "statistics")])


def places(view: View, name: str, key: str) -> Tensor:
    """DINOv2's unpooled vectors (photographs, places, channels) of a stage, such as "places 3"."""
    return torch.cat(
        [safe_open(file, "pt").get_tensor(key) for file in _files(view, name, "places")]
    )


@cache
def covariances(view: View, name: str, stage: int, power: float) -> Tensor:
    """The places' covariance to a matrix power (Li et al. 2017), which lifts rare directions."""
    rows = []
    for cells in places(view, name, f"places {stage}"):
        values, vectors = torch.linalg.eigh(cells.float().T.cov())
        matrix = vectors * (values.clamp_min(0) + 1e-3) ** power @ vectors.T
        rows.append(matrix[tuple(torch.triu_indices(*matrix.shape))])
    return torch.stack(rows)


def _files(view: View, name: str, kind: str) -> Iterator[Path]:
    paths, folder = cohort(name).table["path"], cache_folder(f"search/{view}/{name}")
    for start in range(0, len(paths), CHUNK):
        files = {
            "statistics": folder / f"{start}.safetensors",
            "places": folder / f"{start}.places",
        }
        if not files[kind].exists():
            torch.manual_seed(start)
            photographs = cached_photographs(paths[start : start + CHUNK], view.size)
            pixels = torch.from_numpy(photographs.pixels(range(len(photographs))))
            found = _joined([_measured(view, part) for part in pixels.split(BATCH)])
            for held, file in files.items():
                part = {k: v for k, v in found.items() if ("places" in k) == (held == "places")}
                with replacing(file) as draft:
                    save_file(part, draft)
        yield files[kind]


@torch.no_grad()
def _measured(view: View, pixels: Tensor) -> dict[str, Tensor]:
    model, started = network(view.encoder, view.size // view.tiles), time.process_time()
    count, side = len(pixels), view.size // view.tiles
    changed = CHANGES[view.change](pixels.permute(0, 3, 1, 2).float()).clamp(0, 255)
    tiles = changed.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 4, 5, 1)
    images, found = normalise(tiles.flatten(0, 2)), {}
    options = dict(indices=4)
    if view.encoder == "dinov2":
        options = dict(indices=BLOCKS, norm=True, return_prefix_tokens=True)
        # What the last block is given, so that it can be tuned without the eleven before it.
        hook = model.blocks[-1].register_forward_pre_hook(
            lambda _, given: found.update({"places before the last block": given[0].half()})
        )
    stages = model.forward_intermediates(images, intermediates_only=True, **options)
    seconds = (time.process_time() - started) / count
    if view.encoder == "dinov2":
        hook.remove()
    for at, stage in enumerate(stages):
        if view.encoder == "dinov2":
            stage, token = stage
            found[f"token {at}"] = token.reshape(count, view.tiles**2, -1).mean(1)
        cells = stage.flatten(2).unflatten(0, (count, -1)).transpose(1, 2).flatten(2)
        if view.encoder == "dinov2" and at >= 2:
            found[f"places {at}"] = cells.mT.half().contiguous()
        few = max(2, cells.shape[2] // 64)
        found |= {
            f"mean {at}": cells.mean(2),
            f"spread {at}": cells.std(2),
            f"max {at}": cells.amax(2),
            f"min {at}": cells.amin(2),
            f"top {at}": cells.topk(few).values.mean(2),
            f"bottom {at}": cells.topk(few, largest=False).values.mean(2),
        }
    return found | {"seconds": torch.full((count,), seconds)}


@cache
def network(name: str, size: int) -> torch.nn.Module:
    encoder = Encoder(ENCODERS[name], size, "pretrained").eval()
    place(encoder)
    return encoder.network


def _joined(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}
