"""Train the lesion probe that capkit ships, and score it in folds: python probe.py FOLDER

FOLDER is IDRiD's "A. Segmentation", or holds it (Porwal et al. 2018, CC BY 4.0).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageEnhance, ImageFilter
from safetensors.torch import save_file
from sklearn.metrics import average_precision_score
from torch import Tensor
from torch.nn import functional

from capkit.data.cache import surveyed
from capkit.data.photographs import retina_box
from capkit.runs.hardware import choose_precision
from capkit.runs.inputs import normalise
from capkit.zoo import dinov2
from capkit.zoo import lesion_probe as lesions
from capkit.zoo.encoders import CPU, Encoder

IN_GRADING_TEST = ("IDRiD_09", "IDRiD_22", "IDRiD_31")  # they must teach nothing
SUFFIXES = ("MA", "HE", "EX", "SE")  # of the masks, in the order of lesions.LESIONS
COPIES, FOLDS, EPOCHS, CELLS = 6, 5, 10, 2 * lesions.SIZE // 14
HALF = choose_precision(CPU) == "bf16"


def photographs(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("IDRiD_??.jpg") if "Training" in path.parent.name)
    if not found:
        raise SystemExit(f"{folder} has none of IDRiD's segmentation training photographs.")
    return [path for path in found if path.stem not in IN_GRADING_TEST]


def copy_of(photograph: Path, rng: np.random.Generator | None) -> tuple[Tensor, Tensor]:
    """Pixels (size, size, 3) and masks (4, CELLS, CELLS). With `rng`, moved and spoilt."""
    picture = Image.open(photograph)
    left, top, right, bottom = retina_box(np.asarray(picture))
    reach = max(right - left, bottom - top) / 2 * (rng.uniform(0.85, 1.1) if rng else 1)
    x, y = np.array([left + right, top + bottom]) / 2 + (rng.normal(0, reach / 50, 2) if rng else 0)
    box = (x - reach, y - reach, x + reach, y + reach)
    picture = picture.crop(box).resize((lesions.SIZE,) * 2, Image.Resampling.BICUBIC)

    masks = torch.zeros(len(SUFFIXES), CELLS, CELLS)
    for row, suffix in enumerate(SUFFIXES):  # no file means no such lesion
        for file in photograph.parents[2].rglob(f"{photograph.stem}_{suffix}.tif"):
            mask = np.asarray(Image.open(file).convert("RGB").crop(box)).any(2)
            masks[row] = functional.adaptive_max_pool2d(torch.tensor(mask)[None].float(), CELLS)[0]
    if rng is None:
        return torch.tensor(np.asarray(picture)), masks

    # Blur, haze and another camera's colours must not read as disease.
    if rng.random() < 0.4:
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 2)))
    picture = ImageEnhance.Color(picture).enhance(rng.uniform(0.6, 1.3))
    pixels = np.asarray(picture) * rng.uniform(0.5, 1.2) * rng.normal(1, 0.08, 3)
    retina = pixels.max(2) > 15
    pixels[retina] += rng.uniform(0, 0.5) * (pixels[retina].mean(0) - pixels[retina])
    flipped = [axis for axis in (0, 1) if rng.random() < 0.5]
    pixels = torch.tensor(pixels.clip(0, 255).round()).byte().flip(flipped)
    return pixels, masks.flip([axis + 1 for axis in flipped])


@torch.no_grad()
def encoded(paths: list[Path]) -> tuple[Tensor, Tensor]:
    """Feature maps and masks, each (photographs, COPIES, …). The first copy is unchanged."""
    network = Encoder(lesions.ENCODER, lesions.SIZE, "pretrained").eval().network
    rng, maps, masks = np.random.default_rng(0), [], []
    for path in paths:
        for copy in range(COPIES):
            pixels, mask = copy_of(path, rng if copy else None)
            with dinov2.in_bfloat16(network, CPU, HALF):
                blocks = lesions.blocks_of(network, normalise(pixels[None]))
            maps.append(torch.cat(blocks, 1)[0].bfloat16().permute(1, 2, 0))
            masks.append(mask)
    shape = (len(paths), COPIES)
    channels_last = torch.stack(maps).unflatten(0, shape).movedim(-1, 2)
    return channels_last, torch.stack(masks).unflatten(0, shape)


def trained(maps: Tensor, masks: Tensor, rows: np.ndarray) -> lesions.LesionProbe:
    torch.manual_seed(0)
    probe = lesions.LesionProbe(maps.shape[2]).to(memory_format=torch.channels_last)
    torch.nn.init.constant_(probe.answer.bias, -4)  # few cells have a lesion
    pairs = torch.cartesian_prod(torch.tensor(rows), torch.arange(COPIES))
    optimiser = torch.optim.AdamW(probe.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, EPOCHS * len(pairs))
    for _ in range(EPOCHS):
        for row, copy in pairs[torch.randperm(len(pairs))].tolist():  # a picture is 1,024 patches
            with torch.autocast("cpu", torch.bfloat16, enabled=HALF):
                logits = probe(maps[row, copy][None] if HALF else maps[row, copy][None].float())
            loss = functional.binary_cross_entropy_with_logits(logits[0].float(), masks[row, copy])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return probe.eval().requires_grad_(False)


def scored(maps: Tensor, masks: Tensor) -> pd.DataFrame:
    """Average precision by 14 px patch, on photographs that the probe has not seen."""
    folds, logits = np.arange(len(maps)) % FOLDS, torch.empty_like(masks[:, 0])
    for fold in range(FOLDS):
        probe = trained(maps, masks, np.flatnonzero(folds != fold))
        logits[folds == fold] = probe(maps[np.flatnonzero(folds == fold), 0].float())
    truth, answers = (
        functional.max_pool2d(cells, 2).transpose(0, 1).flatten(1)
        for cells in (masks[:, 0], logits)
    )
    precision = [average_precision_score(*pair) for pair in zip(truth, answers, strict=True)]
    columns = {"average_precision": precision, "share_of_patches": truth.mean(1)}
    return pd.DataFrame(columns, index=pd.Index(lesions.LESIONS, name="lesion")).round(3)


if __name__ == "__main__":
    paths = photographs(Path(sys.argv[1]))
    np.save(lesions.SIGNATURES, surveyed(paths).signatures.astype("f4"))
    maps, masks = encoded(paths)
    weights = trained(maps, masks, np.arange(len(maps))).state_dict()
    credit = {"trained on": "IDRiD's lesion masks (Porwal et al. 2018, CC BY 4.0)"}
    save_file({k: v.half().contiguous() for k, v in weights.items()}, lesions.WEIGHTS, credit)
    table = scored(maps, masks)
    table.to_csv(Path(__file__).with_name("probe.csv"))
    print(table)
